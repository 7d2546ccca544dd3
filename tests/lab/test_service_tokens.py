"""Tokens that are limited to some services."""

import json
import re
import signal
import sys

import grpc
import pytest

from admin_support import (QUICK_BAN, SECOND_ORIGIN, add_second_origin, at_second_origin, earn_ban, edge,
                           edge_json, is_dropped, is_served)
from lab import ROOT, wait_until

CONFIG = QUICK_BAN + f"""
widen_after = 1
[lists]
allow = ["192.0.2.200"]
[[service]]
[[service]]
name = "rival"
addresses = ["{SECOND_ORIGIN}"]
[[rule]]
name = "rival-login"
services = ["rival"]
key = ["header:X-Api-Key"]
limit = "100/d"
"""

# Every row of the call table. What is not named here must refuse a service's token.
ROWS = re.findall(r"(CALL|STREAM)\((\w+), (\w+), (\w+), \w+, \w+(?:, \"(.*)\")?\)",
                  (ROOT / "src/admin/calls/table.hpp").read_text())
READS: dict[str, dict] = {
    "Status": {}, "Stats": {"history": 5}, "Report": {}, "List": {}, "Challenges": {}, "Events": {},
    "ListEvents": {}, "ListFilters": {}, "Explain": {"ip": "203.0.113.66"}, "Timeline": {},
    "ListAttacks": {}, "ListSignatures": {}}
CHANGES: dict[str, dict] = {
    "Block": {"ips": ["192.0.2.1"]}, "Unblock": {"ips": ["203.0.113.0/24", "198.19.0.0/16"]},
    "Allow": {"ips": ["192.0.2.1"]}, "Disallow": {"ips": ["192.0.2.0/24"]}, "SetMode": {"mode": "config"},
    "Challenge": {"path_prefix": "/own"}, "Unchallenge": {"path_prefix": "/"}}
IN_TEST_FILTERS = {"AddFilter", "RemoveFilter"}  # Their requests have no `service`.
IN_TEST_CONSOLE = {"AttackPage", "AttackPackets", "KeepSignature", "DiscardSignature"}  # They need a flood.


def make_token(daemon, name, *options):
    return daemon.ctl("token", "add", name, "--service", "www", *options).stdout.strip()


def ctl_with(daemon, secret, *arguments):
    (file := daemon.directory / "service.token").write_text(secret)
    return daemon.ctl("--token-file", file, *arguments, check=False)


@pytest.fixture(scope="module")
def messages(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("messages")
    lab.appliance.run("protoc", f"--python_out={directory}", f"-I{ROOT}/proto",
                      *(ROOT / "proto/seawall/v1").glob("*.proto"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(directory), *sys.path])
        from seawall.v1 import admin_pb2, fleet_pb2, quota_pb2, routes_pb2, routing_pb2
    return {name: value for module in (admin_pb2, fleet_pb2, quota_pb2, routes_pb2, routing_pb2)
            for name, value in vars(module).items()}


class TestLimits:
    CONFIG = CONFIG

    @pytest.fixture(scope="class")
    def flooder(self, daemon, lab):
        """The other customer's, who also has entries, a challenge and a mode."""
        add_second_origin(lab)
        flooder = lab.new_client()
        earn_ban(daemon, at_second_origin(flooder))
        wait_until(lambda: "event=ban" in daemon.log(), "the ban to be stored")
        daemon.ctl("block", "203.0.113.66", "--service", "rival")
        daemon.ctl("block", "203.0.113.0/25", "--comment", "for rival")
        daemon.ctl("allow", "192.0.2.1", "--service", "rival")
        daemon.ctl("challenge", "add", "/rival", "--service", "rival")
        daemon.ctl("challenge", "add", "/all", "--comment", "for rival")
        daemon.ctl("mode", "fail-closed", "--service", "rival")
        daemon.ctl("filter", "add", "of-rival", "sctp", "--service", "rival")
        daemon.ctl("filter", "add", "all", f"sctp and host {SECOND_ORIGIN}", "--comment", "for rival")
        return flooder

    def test_every_call_shows_and_changes_only_its_own(self, daemon, flooder, messages):
        writer, reader = make_token(daemon, "writer"), make_token(daemon, "reader", "--read-only")
        hidden = ["rival", SECOND_ORIGIN, flooder.address, "192.0.2.200", "203.0.113.0/25"]

        def others():
            return [daemon.ctl_json(*command, "--service", "rival") for command in (["list"], ["challenge"])]

        def call(row, secret, **fields):
            kind, rpc, request, reply, _ = row
            service = "Quota" if "quota" in messages[request].DESCRIPTOR.file.name else "Admin"
            method = (channel.unary_stream if kind == "STREAM" else channel.unary_unary)(
                f"/seawall.v1.{service}/{rpc}", messages[request].SerializeToString,
                messages[reply].FromString)
            try:
                answer = method(messages[request](**fields), 10, [("authorization", f"Bearer {secret}")])
                return str(list(answer) if kind == "STREAM" else answer)
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.PERMISSION_DENIED, rpc
                return None

        before = others()
        assert len(ROWS) > 30 and READS.keys() | CHANGES.keys() <= {row[1] for row in ROWS}
        with grpc.insecure_channel(daemon.server) as channel:
            for row in (row for row in ROWS if row[1] not in IN_TEST_FILTERS | IN_TEST_CONSOLE):
                rpc, route = row[1], row[4]
                fields = (READS | CHANGES).get(rpc)
                if route:
                    method, path = route.split(" /edge/")
                    status = edge(daemon, method, path, fields, bearer=writer).status
                    assert status == (200 if rpc in READS else 403), rpc
                if fields is None:
                    assert call(row, writer) is None, rpc
                    continue
                assert call(row, writer, service="rival", **fields) is None, rpc
                assert call(row, writer, service="none", **fields) is None, rpc
                answers = [call(row, writer, service="www", **fields), call(row, writer, **fields),
                           call(row, reader, service="www", **fields)]
                assert [answer is not None for answer in answers] == [True, rpc in READS, rpc in READS], rpc
                # It is told that the node blocks the one address that it asks about.
                secrets = hidden[:-1] if rpc == "Explain" else hidden
                assert not [word for word in secrets if word in str(answers)], rpc
        assert others() == before
        for path in ("/metrics", "/edge/check"):
            headers = ("--oauth2-bearer", writer, "--header", f"X-Seawall-Token: {writer}")
            assert daemon.curl(path, *headers).status == 403

    def test_it_learns_of_a_widened_ban_but_not_where_that_was_earned(self, daemon, flooder):
        secret = make_token(daemon, "curious")
        explained = ctl_with(daemon, secret, "explain", flooder.address)
        assert "has been blocked at every service" in explained.stdout
        lifted = ctl_with(daemon, secret, "unblock", flooder.address, "--service", "www")
        assert lifted.returncode == 5 and "only the node's operator" in lifted.stderr and is_dropped(flooder)
        assert "rival" not in explained.stdout + lifted.stdout + lifted.stderr

        refused = ctl_with(daemon, secret, "allow", flooder.address)
        assert refused.returncode == 4 and "cannot change the whole node" in refused.stderr
        assert ctl_with(daemon, secret, "allow", flooder.address, "--service", "www").returncode == 0
        assert is_served(flooder) and is_dropped(at_second_origin(flooder))
        assert daemon.ctl_json("events", "--last", "1")["actor"] == "curious (token)"

    def test_it_cannot_use_up_the_nodes_room(self, daemon, tmp_path):
        secret = make_token(daemon, "greedy")
        (tmp_path / "list").write_text("".join(f"2001:db8:f00::{number >> 16}:{number & 0xffff:x}\n"
                                               for number in range(0, 200_002, 2)))
        result = ctl_with(daemon, secret, "block", "--service", "www", "--file", tmp_path / "list")
        assert result.returncode == 4 and "100000 entries at most" in result.stderr
        result = ctl_with(daemon, secret, "allow", "--service", "www", "--force", "0.0.0.0/0")
        assert result.returncode == 4 and "1024 subnets" in result.stderr
        statuses = [edge(daemon, "POST", "challenge", {"service": "www", "path_prefix": f"/{number}"},
                         bearer=secret).status for number in range(21)]
        assert (statuses[0], statuses[-1]) == (200, 409)

    @pytest.mark.parametrize("body, field", [({"name": "a b", "services": ["www"]}, "name"),
                                             ({"name": "a"}, "services"),
                                             ({"name": "a", "services": ["none"]}, "services")])
    def test_a_bad_request_makes_none(self, daemon, body, field):
        response = edge(daemon, "POST", "tokens", body)
        assert (response.status, json.loads(response.text)["field"]) == (400, field)


def test_a_token_outlasts_a_restart_and_ends_when_it_is_revoked(start_daemon):
    daemon = start_daemon('[admin]\ngrpc = "127.0.0.1:9471"')
    secret = edge_json(daemon, "POST", "tokens", {"name": "acme", "services": ["www"]})["secret"]
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert [token["name"] for token in edge_json(daemon, "GET", "tokens")["tokens"]] == ["acme"]
    assert not any(secret.encode() in file.read_bytes() for file in daemon.state_dir.iterdir())
    assert ctl_with(daemon, secret, "block", "192.0.2.1", "--service", "www").returncode == 0

    follower = daemon.host.spawn(*daemon.ctl_command("--token-file", daemon.directory / "service.token",
                                                     "events", "--follow"))
    wait_until(lambda: "192.0.2.1/32" in follower.output(), "the first event")
    assert edge_json(daemon, "DELETE", "tokens?name=acme")["revoked"]
    wait_until(lambda: not follower.running(), "the stream to end")
    daemon.stop()
    daemon.configure("")
    daemon.start()
    assert edge(daemon, "GET", "status", bearer=secret).status == 401
    assert "does not know that token" in ctl_with(daemon, secret, "status").stderr, "even on the unix socket"
