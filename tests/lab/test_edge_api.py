"""The admin API over HTTP, through curl."""

import contextlib
import json

import jsonschema
import pytest
import yaml

from admin_support import (QUICK_BAN, datagrams, earn_ban, edge, edge_json, is_dropped, is_served, listed,
                           make_certificate, token)
from lab import ORIGIN_V4, ROOT, Connection, wait_until
from lab.client import curl
from lab.daemon import HTTP_PORT, Daemon

SPEC = yaml.safe_load((ROOT / "deploy/openapi.yaml").read_text())


def resolved(item):
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return SPEC["components"][kind][name]


def validate(value, schema):
    jsonschema.Draft202012Validator(schema | {"components": SPEC["components"]}).validate(value)


def check_against(operation, response, status):
    assert response.status == status, response.text
    media = resolved(operation["responses"][str(status)])["content"][response.headers.get_content_type()]
    if "schema" in media:
        validate(json.loads(response.text), media["schema"])


def connect(daemon):
    opened = daemon.host.bind("127.0.0.1")
    opened.connect(("127.0.0.1", HTTP_PORT))
    return Connection(opened)


class TestEdge:
    CONFIG = QUICK_BAN

    def test_blocklist(self, daemon, client):
        body = {"ips": ["203.0.113.0/24", client.address], "ttl": 3600}
        assert edge_json(daemon, "POST", "blocklist", body)["added"] == 2
        assert is_dropped(client)
        entries = edge_json(daemon, "GET", "blocklist")["entries"]
        assert [entry["prefix"] for entry in entries] == [f"{client.address}/32", "203.0.113.0/24"]
        assert edge_json(daemon, "DELETE", "blocklist", {"ips": [client.address]})["removed"] == 1
        assert edge_json(daemon, "DELETE", "blocklist?ips=203.0.113.0%2F24")["removed"] == 1
        assert is_served(client)

    def test_mode(self, daemon):
        for mode in ("fail-closed", "fail-open"):
            edge_json(daemon, "POST", "mode", {"mode": mode})
            assert daemon.ctl_json("status")["mode"] == mode

    def test_stats(self, daemon, lab):
        flooder = lab.new_client()
        daemon.ctl("block", flooder.address)

        def shows_the_flood():
            stats = edge_json(daemon, "GET", "stats?service=www")
            worst = [offender["ip"] for offender in stats["top_offenders"][:1]]
            return stats["block_rate"] > 100 and stats["pass_rate"] > 10 and worst == [flooder.address]

        with datagrams(flooder), datagrams(lab.new_client(), 200):
            assert wait_until(shows_the_flood, "the rates and the offender")

    def test_tokens(self, daemon):
        for name in ("admin", "readonly"):
            assert (daemon.state_dir / f"{name}.token").stat().st_mode & 0o777 == 0o600
        assert daemon.curl("/edge/stats").headers["WWW-Authenticate"] == "Bearer"
        assert edge(daemon, "GET", "stats", bearer=token(daemon)[:-1]).status == 401
        assert token(daemon) not in daemon.log()

    @pytest.mark.parametrize("path, body, field", [
        ("mode", {"mode": "shut"}, "mode"),
        ("mode", {}, "mode"),
        ("mode", {"mode": "fail-closed", "service": "shop"}, "service"),
        ("blocklist", {"ips": ["192.0.2.1", "192.0.2.0/33"]}, "ips[1]"),
        ("blocklist", {"ips": ["192.0.2.1", 7]}, "ips[1]"),
        ("blocklist", {"ips": "192.0.2.1"}, "ips"),
        ("blocklist", {"ips": []}, "ips"),
        *[("blocklist", {"ips": ["192.0.2.1"], "ttl": ttl}, "ttl")
          for ttl in (-5, 0, 1.5, "60", 2**32, 2**64)],
        ("blocklist", {"ips": ["192.0.2.1"], "tll": 60}, "tll"),
        ("blocklist", {"ips": ["192.0.2.1"], "comment": "x" * 501}, "comment"),
        ("blocklist", {"ips": ["192.0.2.1", "0.0.0.0/0"]}, "ips"),
        ("blocklist", {"ips": [ORIGIN_V4], "force": False}, "ips"),
        ("blocklist", b'{"ips": ["192.0.2.1"', "body"),
        ("blocklist", b'{"ips": ["\xff"]}', "body"),
        pytest.param("blocklist", b"[" * 100_000, "body", id="deep"),
    ])
    def test_a_bad_request_names_its_field_and_changes_nothing(self, daemon, path, body, field):
        journal = (daemon.state_dir / "journal").read_bytes()
        response = edge(daemon, "POST", path, body)
        assert (response.status, json.loads(response.text)["field"]) == (400, field)
        assert (daemon.state_dir / "journal").read_bytes() == journal

    def test_force(self, daemon):
        body = {"ips": ["10.0.0.0/8", ORIGIN_V4], "force": True}
        assert edge_json(daemon, "POST", "blocklist", body)["added"] == 2
        daemon.ctl("unblock", "10.0.0.0/8", ORIGIN_V4)

    def test_limits_on_size(self, daemon):
        large = b" " * (4 << 20) + b"{}"
        for header in ("Expect: 100-continue", "Expect:", "Transfer-Encoding: chunked"):
            assert edge(daemon, "POST", "mode", large, "--header", header).status == 413
        assert edge(daemon, "POST", "mode", b" " * (3 << 20) + b'{"mode": "fail-open"}').status == 200
        assert daemon.curl("/healthz", "--header", "X-Long: " + "x" * 20_000).status == 431

    def test_idle_clients_hold_up_no_one(self, daemon):
        with contextlib.ExitStack() as connections:
            for _ in range(50):
                connections.enter_context(connect(daemon)).socket.sendall(b"GET /healthz HT")
            with connect(daemon) as connection:
                assert [connection.get("/healthz").status for _ in range(3)] == [200] * 3

    def test_pipelined_requests_are_answered_in_order(self, daemon):
        with connect(daemon) as connection:
            connection.socket.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n"
                                      b"GET /healthz HTTP/1.1\r\n\r\nnonsense\r\n\r\n")
            head, get, refusal = connection.socket.makefile("rb").read().split(b"HTTP/1.1 ", 3)[1:]
        assert head.startswith(b"200") and get == head + b"ok\n"
        assert refusal.startswith(b"400") and b"Connection: close" in refusal

    def test_an_operators_text_stays_text(self, daemon):
        comment = 'a\n2031 info event=unblock \x1b[2J\x9b "é"'
        edge_json(daemon, "POST", "allowlist", {"ips": ["192.0.2.77"], "comment": comment})
        assert listed(daemon)["192.0.2.77/32"]["comment"] == comment
        wait_until(lambda: "192.0.2.77" in daemon.log(), "the log line")
        outputs = [daemon.ctl(*words).stdout for words in (["list"], ["events"], ["explain", "192.0.2.77"])]
        for output in [*outputs, daemon.log()]:
            assert r"a\n2031 info event=unblock \x1b[2J\x9b" in output and "\x1b" not in output

    def test_the_openapi_file_describes_the_server(self, daemon, client):
        earn_ban(daemon, client)
        explanation = edge(daemon, "GET", f"explain?ip={client.address}")
        check_against(SPEC["paths"]["/edge/explain"]["get"], explanation, 200)
        for path, operations in SPEC["paths"].items():
            refusal = daemon.curl(path, "--request", "PUT", "--oauth2-bearer", token(daemon))
            assert set(refusal.headers["Allow"].lower().split(", ")) == set(operations)
            for method, operation in operations.items():
                if operation.get("security") == [{"proxy_token": []}]:
                    check_against(operation, daemon.curl(path), 401)
                    proxy_token = f"X-Seawall-Token: {token(daemon, 'check')}"
                    check_against(operation, daemon.curl(path, "--header", proxy_token), 400)
                elif operation.get("tags") == ["routed"]:
                    check_against(operation, edge(daemon, method.upper(), path.removeprefix("/edge/")), 409)
                elif path.startswith("/edge/"):
                    self.check_operation(daemon, method.upper(), path.removeprefix("/edge/"), operation)
                else:
                    check_against(operation, daemon.curl(path), 200)

    @staticmethod
    def check_operation(daemon, method, path, operation):
        examples = {item["name"]: item["example"] for item in map(resolved, operation.get("parameters", []))
                    if "example" in item}
        query = "&".join(f"{name}={','.join(value) if isinstance(value, list) else value}"
                         for name, value in examples.items())
        body = None
        if "requestBody" in operation:
            schema = resolved(operation["requestBody"]["content"]["application/json"]["schema"])
            [body] = schema["examples"]
            validate(body, schema)
        needs_a_signature = path == "signatures" and method != "GET"  # test_learning.py has one.
        status = 400 if needs_a_signature or path.startswith("attacks/") else 200  # See test_console.py.
        check_against(operation, edge(daemon, method, f"{path}?{query}", body), status)
        check_against(operation, edge(daemon, method, f"{path}?unknown=1", body), 400)
        check_against(operation, edge(daemon, method, path, body, bearer="wrong"), 401)
        read_only = edge(daemon, method, f"{path}?{query}", body, bearer=token(daemon, "readonly"))
        check_against(operation, read_only, status if method == "GET" and path != "attacks/pcap" else 403)


def test_off_loopback_the_api_needs_tls(start_daemon, lab, tmp_path):
    listener = f'[admin]\nhttp = "0.0.0.0:{HTTP_PORT}"\n'
    with start_daemon(listener) as plain:
        assert edge(plain, "GET", "stats").status == 403

    pem, key = make_certificate(lab.appliance, tmp_path, "server")
    config = listener + f'http_certificate = "{pem}"\nhttp_key = "{key}"'
    with Daemon(lab.appliance, lab.new_directory("daemon"), config) as daemon:
        daemon.start(wait=False)
        daemon.process.wait_until_ready(lambda: "event=ready" in daemon.log(), "seawalld")
        response = curl(daemon.host, f"https://127.0.0.1:{HTTP_PORT}/edge/mode", "--oauth2-bearer",
                        token(daemon), "--json", '{"mode": "fail-closed"}', directory=tmp_path)
        assert json.loads(response.text)["mode"] == "fail-closed"
        assert edge(daemon, "GET", "stats").status == 0
