"""Links with an MTU of 9000, which the daemon must find out by itself."""

from crafted import arrivals, framed, ip_from
from scapy.layers.inet import UDP
from scenarios import assert_round_trip, daily

LAB = {"mtu": 9000}


class TestJumboFrames:
    CONFIG = daily("requests", client=2)

    def test_a_full_frame_arrives_unchanged(self, lab, daemon, client):
        frame = framed(ip_from(client.address) / UDP(sport=4000, dport=443) / b"jumbo".ljust(8972, b"."))
        assert len(frame) == 9014
        assert arrivals(lab, [frame], b"jumbo", 1) == [frame]

    def test_transfers_pass_and_a_large_request_is_refused(self, lab, nginx, daemon, version):
        client = lab.new_client(version)
        assert_round_trip(nginx, client, 5_000_000)
        assert client.curl("/", "--header", "Cookie: " + "x" * 7000).status == 429
