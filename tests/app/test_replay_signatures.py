"""A minute of calm traffic and then a flood, in one capture. tcpdump reads the signatures."""

import random
import subprocess

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader, RawPcapWriter

from test_replay import CAPTURES, REPLAY, public_captures

START = 1_900_000_000
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def visit(dice, origin):
    """A handshake and a QUIC exchange, with the origin's answers."""
    client, port = f"192.0.2.{dice.randrange(1, 255)}", dice.randrange(1024, 65535)
    there = LINK / IP(src=client, dst=origin, ttl=dice.randrange(40, 120))
    back = LINK / IP(src=origin, dst=client)
    options = [("MSS", 1460), ("SAckOK", b""), ("WScale", 7)]
    return [bytes(frame) for frame in (
        there / TCP(sport=port, seq=port, flags="S", window=dice.choice([64240, 65535]), options=options),
        back / TCP(sport=80, dport=port, seq=5, ack=port + 1, flags="SA"),
        there / TCP(sport=port, seq=port + 1, ack=6, flags="A", window=502),
        there / UDP(sport=port, dport=443) / (b"\xc3\0\0\0\1" + dice.randbytes(1195)),
        back / UDP(sport=443, dport=port) / dice.randbytes(100),
        there / UDP(sport=port, dport=443) / (b"\x43" + dice.randbytes(dice.randrange(30, 900))))]


def write(path, *parts):
    """Each part is its frames and how many come in a second."""
    with RawPcapWriter(str(path), linktype=1) as writer:
        writer.write_header(None)
        now = 0
        for frames, rate in parts:
            for frame in frames:
                now += 1_000_000 // rate
                writer.write_packet(frame, sec=START + now // 1_000_000, usec=now % 1_000_000)
    return path


def count_matches(capture, expression):
    return subprocess.run(["tcpdump", "-nqr", capture, expression], capture_output=True, text=True,
                          check=True).stdout.count("\n")


def calm_minute(origin):
    dice = random.Random(1)
    return [frame for _ in range(120) for frame in visit(dice, origin)], 12


@pytest.mark.parametrize("row", public_captures(floods=True))
def test_a_recorded_flood_gets_signatures_that_spare_the_calm_minute(row, configure, replay, run, tmp_path):
    configure(address=row["service"])
    with (CAPTURES / row["file"]).open("rb") as file:
        frames = [frame for frame, _ in RawPcapReader(file)]
    calm, flood = calm_minute(row["service"]), (frames * (1 + 40_000 // len(frames)), 40_000)
    capture = write(tmp_path / "both.pcap", calm, flood)
    signatures = replay(capture)["signatures"]
    either = " or ".join(f"({each['match']})" for each in signatures)
    assert count_matches(CAPTURES / row["file"], either) > 0.99 * len(frames), either
    assert count_matches(write(tmp_path / "calm.pcap", calm), either) == 0
    assert sum(each["packets"] for each in signatures) > 0.3 * len(flood[0])
    assert signatures[0]["match"] in run(*REPLAY, capture).stdout


def test_a_flood_that_looks_like_calm_traffic_gets_none(configure, replay, tmp_path):
    dice = random.Random(2)
    syns = [visit(dice, "198.18.0.2")[0] for _ in range(200)]
    report = replay(write(tmp_path / "both.pcap", calm_minute("198.18.0.2"), (syns * 200, 40_000)))
    assert report["reasons"]["unproven_syn"] > 10_000
    assert report["signatures"] == []
