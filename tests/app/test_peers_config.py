"""What `seawalld check` makes of [bgp] and [fleet]."""

import subprocess

import pytest

from lab import BUILD

SERVICE = '[[service]]\nname = "www"\naddresses = ["198.18.0.2"]\n'


def run_seawalld(command, directory, config):
    (file := directory / "seawall.toml").write_text(SERVICE + config)
    return subprocess.run([BUILD / "seawalld", command, "-c", file], capture_output=True, text=True)


@pytest.mark.parametrize("config, cause", [
    ('[bgp]\nmethod = "rtbh"', "source-rtbh"),
    ('[bgp]\ngobgp = "127.0.0.1"', "not a host and port"),
    ('[bgp]\ncommunity = "70000:1"', "not a community"),
    ('[bgp]\nnext_hop_v4 = "100::1"', "IPv4"),
    ('[bgp]\nshortest_v4 = 0', "shortest_v4"),
    ('[bgp]\nupdates = "off"', "must be a rate"),
    ('[fleet]\netcd = []', "at least one"),
    ('[fleet]\netcd = ["https://127.0.0.1:2379"]', "needs `ca`"),
    ('[fleet]\netcd = ["127.0.0.1:2379"]\nnode = "a/b"', "fleet.node"),
    ('[fleet]\netcd = ["127.0.0.1:2379"]\nuser = "edge"', "go together"),
])
def test_a_mistake_is_named(tmp_path, config, cause):
    result = run_seawalld("check", tmp_path, config)
    assert result.returncode == 1
    assert cause in result.stderr


def test_the_blackhole_community_gets_a_warning(tmp_path):
    result = run_seawalld("check", tmp_path, '[bgp]\ncommunity = "65535:666"')
    assert result.returncode == 0
    assert "RFC 7999" in result.stdout + result.stderr


def test_without_bgp_there_is_nothing_to_withdraw_whatever_else_is_wrong(tmp_path):
    result = run_seawalld("withdraw-routes", tmp_path, '[lists]\nblock_files = ["missing.txt"]')
    assert (result.returncode, result.stdout) == (0, "withdrew 0 routes\n")
