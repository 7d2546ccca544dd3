"""Diversion through GoBGP and BIRD, with the configs of the manual."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
import test_edge_api as api
from admin_support import edge_json
from routed_support import RETURN, frames, routed_daemon, warnings_of

from lab import BUILD, ORIGIN_V4, Load, wait_until
from lab.bgp import why_no_bgp
from lab.router import GATEWAY, SEAWALL, WAN_MAC, manual_block
from lab.splicing import EXEMPT_CLIENTS, TINY_SYN_BUDGET, spend_syn_budget

pytestmark = [pytest.mark.waits, pytest.mark.skipif(bool(why_no_bgp()), reason=str(why_no_bgp()))]

ALWAYS = 'divert = "always"\n'
FORGED = "198.19.128.0/17"


@pytest.fixture(scope="module", autouse=True)
def bgp(router, nginx):
    router.start_bgp()


def states(daemon):
    return [one["state"] for one in daemon.ctl_json("divert", "list")["diversions"]]


@contextlib.contextmanager
def flood(lab, daemon, profile, budget):
    generator = lab.client.spawn(BUILD / "seawall-gen", profile, "--target", ORIGIN_V4,
                                 "--port", "af_packet:c0", "--target-mac", WAN_MAC, "--sources", FORGED,
                                 "--rate", 1000, "--duration", "60s")
    try:
        wait_until(lambda: daemon.metric("seawall_service_defending", flood=budget), "the defence")
        yield
    finally:
        generator.stop()


def forged_at_origin(lab, daemon, reason):
    """How many forged packets reach the origin while Seawall refuses 300."""
    def refused():
        return daemon.metric("seawall_packets_total", reason=reason)

    with lab.origin.tap() as tap:
        before = refused()
        wait_until(lambda: refused() > before + 300, "the flood")
        return len(tap.receive(lambda frame: frame[26:28] == bytes([198, 19]) and frame[28] >= 128, 300, 0.1))


@pytest.mark.parametrize("handback", ["vlan", "gre4"])
def test_a_visitor_is_served_through_diversion_floods_and_a_crash(lab, router, nginx, handback):
    config = """hang_after = "10s"
        limits.requests.client = "150/d"
        escalation = { reset_after = 1, block_after = 1 }
        [[service]]
        budgets = { syns = "100/s" }
        """
    visitor, flooder = lab.new_client(), lab.new_client()
    with (routed_daemon(lab, router, handback, rest=config, bgp=True) as daemon,
          Load(visitor, 1, 140, timeout=20) as visits):
        wait_until(lambda: visits.attempts, "a connection from before the diversion")
        assert frames(daemon, "diverted") == 0
        daemon.ctl("divert", "on", "www")
        router.await_diversion()
        assert lab.new_client(6).get().status == 200

        with flood(lab, daemon, "syn", "syns"):
            assert forged_at_origin(lab, daemon, "unproven_syn") == 0
            assert lab.new_client().curl("/", "--location").status == 200
        with Load(flooder, 400, 30, connections=4, timeout=0.3):
            wait_until(lambda: daemon.ctl_json("status")["bans"], "the ban", 30)
        assert len(nginx.requests(flooder.address)) <= 150

        # It takes the state directory from the dying data plane, so that none restarts too soon.
        holder = daemon.host.spawn("flock", "--no-fork", daemon.state_dir, "sleep", 60)
        wait_until(lambda: f" {holder.pid} " in Path("/proc/locks").read_text(), "flock to wait")
        os.kill(daemon.data_plane_pid(), signal.SIGKILL)
        killed = time.time()
        router.await_diversion(False)
        assert time.time() < killed + 4, "by the process's death, and not after half of `hang_after`"
        assert flooder.get().status == 200, "nothing filters it now"
        holder.stop()
        router.await_diversion(timeout=40)
        wait_until(lambda: visits.outcomes(since=killed), "a visit after the crash")
    assert set(visits.outcomes()) == {200}
    assert "event=diversions_withdrawn routes=2" in daemon.log()


class TestOnDemand:
    @pytest.fixture(scope="class")
    def daemon(self, lab, router):
        config = 'hang_after = "10s"\n[[service]]\nbudgets = { stray = "50/s" }'
        with routed_daemon(lab, router, "port", rest=config, bgp=True) as daemon:
            yield daemon

    def test_the_openapi_file_describes_the_calls(self, daemon):
        for path in ("divert", "drain"):
            for method, operation in api.SPEC["paths"][f"/edge/{path}"].items():
                api.TestEdge.check_operation(daemon, method.upper(), path, operation)
        api.validate(daemon.ctl_json("status"), api.SPEC["components"]["schemas"]["StatusReply"])

    def test_the_notify_script_diverts_by_address(self, daemon, router):
        script = manual_block("routed.md", "Diversion", "bash")
        script = script.replace("/var/lib/seawall", str(daemon.state_dir))
        for action, present in (("ban", True), ("unban", False)):
            daemon.host.run("bash", "-c", script, "notify", ORIGIN_V4, "incoming", 50_000, action)
            router.await_diversion(present)

    def test_an_unknown_target_is_refused(self, daemon):
        for action in ("on", "off"):
            result = daemon.ctl("divert", action, "203.0.113.1", check=False)
            assert (result.returncode, "neither a service nor" in result.stderr) == (2, True)

    def test_a_gateway_cannot_be_null_routed(self, daemon):
        assert daemon.ctl("null-route", "add", GATEWAY[4], "--ttl", "1m", "--dry-run", check=False).returncode
        daemon.ctl("null-route", "add", "203.0.113.7", "--ttl", "1m", "--dry-run")

    def test_a_download_from_before_goes_on_under_a_flood(self, lab, router, nginx, daemon, client):
        (nginx.root / "large").write_bytes(bytes(size := 20_000_000))
        with client.connect(timeout=20) as connection:
            connection.socket.sendall(b"GET /large HTTP/1.0\r\n\r\n")
            connection.stream.read(1000)
            # The defence is on before the diversion.
            with (router.changed(f"rule add from {FORGED} lookup 104",
                                 f"route add default via {SEAWALL[4]} table 104"),
                  flood(lab, daemon, "udp", "stray")):
                edge_json(daemon, "POST", "divert", {"target": "www"})
                router.await_diversion()
                assert len(connection.stream.read()) > size - 1000

    def test_drain_waits_and_holds_across_a_restart(self, daemon, router):
        daemon.ctl("divert", "on", "www")
        router.await_diversion()
        assert daemon.ctl("drain").stdout.startswith("drained")
        assert not router.diverts()
        daemon.stop()
        daemon.start()
        wait_until(lambda: states(daemon) == ["draining"], "the stored state")
        daemon.ctl("drain", "off")
        router.await_diversion()


class TestFailures:
    """Each leaves the routes announced again."""

    @pytest.fixture(scope="class")
    def daemon(self, lab, router):
        with routed_daemon(lab, router, "port", ALWAYS + 'gateway_timeout = "600ms"', bgp=True) as daemon:
            yield daemon

    @pytest.fixture(autouse=True)
    def diverted(self, daemon, router):
        router.await_diversion()

    def test_a_hang_of_both_processes(self, daemon, router, client):
        os.killpg(daemon.process.pid, signal.SIGSTOP)
        try:
            router.await_diversion(False)
            assert client.get().status == 200
        finally:
            os.killpg(daemon.process.pid, signal.SIGCONT)

    def test_a_lost_gateway_takes_its_familys_routes(self, daemon, router):
        router.host.ip("link set scrub arp off")
        try:
            wait_until(lambda: not router.diverts(4), "the withdrawal")
            wait_until(lambda: f"outside gateway {GATEWAY[4]} does not" in warnings_of(daemon), "the warning")
            wait_until(lambda: states(daemon) == ["no-gateway"], "the list to say why")
        finally:
            router.host.ip("link set scrub arp on")

    def test_a_loop_takes_the_route(self, daemon, router, client):
        with router.changed("rule add iif clean lookup 100"):
            assert client.get(timeout=20).status == 200
            wait_until(lambda: states(daemon) == ["loop"] and not router.diverts(4), "the withdrawal")
        wait_until(lambda: "announced" in daemon.ctl("divert", "on", "www").stdout, "another attempt")

    def test_a_kill_of_both_processes_spares_only_a_closed_service(self, daemon, router):
        daemon.stop(signal.SIGKILL)
        router.await_diversion(False)
        daemon.start()
        router.await_diversion()
        daemon.ctl("mode", "fail-closed")
        daemon.stop()
        result = daemon.host.run(BUILD / "seawalld", "withdraw-routes", "-c", daemon.config_file)
        assert result.stdout == "withdrew 0 routes\n"
        assert router.diverts(4)
        daemon.host.run(BUILD / "seawalld", "wire", "-c", daemon.config_file, "bypass")
        router.await_diversion(False)


def test_replies_follow_the_diversion_and_its_end_resets_what_was_spliced(lab, router, client):
    router.route_replies()
    config = f'hang_after = "10s"\n{EXEMPT_CLIENTS}[[service]]\n{TINY_SYN_BUDGET}'
    with routed_daemon(lab, router, "port", RETURN, config, bgp=True) as daemon, client.connect() as plain:
        daemon.ctl("divert", "on", "www")
        wait_until(lambda: plain.get().status == 200 and frames(daemon, "returned"), "a reply through it")
        spend_syn_budget(daemon, lab.new_client())
        with client.connect() as spliced:
            assert spliced.get().status == 200
            daemon.ctl("divert", "off", "www")
            with pytest.raises(ConnectionResetError):
                spliced.read_response()
        router.await_diversion(False)
        assert plain.get().status == 200
