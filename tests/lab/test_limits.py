"""Each unit's limit, as clients and the origin feel it."""

import time
from collections import Counter

import pytest
from crafted import arrivals, framed, ip_from, is_from
from scapy.layers.inet import UDP
from scenarios import assert_round_trip, daily, paths_seen, statuses

from lab import sleep_until
from lab.client import request_bytes


@pytest.mark.parametrize("workers", [1, 3])
def test_exactly_the_limit_reaches_nginx_in_each_window(lab, nginx, start_daemon, workers):
    start_daemon('[limits]\nrequests = { client = "10/3s" }', workers)
    clients = [lab.new_client(version) for version in (4, 4, 4, 4, 6, 6)]
    first = int(time.time()) // 3 + 1

    for window in (first, first + 1):
        sleep_until(3 * window + 0.02)
        for client in clients:
            with client.connect() as connection:
                reused = [connection.get().status for _ in range(6)]
            assert reused + statuses(client, 9) == [200] * 10 + [429] * 5

    for client in clients:
        windows = Counter(int(request.time) // 3 for request in nginx.requests(client.address))
        assert windows == {first: 10, first + 1: 10}


class TestSubnets:
    CONFIG = daily("requests", client=3, subnet=10)
    WORKERS = 3

    def test_neighbours_share_the_subnets_limit(self, lab, daemon, version):
        seen = [status for client in lab.new_neighbours(4, version) for status in statuses(client, 3)]
        assert seen == [200] * 10 + [429] * 2
        assert lab.new_client(version).get().status == 200

    def test_a_flooder_cannot_get_its_neighbours_refused(self, lab, daemon, version):
        flooder, neighbour = lab.new_neighbours(2, version)
        assert statuses(flooder, 30) == [200] * 3 + [429] * 27
        assert statuses(neighbour, 3) == [200] * 3

    def test_an_ipv6_64_is_one_client(self, lab, daemon):
        addresses = [lab.client_at(f"2001:db8:aaaa:1:{number}::1") for number in range(1, 6)]
        assert [address.get().status for address in addresses] == [200] * 3 + [429] * 2


class TestConnections:
    CONFIG = daily("connections", client=3)

    def test_a_syn_over_the_limit_gets_a_cookie_and_then_a_429(self, lab, nginx, daemon, version):
        client = lab.new_client(version)
        with client.connect(), client.connect(), client.connect() as last, lab.origin.tap() as inside:
            assert last.get().status == 200
            inside.receive(is_from(client.address), 100, timeout=0.3)

            refused = client.curl()
            assert (refused.status, refused.exit_code) == (429, 0)
            assert inside.receive(is_from(client.address), 1, timeout=0.3) == []
            assert last.get().status == 200

    def test_tls_over_the_limit_fails_at_once(self, daemon, client):
        assert [client.curl(tls=True).status for _ in range(3)] == [200] * 3
        assert client.curl(tls=True).exit_code in (7, 35, 55, 56)  # A reset, at whichever step.


class TestTlsRecords:
    CONFIG = daily("tls_records", client=30)

    def test_small_records_over_the_limit_are_reset(self, lab, nginx, daemon, version):
        client, answered = lab.new_client(version), 0
        with client.connect(tls=True) as connection, pytest.raises(OSError) as ending:
            for _ in range(31):
                answered += connection.get().status == 200
        assert not isinstance(ending.value, TimeoutError)
        assert 25 <= answered < 30  # The handshake takes a few.
        assert len(paths_seen(nginx, client, answered)) == answered

    def test_the_large_records_of_an_upload_do_not_count(self, nginx, daemon, client):
        with client.connect(tls=True) as connection:
            connection.socket.sendall(request_bytes("/uploads/a", "PUT", {"Content-Length": "2000000"}))
            connection.socket.sendall(bytes(2_000_000))
            assert connection.read_response().status == 201


class TestPackets:
    CONFIG = daily("packets", client=10)

    def test_datagrams_over_the_limit_are_dropped(self, lab, daemon, version):
        datagram = framed(ip_from(lab.new_client(version).address) / UDP(sport=4000, dport=443) / b"counted")
        assert len(arrivals(lab, [datagram] * 25, b"counted", 10)) == 10

    def test_the_packets_of_a_connection_do_not_count(self, nginx, daemon, client):
        assert_round_trip(nginx, client, 1_000_000)


def test_bytes_over_the_limit_are_dropped(nginx, start_daemon, client):
    start_daemon(daily("bytes", client=100_000, subnet=1_000_000))
    (source := nginx.root / "source").write_bytes(bytes(60_000))
    assert client.curl("/uploads/first", "--upload-file", source).status == 201
    assert client.curl("/uploads/second", "--upload-file", source, timeout=1).exit_code != 0
    assert not (nginx.uploads / "second").exists()


def test_each_service_has_its_own_limit_and_other_addresses_have_none(lab, start_daemon, client):
    start_daemon(daily("requests", client=2) + """
        [[service]]
        [[service]]
        name = "api"
        addresses = ["198.18.0.3"]
        limits = { requests = { client = "4/86400s" } }""")
    for origin, passing in (("198.18.0.2", 2), ("198.18.0.3", 4), ("198.18.0.4", 6)):
        if origin != client.origin:
            lab.origin.add_address(origin)
        client.origin = origin
        assert statuses(client, 6) == [200] * passing + [429] * (6 - passing)
