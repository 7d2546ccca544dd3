"""Two routed nodes of a fleet behind one router."""

import contextlib
import json

import pytest
from challenge_support import solve
from routed_support import await_gateways, frames
from splice_support import SMALL_TABLES

from lab import ORIGIN_V4, Daemon, wait_until
from lab.etcd import Etcd, why_no_etcd
from lab.router import SEAWALL

pytestmark = [pytest.mark.waits, pytest.mark.skipif(bool(why_no_etcd()), reason=str(why_no_etcd()))]

NODES = (SEAWALL[4], "192.0.2.14")
GATEWAYS = ("192.0.2.1", "192.0.2.13")
ETCD = "198.18.240.1"
MARK_SYNS = """table ip split { chain in {
    type filter hook prerouting priority -150; tcp flags == syn mark set 1; }; }"""


@pytest.fixture(scope="module")
def nodes(lab, router, nginx):
    second = lab.add_host("second", "a0")
    second.ip(f"link add a0 up type veth peer name scrub2 netns {router.host.namespace}")
    router.host.ip("link set scrub2 up", f"address add {GATEWAYS[1]}/30 dev scrub2")
    router.host.link(lab.appliance, "m1", "198.18.240")
    router.host.link(second, "m2", "198.18.241")
    second.ip(f"route add {ETCD} via 198.18.241.1")
    etcd = Etcd(router.host, lab.new_directory("etcd"), ETCD, members=1)
    with contextlib.ExitStack() as stack:
        daemons: list[Daemon] = []
        for host, address, gateway in zip((lab.appliance, second), NODES, GATEWAYS):
            daemon = stack.enter_context(Daemon(host, lab.new_directory("daemon"), f"""{SMALL_TABLES}
                challenge.difficulty = 4
                ports = {{ topology = "routed", inside = "af_packet:a0" }}
                fleet = {{ etcd = {json.dumps(etcd.endpoints)}, node = "node-{len(daemons)}" }}
                [routing]
                address = "{address}/30"
                gateway = "{gateway}"
                handback.gateway = "{gateway}"
                [[service]]
                addresses = ["{ORIGIN_V4}"]
                limits.connections.client = "12/d"
                """))
            daemon.start()
            await_gateways(daemon)
            daemons.append(daemon)
        # A change that has gone each way shows that the keys, which were sent before it, have too.
        for one, other in (daemons, daemons[::-1]):
            count = other.ctl_json("status")["blocklist"] + 1
            one.ctl("block", f"203.0.113.{count}")
            wait_until(lambda: other.ctl_json("status")["blocklist"] == count, "the nodes to be in step", 30)
        yield daemons


def through(router, node, table=100):
    return router.changed(f"route add {ORIGIN_V4} via {NODES[node]} table {table}")


def test_a_node_accepts_the_others_cookie(router, nodes, client):
    with through(router, 0):
        wait_until(lambda: client.get().status == 429, "the first node to answer with cookies")
    router.host.run("nft", "-f", "-", stdin=MARK_SYNS)
    with through(router, 0, 105), through(router, 1), router.changed("rule add iif wan fwmark 1 lookup 105"):
        assert client.get().status == 307, "the second node knows of no excess, and has only the cookie"
    assert [node.metric("seawall_cookies_sent_total") > 0 for node in nodes] == [True, False]


def test_a_node_accepts_the_others_pass(lab, router, nodes, client):
    nodes[0].ctl("challenge", "add", "/members")
    wait_until(lambda: nodes[1].ctl_json("challenge", "list")["challenges"], "the challenge on both")
    with through(router, 0):
        cookie = solve(client, "/members")
    with through(router, 1):
        assert lab.new_client().curl("/members").status == 403
        assert client.curl("/members", "--cookie", cookie).status == 200


def test_losing_a_node_breaks_no_connection(lab, router, nodes):
    with contextlib.ExitStack() as stack:
        both = " ".join(f"nexthop via {node}" for node in NODES)
        stack.enter_context(router.changed(f"route add {ORIGIN_V4} table 100 {both}"))
        before = [frames(node, "diverted") for node in nodes]
        connections = [stack.enter_context(lab.new_client().connect()) for _ in range(24)]
        assert {connection.get().status for connection in connections} == {200}
        assert all(frames(node, "diverted") > earlier for node, earlier in zip(nodes, before))
        nodes[0].stop()
        router.host.ip(f"route replace {ORIGIN_V4} via {NODES[1]} table 100")
        assert {connection.get().status for connection in connections} == {200}
