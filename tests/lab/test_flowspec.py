"""Filters as FlowSpec rules, through a real GoBGP to a real BIRD."""

import ipaddress
import os
import re
import signal

import pytest
from admin_support import datagrams, edge_json

from lab import ORIGIN_V4, ORIGIN_V6, wait_until
from lab.bgp import Upstream, why_no_bgp

pytestmark = pytest.mark.waits

# The lab's flood of 2,000 small datagrams a second is ten times this.
CONFIG = '[bgp]\nannounce_filters = true\nline_rate = "100kbit"\nupdates = "1000/s"\nannounce_for = "%s"\n'
FLOOD = "udp dst port 443 and less 100"
RULE = f"flow4 {{ dst {ORIGIN_V4}/32; proto 17; dport 443; length <= 86; }}"


@pytest.fixture(scope="module")
def upstream(lab):
    if reason := why_no_bgp():
        pytest.skip(reason)
    return Upstream(lab)


def states(daemon):
    return {one["name"]: one["flowspec"] for one in daemon.ctl_json("filter", "list")["filters"]}


def sources(upstream):
    return [ipaddress.ip_network(text) for text in re.findall(r"flow4 \{[^}]*src (\S+);", upstream.learnt())]


def test_a_filter_goes_upstream_on_a_full_line_and_is_withdrawn_on_time(upstream, start_daemon, client):
    daemon = start_daemon(CONFIG % "2s")
    daemon.ctl("filter", "add", "by-ttl", "udp and ip[8] == 1")
    daemon.ctl("filter", "add", "idle", "udp src port 123")
    daemon.ctl("filter", "add", "flood", FLOOD)
    assert states(daemon) == {"by-ttl": "no: FlowSpec cannot test the TTL", "idle": "ready", "flood": "ready"}
    with datagrams(client):
        upstream.await_route(RULE)
        upstream.await_route(f"flow6 {{ dst {ORIGIN_V6}/128; next header 17; dport 443; length <= 86;")
        assert upstream.learnt().count("BGP.ext_community: (generic, 0x80060000, 0x0)") == 2
        wait_until(lambda: states(daemon)["flood"] == "announced", "the state")
        assert daemon.metric("seawall_flowspec_filters") == 1
    upstream.await_route("flow4", present=False)

    def kinds():
        return [event["kind"] for event in edge_json(daemon, "GET", "events")["events"]][3:]
    wait_until(lambda: kinds()[-1:] == ["flowspec_withdraw"], "the events")
    assert kinds()[0] == "flowspec_announce"


def test_rules_give_way_to_an_allowed_address_and_end_with_a_crash(upstream, start_daemon, client):
    daemon = start_daemon(CONFIG % "1h")
    # With operators of every kind, which GoBGP must hand back as they were sent.
    daemon.ctl("filter", "add", "flood", f"({FLOOD}) or tcp[13] == 2 or (ip and ip[6:2] & 0x1fff != 0)")
    with datagrams(client):
        wait_until(lambda: states(daemon)["flood"] == "announced", "the rules")
    daemon.ctl("allow", "203.0.113.7")
    allowed = ipaddress.ip_address("203.0.113.7")
    wait_until(lambda: len(set(sources(upstream))) == 32, "rules around the allowed address")
    assert upstream.learnt().count("flow4") == len(sources(upstream))
    assert not any(allowed in source for source in sources(upstream))

    os.kill(daemon.data_plane_pid(), signal.SIGKILL)
    upstream.await_route("dst", present=False, timeout=30)
    assert states(daemon) == {"flood": "ready"}
