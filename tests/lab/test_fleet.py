"""Three appliances, each in its own wire, on a three-member etcd."""

import contextlib
import itertools
import json
import signal
import time
from dataclasses import dataclass

import pytest
from admin_support import QUICK_BAN, earn_ban, is_dropped, is_served, listed, make_certificate
from challenge_support import solve

from benchmarks import convergence
from lab import Daemon, Host, Lab, wait_until
from lab.challenge import is_challenge
from lab.etcd import Etcd, why_no_etcd

pytestmark = pytest.mark.waits

ETCD_ADDRESS = "198.18.255.1"
CHANGES = "/seawall/default/changes/"
addresses = (f"198.19.{subnet}.1" for subnet in itertools.count(1))


@dataclass
class Edge:
    lab: Lab
    daemon: Daemon
    management: Host
    link: str

    @contextlib.contextmanager
    def cut_off(self):
        self.management.ip(f"link set {self.link} down")
        try:
            # The node may be in a call that waits 10 s for etcd.
            wait_until(lambda: not self.is_connected(), "the node to notice", timeout=25)
            yield
        finally:
            self.management.ip(f"link set {self.link} up")
        self.await_connection()

    def is_connected(self):
        return self.daemon.metric("seawall_fleet_connected") == 1

    def await_connection(self):
        wait_until(lambda: self.is_connected() and self.daemon.metric("seawall_fleet_unsent_changes") == 0,
                   "the node to be in step", 20)

    def blocks(self, address):
        return f"{address}/32" in listed(self.daemon)


@pytest.fixture(scope="module")
def management(lab):
    if reason := why_no_etcd():
        pytest.skip(reason)
    host = lab.add_host("management", "lo")
    host.add_address(ETCD_ADDRESS)
    return host


@pytest.fixture(scope="module")
def etcd(lab, management):
    return Etcd(management, lab.new_directory("etcd"), ETCD_ADDRESS)


def fleet_config(etcd, node, more=""):
    return f'{QUICK_BAN}[fleet]\netcd = {json.dumps(etcd.endpoints)}\nnode = "{node}"\n{more}'


def wire_up(lab, management, number):
    management.link(lab.appliance, f"m{number}", f"198.18.{240 + number}")
    lab.appliance.ip(f"route add {ETCD_ADDRESS} via 198.18.{240 + number}.1")


@pytest.fixture(scope="module")
def edges(management, etcd):
    with contextlib.ExitStack() as labs:
        edges = []
        for number in (1, 2, 3):
            lab = labs.enter_context(Lab())
            lab.start_nginx()
            wire_up(lab, management, number)
            daemon = lab.start_daemon(fleet_config(etcd, f"edge-{number}"))
            edges.append(Edge(lab, daemon, management, f"m{number}"))
            edges[-1].await_connection()
        yield edges


def everywhere(edges, condition, what, timeout=10):
    wait_until(lambda: all(map(condition, edges)), f"{what} on every node", timeout)


def acknowledged(edge, *command):
    warnings = edge.daemon.ctl_json(*command)["warnings"]
    return all("has no certificate" in warning or "UDP ports" in warning for warning in warnings)


def test_a_filter_and_its_removal_reach_every_node(edges):
    address = next(addresses)
    assert acknowledged(edges[0], "filter", "add", "shared", f"tcp and src host {address}", "--ttl", "1h")
    everywhere(edges, lambda edge: edge.daemon.ctl_json("filter")["filters"], "the filter")
    assert is_dropped(edges[2].lab.client_at(address))
    assert acknowledged(edges[1], "filter", "remove", "shared")
    everywhere(edges, lambda edge: not edge.daemon.ctl_json("filter")["filters"], "the removal")


def test_each_change_is_in_force_everywhere_within_a_second(edges):
    address = next(addresses)
    clients = [edge.lab.client_at(address) for edge in edges]
    steps = [(["block", address], is_dropped), (["unblock", address], is_served),
             (["mode", "fail-closed"], lambda client: is_challenge(client.get())),
             (["allow", address], is_served)]
    for edge, (command, holds) in zip(itertools.cycle(edges), steps):
        assert acknowledged(edge, *command)
        time.sleep(1)
        assert all(map(holds, clients)), command
    edges[2].daemon.ctl("mode", "config")
    everywhere(edges, lambda edge: edge.daemon.ctl_json("status")["mode"] == "fail-open", "the mode")
    assert listed(edges[1].daemon)[f"{address}/32"]["actor"].endswith(" on edge-1")


def test_a_challenge_and_its_pass_hold_on_every_node(edges):
    address = next(addresses)
    first, *others = [edge.lab.client_at(address) for edge in edges]
    edges[1].daemon.ctl("challenge", "add", "/login")
    everywhere(edges, lambda edge: "/login" in edge.daemon.ctl("challenge", "list").stdout, "the challenge")
    cookie = solve(first, "/login")
    for client in others:
        assert is_challenge(client.curl("/login"))
        assert not is_challenge(client.curl("/login", "--cookie", cookie))
    edges[2].daemon.ctl("challenge", "remove", "/login")
    everywhere(edges, lambda edge: "/login" not in edge.daemon.ctl("challenge", "list").stdout, "its end")


def test_an_automatic_ban_is_shared_and_any_node_lifts_it(edges):
    address = next(addresses)
    clients = [edge.lab.client_at(address) for edge in edges]
    earn_ban(edges[0].daemon, clients[0])
    everywhere(edges, lambda edge: edge.blocks(address), "the ban", 2)
    assert all(map(is_dropped, clients))
    edges[2].daemon.ctl("unblock", address)
    everywhere(edges, lambda edge: not edge.blocks(address), "the unblock", 2)
    assert is_served(clients[1])


def test_the_list_of_nodes(edges):
    wait_until(lambda: [(node["name"], node["mode"], node["lag"])
                        for node in edges[0].daemon.ctl_json("fleet")["nodes"]]
               == [(f"edge-{number}", "fail-open", 0) for number in (1, 2, 3)], "three nodes without lag")
    assert "edge-2 (this)" in edges[1].daemon.ctl("fleet").stdout


def test_a_list_too_long_for_one_request(edges, tmp_path):
    (file := tmp_path / "list").write_text("".join(f"2001:db8:e000::{n >> 15:x}:{n % 32768 * 2:x}\n"
                                                   for n in range(100_000)))
    for command, count in (("block", 100_000), ("unblock", 0)):
        edges[0].daemon.ctl(command, "--file", file)
        everywhere(edges, lambda edge: edge.daemon.ctl_json("status")["blocklist"] == count, command, 30)


def test_no_change_is_lost_with_the_leader(edges, etcd):
    blocked = []
    leader = etcd.leader()
    for number, edge in enumerate(edges * 4):
        if number == 4:
            leader.stop(signal.SIGKILL)
        blocked.append(next(addresses))
        edge.daemon.ctl("block", blocked[-1])
    everywhere(edges, lambda edge: all(map(edge.blocks, blocked)), "every block", 20)
    etcd.start()


def test_a_node_that_was_cut_off_merges_by_time_also_after_compaction(edges, etcd):
    away, home, _ = edges
    missed, local, overruled, reblocked, banned = itertools.islice(addresses, 5)
    home.daemon.ctl("block", reblocked)
    everywhere(edges, lambda edge: edge.blocks(reblocked), "the block")
    with away.cut_off():
        assert "local to edge-1 for now" in away.daemon.ctl("block", local, overruled).stderr
        assert not acknowledged(away, "unblock", reblocked)
        earn_ban(away.daemon, away.lab.client_at(banned))
        assert acknowledged(home, "block", missed)
        assert acknowledged(home, "unblock", overruled, banned)
        assert acknowledged(home, "block", reblocked)
        etcd.ctl("compact", etcd.ctl_json("put", "unrelated", "key")["header"]["revision"])

    expected = {missed: True, local: True, overruled: False, reblocked: True, banned: False}
    time.sleep(1)  # The ban's batch would have come by now.
    everywhere(edges, lambda edge: {address: edge.blocks(address) for address in expected} == expected, "all")


def test_an_unreadable_record_is_reported_and_skipped(edges, etcd):
    keys = [f"{CHANGES}no-stamp", f"{CHANGES}1000000000000000-edge-9"]
    for key in keys:
        etcd.ctl("put", key, "\x1b[2J not a record")
    edges[0].daemon.ctl("block", address := next(addresses))
    everywhere(edges, lambda edge: edge.blocks(address), "the next change")
    assert edges[1].daemon.ctl("status").stderr.count("is skipped") == 2
    for key in keys:
        etcd.ctl("del", key)
    everywhere(edges, lambda edge: edge.daemon.metric("seawall_fleet_skipped_records") == 0, "no complaint")


def test_obsolete_changes_leave_etcd(edges, etcd):
    def count():
        return etcd.ctl_json("get", "--prefix", "--keys-only", CHANGES)["count"]

    for mode in ["fail-closed", "config"] * 10:
        edges[1].daemon.ctl("mode", mode)
    before = count()
    edges[1].daemon.ctl("mode", "config")
    wait_until(lambda: count() <= before, "the overruled modes to be deleted", 15)


def test_without_etcd_a_node_starts_and_acts_and_later_refills_it(lab, management, edges, etcd):
    edge = edges[0]
    before, during = next(addresses), next(addresses)
    assert acknowledged(edges[1], "block", before)
    everywhere(edges, lambda edge: edge.blocks(before), "the block")
    for member in etcd.members.values():
        member.stop(signal.SIGKILL)
    edge.daemon.ctl("block", during)
    edge.daemon.stop(signal.SIGKILL)
    edge.daemon.start()
    assert is_dropped(edge.lab.client_at(before)) and is_dropped(edge.lab.client_at(during))
    assert "out of touch with etcd" in edge.daemon.ctl("fleet").stderr

    etcd.erase_data()
    etcd.start()
    wire_up(lab, management, 4)
    with lab.start_daemon(fleet_config(etcd, "edge-4")) as daemon:
        everywhere([*edges, Edge(lab, daemon, management, "m4")],
                   lambda edge: edge.blocks(before) and edge.blocks(during), "both blocks", 20)


def test_tls_and_a_user_with_rights_to_the_prefix_alone(lab, management, start_daemon):
    directory = lab.new_directory("secure")
    certificate = make_certificate(lab.appliance, directory, "etcd")
    etcd = Etcd(lab.appliance, directory, members=1, certificate=certificate)
    for command in ("user add root:secret", "user grant-role root root", "user add edge:sesame",
                    "role add seawall", "role grant-permission seawall --prefix readwrite /seawall/",
                    "user grant-role edge seawall", "auth enable"):
        etcd.ctl(*command.split())
    (password := directory / "password").write_text("wrong\n")
    daemon = start_daemon(fleet_config(etcd, "edge", f'ca = "{certificate[0]}"\nuser = "edge"\n'
                                                     f'password_file = "{password}"'))
    wait_until(lambda: "authentication failed" in daemon.ctl("status").stderr, "the refusal")
    password.write_text("sesame\n")
    wait_until(lambda: daemon.metric("seawall_fleet_connected") == 1, "the login")
    assert not daemon.ctl_json("block", next(addresses))["warnings"]


def test_the_benchmark_runs(management):
    measured = convergence.measure(changes=3, nodes=5)
    assert 0 < measured["median_seconds"] <= measured["worst_seconds"]
