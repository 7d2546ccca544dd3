"""Filters in a running daemon."""

import json
import signal
import sys

import pytest
from admin_support import SECOND_ORIGIN, edge, edge_json, token
from crafted import TAGS, arrivals, framed, ip_from
from scapy.layers.inet import UDP

from lab import wait_until

NTP = "udp src port 123 and greater 400"
CONFIG = f"""
[[service]]
[[service]]
name = "rival"
addresses = ["{SECOND_ORIGIN}"]
[[filter]]
name = "chargen"
match = "udp src port 19"
"""


def datagram(source, port, size=500, tags="untagged"):
    return framed(ip_from(source) / UDP(sport=port, dport=443) / b"marked".ljust(size), tags)


def arriving(lab, frames, expected):
    return arrivals(lab, frames, b"marked", expected)


def filters(daemon, *options):
    return {one["name"]: one for one in daemon.ctl_json(*options, "filter", "list")["filters"]}


class TestOneDaemon:
    CONFIG = CONFIG
    WORKERS = 2

    @pytest.fixture(autouse=True)
    def no_added_filters(self, daemon):
        yield
        for name in filters(daemon).keys() - {"chargen"}:
            daemon.ctl("filter", "remove", name)

    def test_it_drops_under_any_tags_and_is_counted_explained_and_logged(self, lab, daemon):
        daemon.ctl("filter", "add", "no-ntp", NTP, "--comment", "ticket 9")
        flood = [datagram(source, 123, tags=tags)
                 for source in ("203.0.113.7", "2001:db8:7::7") for tags in TAGS]
        good = [datagram("203.0.113.7", 123, 48), datagram("203.0.113.7", 124)]
        assert arriving(lab, flood + good, 2) == good

        wait_until(lambda: filters(daemon)["no-ntp"]["dropped"] == len(flood), "the counts")
        assert filters(daemon)["no-ntp"]["bytes"] == sum(map(len, flood))
        assert not filters(daemon)["no-ntp"]["interpreted"]
        daemon.ctl("reload")
        assert daemon.metric("seawall_filter_packets_total", filter="no-ntp") == len(flood)
        explained = daemon.ctl_json("explain", "203.0.113.7")
        assert (explained["reason"], explained["filter"]) == ("filtered", "no-ntp")
        assert NTP in daemon.ctl("explain", "203.0.113.7").stdout and NTP in daemon.ctl("filter").stdout
        assert f'event=filter_add filter=no-ntp match="{NTP}" action=drop' in daemon.log()

        daemon.ctl("allow", "2001:db8:7::7")
        assert len(arriving(lab, flood, 4)) == 4
        assert daemon.ctl_json("filter", "remove", "no-ntp")["removed"]
        assert len(arriving(lab, flood, 8)) == 8
        events = edge_json(daemon, "GET", "events")["events"]
        assert [(event["kind"], event["comment"]) for event in events if event["filter"]] == [
            ("filter_add", "ticket 9"), ("filter_remove", "")]

    def test_a_limit_holds_for_both_workers_together(self, lab, daemon):
        edge_json(daemon, "POST", "filters",
                  {"name": "few", "match": "udp", "action": "limit", "limit": "10/d"})
        assert len(arriving(lab, [datagram(f"198.19.{subnet}.9", 53) for subnet in range(60)], 10)) == 10
        wait_until(lambda: filters(daemon)["few"]["dropped"] == 50, "the counts")

    def test_a_refused_command_changes_nothing(self, daemon):
        daemon.ctl("filter", "add", "kept", "udp", "src", "port", "1", "--observe", "--service", "www")
        before = filters(daemon)
        for status, cause, *arguments in [
                (2, "syntax error", "add", "kept", "udp and"),
                (2, "not looked up", "add", "kept", "host localhost"),
                (2, "needs a rate", "add", "kept", "udp", "--action", "limit"),
                (2, "no service", "add", "kept", "udp", "--service", "ww"),
                (2, "--ttl", "add", "kept", "udp", "--ttl", "0"),
                (2, "NAME EXPRESSION", "add", "kept"),
                (4, "config", "add", "chargen", "udp"),
                (4, "config", "remove", "chargen")]:
            result = daemon.ctl("filter", *arguments, check=False)
            assert result.returncode == status and cause in result.stderr, result.stderr
        refusal = edge(daemon, "POST", "filters", {"name": "kept", "match": "port 99999"})
        assert (refusal.status, json.loads(refusal.text)["field"]) == (400, "match")
        assert edge(daemon, "DELETE", "filters?name=kept", bearer=token(daemon, "readonly")).status == 403
        assert filters(daemon) == before and before["kept"]["match"] == "udp src port 1"

    def test_a_services_token_reaches_only_its_own(self, lab, daemon):
        secret = daemon.ctl("token", "add", "acme", "--service", "www").stdout.strip()
        daemon.ctl("filter", "add", "private", "src host 192.0.2.99", "--service", "rival")

        def status(method, **body):
            return edge(daemon, method, "filters", body, bearer=secret).status

        for services in ([], ["rival"], ["www", "rival"], ["none"]):
            assert status("POST", name="x", match="udp", services=services) == 403
        assert status("POST", name="chargen", match="udp", action="pass", services=["www"]) == 200
        daemon.ctl("filter", "add", "later", "udp src port 17")
        assert arriving(lab, [datagram("192.0.2.5", 19), datagram("192.0.2.5", 17)], 0) == []

        shown = json.loads(edge(daemon, "GET", "filters", bearer=secret).text)["filters"]
        assert [(one["name"], one["match"]) for one in shown] == [
            ("chargen", ""), ("later", ""), ("www/chargen", "udp")]
        events = json.loads(edge(daemon, "GET", "events", bearer=secret).text)["events"]
        assert [event["filter"]["name"] for event in events if event["filter"]] == ["www/chargen"]
        assert [status("DELETE", name=name) for name in ("later", "private", "chargen")] == [403, 200, 200]
        assert list(filters(daemon)) == ["chargen", "private", "later"]


def test_filters_outlast_a_crash_and_run_where_no_jit_is_allowed(lab, start_daemon, tmp_path):
    daemon = start_daemon(CONFIG)
    daemon.ctl("filter", "add", "no-ntp", NTP, "--ttl", "1h")
    daemon.ctl("filter", "add", "brief", "udp", "--ttl", "1s")
    daemon.stop(signal.SIGKILL)

    # What systemd's MemoryDenyWriteExecute does: mprotect, call 10, fails if it asks for PROT_EXEC.
    (launcher := tmp_path / "deny.py").write_text("""
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7fff0000))
asks_for_exec = (ctypes.c_uint64 * 3)(2 | 7 << 32, 4, 4)
assert seccomp.seccomp_rule_add_array(rules, 0x50001, 10, 1, asks_for_exec) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
""")
    daemon.launcher = [sys.executable, launcher]
    daemon.start()
    wait_until(lambda: list(filters(daemon)) == ["chargen", "no-ntp"], "the brief one to expire")
    assert filters(daemon)["no-ntp"]["interpreted"] and filters(daemon)["no-ntp"]["expires"]
    good = datagram("203.0.113.7", 124)
    assert arriving(lab, [datagram("203.0.113.7", 123), datagram("203.0.113.7", 19), good], 1) == [good]
