"""The allowlist, the blocklist and trusted proxies."""

import time

import pytest
from scenarios import daily, gets_no_answer, paths_seen, statuses

from lab import wait_until


class TestLists:
    CONFIG = daily("requests", client=3) + """
        [lists]
        allow = ["203.0.113.9", "2001:db8:bad:9::/64"]
        block = ["203.0.113.0/24", "2001:db8:bad::/48"]
        trusted_proxies = ["192.0.2.0/24"]"""
    WORKERS = 2

    @pytest.mark.parametrize("address", ["203.0.113.7", "2001:db8:bad:7::1"])
    def test_a_blocklisted_client_gets_nothing(self, lab, nginx, daemon, address):
        assert gets_no_answer(lab.client_at(address))
        assert lab.origin.sockets_to(address) == []

    @pytest.mark.parametrize("address", ["203.0.113.9", "2001:db8:bad:9::1"])
    def test_the_allowlist_wins_over_the_blocklist_and_the_limits(self, lab, daemon, address):
        assert statuses(lab.client_at(address), 10) == [200] * 10

    def test_block_and_unblock_take_effect_at_once(self, lab, daemon, version):
        client = lab.new_client(version)
        daemon.ctl("block", client.address)
        assert gets_no_answer(client)
        daemon.ctl("unblock", client.address)
        assert statuses(client, 3) == [200] * 3  # What was blocked was not counted.

    def test_a_block_ends_with_its_ttl(self, daemon, client):
        began = time.monotonic()
        daemon.ctl("block", client.address, "--ttl", "3s")
        assert gets_no_answer(client)
        wait_until(lambda: not gets_no_answer(client), "the block to end", timeout=6)
        assert time.monotonic() - began > 2.9

    def test_a_block_stops_the_next_request_of_an_open_connection(self, nginx, daemon, client):
        with client.connect() as connection:
            assert connection.get("/before").status == 200
            daemon.ctl("block", client.address)
            connection.socket.settimeout(0.5)
            with pytest.raises(TimeoutError):
                connection.get("/after")
        assert paths_seen(nginx, client, 1) == ["/before"]

    def test_a_trusted_proxy_is_not_limited_as_one_client(self, lab, daemon):
        proxy = lab.client_at("192.0.2.1")
        seen = [proxy.get("/", {"X-Forwarded-For": f"198.51.100.{n}"}).status for n in range(1, 11)]
        assert seen == [200] * 10

    def test_an_untrusted_client_cannot_name_another(self, daemon, client):
        seen = [client.get("/", {"X-Forwarded-For": f"198.51.100.{n}"}).status for n in range(20, 24)]
        assert seen == [200] * 3 + [429]
