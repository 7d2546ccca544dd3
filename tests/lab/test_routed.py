"""Seawall as a Linux router's next hop, with static routes."""

import contextlib
import socket

import pytest
from challenge_support import with_certificate
from https_support import HTTP1, HTTP2, ask
from routed_support import RETURN, frames, routed_daemon, warnings_of
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6TimeExceeded, IPv6
from scapy.layers.l2 import Ether
from scenarios import assert_round_trip, daily, statuses

from lab import ORIGIN, wait_until
from lab.addresses import CLIENT_MAC
from lab.router import SEAWALL, WAN_MAC
from lab.splicing import EXEMPT_CLIENTS, TINY_SYN_BUDGET, spend_syn_budget

IP_MTU_DISCOVER = 10


@pytest.fixture(scope="module")
def nginx(lab):
    return lab.start_nginx(server='location /who { return 200 "$remote_addr $http_x_forwarded_for"; }')


def answer_to(lab, client, packet, is_answer):
    """Sends a packet from the client, and returns the first one to it that is_answer() takes."""
    def is_wanted(frame):
        parsed = Ether(frame)
        return getattr(parsed.payload, "dst", None) == client.address and is_answer(parsed)

    with lab.client.tap() as tap:
        tap.send(bytes(Ether(src=CLIENT_MAC, dst=WAN_MAC) / packet))
        [frame] = tap.receive(is_wanted, 1)
    return Ether(frame).payload


def ip(client, destination, ttl=64):
    return (IPv6(src=client.address, dst=destination, hlim=ttl) if ":" in destination
            else IP(src=client.address, dst=destination, ttl=ttl))


@pytest.mark.parametrize("handback, returns, workers", [
    ("vlan", False, 2), ("gre4", False, 1), ("gre6", True, 2), ("port", True, 1), ("link", True, 1)])
def test_each_handback_carries_and_filters_both_families(lab, router, nginx, handback, returns, workers):
    with routed_daemon(lab, router, handback, RETURN * returns, daily("requests", 4), workers) as daemon:
        for version in (4, 6):
            client = lab.new_client(version)
            assert_round_trip(nginx, client, 200_000)
            assert statuses(client, 2) == [200, 200]
            assert client.curl().status != 200
            assert client.curl().status == 429
        assert (frames(daemon, "returned") > 0) == returns
        # The router's own clamp is missing here, so with direct replies the client must be told.
        assert (frames(daemon, "too_big") > 0) == (handback == "gre4")
        assert frames(daemon, "handback_loop") == 0


class TestNextHop:
    @pytest.fixture(scope="class")
    def daemon(self, lab, router, nginx):
        with routed_daemon(lab, router, "gre4") as daemon:
            yield daemon

    def test_it_answers_a_neighbour_that_has_forgotten_it(self, lab, router, daemon, version):
        router.host.ip("neighbour flush dev scrub")
        assert lab.new_client(version).get().status == 200

    def test_it_answers_ping(self, lab, daemon, version):
        client = lab.new_client(version)
        request = ICMP(id=7) / b"hello" if version == 4 else ICMPv6EchoRequest(id=7, data=b"hello")
        reply = answer_to(lab, client, ip(client, SEAWALL[version]) / request,
                          lambda frame: ICMP in frame or ICMPv6EchoReply in frame)
        assert (reply.src, reply.payload.id, bytes(reply)[-5:]) == (SEAWALL[version], 7, b"hello")

    def test_traceroute_shows_it_as_the_second_hop(self, lab, daemon, version):
        client = lab.new_client(version)
        error = answer_to(lab, client, ip(client, ORIGIN[version], ttl=2) / UDP(dport=33434),
                          lambda frame: ICMP in frame or ICMPv6TimeExceeded in frame)
        assert (error.src, error.payload.type) == (SEAWALL[version], {4: 11, 6: 3}[version])

    def test_the_origin_sees_a_lower_ttl_and_a_clamped_mss(self, lab, daemon, client):
        with lab.origin.tap() as tap:
            client.get()
            [syn] = tap.receive(lambda frame: TCP in Ether(frame) and Ether(frame)[TCP].flags == "S", 1)
        assert (Ether(syn).ttl, dict(Ether(syn)[TCP].options)["MSS"]) == (61, 1436)

    def test_a_long_datagram_arrives_in_fragments(self, lab, daemon, client):
        with (lab.origin.bind(ORIGIN[4], 443, socket.SOCK_DGRAM) as server,
              lab.client.bind(client.address, kind=socket.SOCK_DGRAM) as sender):
            sender.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, 0)
            sender.sendto(content := bytes(range(256)) * 12, (ORIGIN[4], 443))
            assert server.recv(4096) == content
        assert frames(daemon, "fragmented") == 2

    def test_it_routes_only_to_protected_addresses(self, lab, router, daemon, client):
        other = "198.18.0.77"
        with (router.changed(f"route add {other} via {SEAWALL[4]} table 100"),
              lab.client.bind(client.address, kind=socket.SOCK_DGRAM) as sender):
            sender.sendto(b"through", (other, 9))
            wait_until(lambda: daemon.metric("seawall_packets_total", reason="not_routed", outcome="dropped"),
                       "the drop")

    def test_a_bypass_hands_back_unfiltered(self, daemon, client):
        daemon.ctl("block", client.address)
        daemon.ctl("bypass", "on")
        assert client.get().status == 200
        daemon.ctl("bypass", "off")

    def test_status_and_a_diversion_without_bgp(self, daemon):
        status = daemon.ctl("status").stdout
        assert "hands back by GRE to 198.51.100.1 on the outside port, MTU 1476" in status
        assert "no [bgp] section" in daemon.ctl("divert", "on", "www", check=False).stderr

    def test_a_loop_is_named(self, lab, router, daemon, version):
        client = lab.new_client(version)

        def is_named():
            with contextlib.suppress(OSError):
                client.get(timeout=0.1)
            return ORIGIN[version] in daemon.ctl_json("status")["routing"]["loops"]

        with router.changed(f"-{version} rule add iif gre4 lookup 100"):
            wait_until(is_named, "the loop to be named")
        assert "the hand-back loops" in warnings_of(daemon)
        wait_until(lambda: f"event=handback_loop address={ORIGIN[version]}" in daemon.log(), "the log line")


def test_with_replies_routed_back_it_splices_and_inspects(lab, router, nginx):
    config = EXEMPT_CLIENTS + with_certificate(nginx, TINY_SYN_BUDGET)
    with routed_daemon(lab, router, "gre4", RETURN, config, workers=2) as daemon:
        spend_syn_budget(daemon, lab.new_client())
        for version in (4, 6):
            client = lab.new_client(version)
            assert_round_trip(nginx, client, 100_000)
            assert_round_trip(nginx, client, 100_000, tls=True)
            assert ask(client, HTTP2).status == 200
        assert daemon.metric("seawall_spliced_connections_total") >= 4
        assert daemon.metric("seawall_inspected_requests_total") == 6
        assert frames(daemon, "too_big") == 0


@pytest.mark.parametrize("handback", ["vlan", "gre4"])
def test_with_direct_replies_the_inspector_uses_its_own_address(lab, router, nginx, handback):
    own = {"vlan": {4: "192.0.2.6", 6: "2001:db8:f002::7"}, "gre4": SEAWALL}[handback]
    proxy = lab.new_client()
    config = (f'lists.trusted_proxies = ["{proxy.address}"]\n{with_certificate(nginx)}'
              '[[rule]]\nname = "login"\npath_prefix = "/login"\nlimit = "1/d"\n')
    forged = {"X-Forwarded-For": "203.0.113.9"}
    with routed_daemon(lab, router, handback, f"inspector_address = {list(own.values())}", config, 2):
        for version, protocol in ((4, HTTP1), (6, HTTP2)):
            client = lab.new_client(version)
            assert ask(client, protocol, "/who", forged).text == f"{own[version]} {client.address}"
            assert ask(proxy, protocol, "/who", forged).text == f"{own[4]} 203.0.113.9, {proxy.address}"
            assert [ask(client, protocol, "/login").status for _ in range(2)] == [200, 429]
            assert_round_trip(nginx, client, 200_000, tls=True)
