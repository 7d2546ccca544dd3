"""Bulk transfers at full speed arrive intact and trip no default limit."""

import pytest
from scenarios import FIFTY_MB, assert_round_trip


class TestFiftyMegabytesEachWay:
    @pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
    def test_on_a_clean_link(self, lab, nginx, daemon, version, tls):
        assert_round_trip(nginx, lab.new_client(version), FIFTY_MB, tls)

    @pytest.mark.parametrize("version, tls", [(4, False), (6, True)], ids=["ipv4-http", "ipv6-https"])
    def test_with_loss(self, lab, nginx, daemon, version, tls):
        with lab.client.losing(1):
            assert_round_trip(nginx, lab.new_client(version), FIFTY_MB, tls)


def test_with_three_workers(nginx, start_daemon, client):
    start_daemon(workers=3)
    assert_round_trip(nginx, client, FIFTY_MB)
