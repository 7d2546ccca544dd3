import subprocess

import pytest

TO_FILE = ("--target", "198.18.0.2", "--pcap", "load.pcap")


@pytest.mark.parametrize("profile", ["flooder", "subnet", "botnet", "http"])
def test_http_profiles_write_whole_conversations(profile, generate, replay):
    report = replay(generate(profile, "--count", 500, "--vlan", 7))
    assert (report["requests"], report["dropped"]) == (500, 0)
    assert report["reasons"]["from_inside"] > 500


@pytest.mark.parametrize("profile, shown", [("syn", "Flags [S]"), ("udp", "udp sum ok")])
def test_tcpdump_reads_the_packet_floods(profile, shown, generate):
    capture = generate(profile, "--rate", 1000, "--duration", "50ms")
    listing = subprocess.run(["tcpdump", "-nvvr", "-"], input=capture.read_bytes(), capture_output=True,
                             check=True).stdout.decode()
    assert listing.count(shown) == 50
    assert "incorrect" not in listing and "bad" not in listing


def test_the_nearer_bound_holds(generate, replay):
    assert replay(generate("udp", "--rate", 10, "--count", 1000, "--duration", "2s"))["packets"] == 20
    assert replay(generate("udp", "--rate", 10, "--count", 5, "--duration", "2s"))["packets"] == 5


@pytest.mark.parametrize("arguments, status, cause", [
    (TO_FILE, 2, "--count"),
    (("--pcap", "load.pcap", "--count", 1), 2, "--target"),
    (("--target", "198.18.0.2", "--count", 1), 2, "--pcap"),
    ((*TO_FILE, "--count", 0), 2, "--count"),
    ((*TO_FILE, "--count", -1), 2, "--count"),
    ((*TO_FILE, "--duration", ""), 1, "duration"),
    ((*TO_FILE, "--duration", "2h"), 1, "1h"),
    ((*TO_FILE, "--count", 4000, "--rate", 1), 1, "over an hour"),
    ((*TO_FILE, "--count", 1, "--clients", 10**6), 1, "hold from 1 to 130816"),
    (("--target", "site.test", "--pcap", "load.pcap", "--count", 1), 1, "not one IP address")])
def test_it_needs_a_target_an_output_and_a_bound(arguments, status, cause, run, tmp_path):
    assert cause in run("seawall-gen", "udp", *arguments, status=status).stderr
    assert not (tmp_path / "load.pcap").exists()
