"""One daemon with no budgets typed, which first has the calm time that signatures and regulars need."""

import contextlib
import json
import socket
import threading
import time

import pytest

from lab.addresses import ORIGIN_V4
from lab.client import Connection, tls_context
from lab.system import wait_until
from test_edge_api import SPEC, check_against, edge

pytestmark = pytest.mark.waits

USUAL = {"User-Agent": "crawler/1.0"}
TOOL = {"User-Agent": "flood-tool/9", "Accept": "application/json"}


@pytest.fixture(scope="module")
def nginx(lab):
    """It serves 40 searches a second, and answers the rest with 503."""
    return lab.start_nginx(
        http="limit_req_zone $server_port zone=all:1m rate=40r/s;",
        server="location /search { limit_req zone=all burst=20 nodelay; try_files /index.html =404; }")


@pytest.fixture(scope="module")
def regular(lab):
    return lab.new_client()


@pytest.fixture(scope="module")
def daemon(lab, nginx, regular):
    with lab.start_daemon(f'[[service]]\ncertificate = "{nginx.certificate}"\nkey = "{nginx.key}"') as daemon:
        while budget(daemon, "requests")["calm_seconds"] < 31:
            for _ in range(5):
                assert regular.get("/", USUAL).status == 200
                assert regular.curl("/", tls=True).status == 200
                time.sleep(0.2)
        yield daemon


def www(daemon):
    return daemon.ctl_json("status")["services"][0]


def budget(daemon, flood):
    return next(each for each in www(daemon)["budgets"] if each["flood"] == flood)


def signatures(daemon, flood):
    return [each for each in daemon.ctl_json("signature", "list")["signatures"] if each["flood"] == flood]


@contextlib.contextmanager
def repeating(*jobs, seconds=60):
    """Each in a thread of its own, for so long at most."""
    stop, end = threading.Event(), time.monotonic() + seconds

    def repeat(job):
        while not stop.wait(0.01) and time.monotonic() < end:
            job()

    threads = [threading.Thread(target=repeat, args=(job,)) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def bot(client):
    """Searches over HTTPS, five times in a row."""
    connections: list[Connection] = []

    def search():
        try:
            if not connections:
                connections.append(Connection(client.connect_tls(tls_context())))
            for _ in range(5):
                connections[0].get("/search", TOOL)
        except OSError:
            connections.clear()
    return search


def test_status_shows_what_is_learnt(daemon):
    service = www(daemon)
    assert service["regulars"] == 1
    assert [(each["flood"], each["automatic"], each["defending"]) for each in service["budgets"]] == [
        ("requests", True, False), ("syns", True, False), ("stray", True, False)]
    assert 2 <= budget(daemon, "requests")["baseline"] <= 14
    assert daemon.metric("seawall_service_baseline", flood="requests") >= 2
    assert "BASELINE" in daemon.ctl("status").stdout


def test_bots_that_strain_the_origin_are_stopped_and_a_regular_is_not(lab, daemon, regular):
    bots = [lab.new_client() for _ in range(4)]
    with repeating(*map(bot, bots)):
        wait_until(lambda: signatures(daemon, "requests"), "a signature", timeout=30)
        assert "with the origin answering with errors" in budget(daemon, "requests")["cause"]
        assert "answering with errors" in daemon.ctl("status").stdout
        assert lab.new_client().get("/", USUAL).status == 403
        assert regular.get("/", USUAL).status == 200
        assert regular.curl("/", tls=True).status == 200
        wait_until(lambda: signatures(daemon, "requests")[0]["matches"] > 50, "it to match")
        assert lab.new_client().curl("/", "--header", "Accept: application/json", tls=True).status == 200
    [signature] = signatures(daemon, "requests")
    assert signature["match"].startswith("[[rule]]")
    assert (signature["flood_share"] > 0.9, signature["calm_share"]) == (True, 0)
    assert daemon.ctl_json("status")["bans"] == 0


def test_a_udp_flood_gets_a_signature_that_can_be_kept_over_a_restart(lab, daemon, regular):
    with contextlib.ExitStack() as stack:
        reflector = stack.enter_context(lab.client.bind(lab.new_client().address, 123, socket.SOCK_DGRAM))

        def reflect():
            for _ in range(100):
                reflector.sendto(b"\xd7\x00\x03\x2a" + bytes(436), (ORIGIN_V4, 443))

        with repeating(reflect):
            wait_until(lambda: signatures(daemon, "stray"), "a signature", timeout=30)
            wait_until(lambda: daemon.metric("seawall_packets_total", reason="packet_signature"), "drops")
        [signature] = signatures(daemon, "stray")
        assert "src port 123" in signature["match"]
        assert signature["match"] in daemon.ctl("signature").stdout
        daemon.ctl("signature", "keep", signature["id"])
        for method, body in (("POST", {"id": signature["id"]}), ("GET", None)):
            operation = SPEC["paths"]["/edge/signatures"][method.lower()]
            check_against(operation, edge(daemon, method, "signatures", body), 200)

        baseline = budget(daemon, "requests")["baseline"]
        daemon.stop()
        daemon.start()
        wait_until(lambda: www(daemon)["regulars"] == 1, "the regulars")
        assert budget(daemon, "requests")["baseline"] >= baseline
        [kept] = daemon.ctl_json("signature", "list")["signatures"]
        assert (kept["match"], kept.get("expires")) == (signature["match"], None)
        reflect()
        wait_until(lambda: daemon.metric("seawall_packets_total", reason="packet_signature"), "drops")

    daemon.ctl("signature", "discard", kept["id"], "--comment", "over")
    assert daemon.ctl("signature").stdout == "no signatures\n"
    assert "there is no signature" in daemon.ctl("signature", "keep", kept["id"], check=False).stderr
    kinds = [json.loads(line)["kind"] for line in daemon.ctl("--json", "events").stdout.splitlines()]
    assert {"signature_on", "signature_keep", "signature_discard"} <= set(kinds)
