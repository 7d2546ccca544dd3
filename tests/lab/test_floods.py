"""Floods from forged sources, while real clients come and go."""

import contextlib
import http.server
import json
import socket
import threading

import pytest

from lab import BUILD, ORIGIN_V4, wait_until
from lab.addresses import ORIGIN_MAC

FORGED = "198.19.128.0/17"
BUDGETS = 'budgets = { syns = "100/s", stray = "100/s", calm = "1s" }'
FIREWALL = "table inet guard { chain in { type filter hook input priority 0; ct state invalid drop; }; }"


def config(nginx, top=""):
    return f'{top}\n[[service]]\ncertificate = "{nginx.certificate}"\nkey = "{nginx.key}"\n{BUDGETS}\n'


@contextlib.contextmanager
def flood(lab, daemon, profile, budget, port):
    """Lasts 30 seconds at most. Gives a function that counts the forged packets at the origin."""
    lab.origin.run("nft", "-f", "-", stdin=f"""table ip forged {{ chain in {{
        type filter hook prerouting priority 0; ip saddr {FORGED} counter drop; }}; }}""")
    generator = lab.client.spawn(BUILD / "seawall-gen", profile, "--target", ORIGIN_V4, "--target-port", port,
                                 "--port", "af_packet:c0", "--target-mac", ORIGIN_MAC, "--sources", FORGED,
                                 "--rate", 3000, "--duration", "30s")
    try:
        wait_until(lambda: daemon.metric("seawall_service_defending", flood=budget), "the defence")
        yield lambda: int(lab.origin.run("nft", "list table ip forged").stdout.split("packets")[1].split()[0])
    finally:
        generator.stop()
        lab.origin.run("nft", "delete table ip forged")


@pytest.fixture
def mail_server(lab):
    with lab.origin.bind(ORIGIN_V4, 25) as listener:
        listener.listen()
        yield listener


def delivers_mail(client, listener):
    with client.connect(25) as connection:
        connection.socket.sendall(b"EHLO")
        with listener.accept()[0] as accepted:
            return accepted.recv(4) == b"EHLO"


@pytest.mark.parametrize("workers", [1, 3])
def test_clients_connect_during_a_syn_flood(lab, nginx, start_daemon, mail_server, workers):
    daemon = start_daemon(config(nginx), workers)
    known = lab.new_client()
    assert known.curl().status == 200
    with flood(lab, daemon, "syn", "syns", 80) as at_origin:
        let_through = at_origin()
        for tls in (False, True):
            assert known.curl(tls=tls).status == 200
            assert [lab.new_client(version).curl(tls=tls).status for version in (4, 6)] == [200, 200]
        assert delivers_mail(lab.new_client(), mail_server)
        assert daemon.metric("seawall_packets_total", reason="unproven_syn") > 100
        assert at_origin() == let_through < 300


def test_clients_behind_a_firewall_connect_at_their_first_attempt(lab, nginx, start_daemon, mail_server):
    daemon = start_daemon(config(nginx))
    lab.client.run("nft", "-f", "-", stdin=FIREWALL)
    try:
        with flood(lab, daemon, "syn", "syns", 25):
            for _ in range(10):
                assert delivers_mail(lab.new_client(), mail_server)
            assert daemon.metric("seawall_spliced_connections_total") == 10
    finally:
        lab.client.run("nft", "delete table inet guard")


@pytest.mark.parametrize("profile, budget", [("syn", "syns"), ("udp", "stray")])
def test_the_same_floods_reach_the_origin_in_observe_mode(lab, nginx, start_daemon, profile, budget):
    daemon = start_daemon(config(nginx, "enforce = false"))
    with flood(lab, daemon, profile, budget, 80) as at_origin:
        wait_until(lambda: at_origin() > 1000, "the flood at the origin")


@pytest.fixture
def posts(lab):
    """What a webhook on port 8099 is sent. It fails once, so that the first event is posted again."""
    received = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

    with lab.appliance.entered():
        server = http.server.HTTPServer(("127.0.0.1", 8099), Receiver)
    threading.Thread(target=server.serve_forever).start()
    yield received
    server.shutdown()
    server.server_close()


def test_a_udp_flood_is_dropped_and_announced_while_the_origin_resolves_names(lab, nginx, start_daemon,
                                                                              posts):
    daemon = start_daemon(config(nginx, 'admin.webhook = "http://127.0.0.1:8099/hook"'))
    resolver = lab.new_client()
    with (flood(lab, daemon, "udp", "stray", 5000) as at_origin,
          lab.client.bind(resolver.address, 53, socket.SOCK_DGRAM) as server,
          lab.origin.bind(ORIGIN_V4, 0, socket.SOCK_DGRAM) as asker):
        let_through = at_origin()
        asker.sendto(b"question", (resolver.address, 53))
        server.sendto(b"a" * 4000, server.recvfrom(100)[1])
        assert asker.recv(5000) == b"a" * 4000, "an answer in three fragments"
        assert at_origin() == let_through < 300

    wait_until(lambda: posts and posts[-1]["kind"] == "attack_end", "the calm", timeout=30)
    defences = [post for post in posts if "attack" not in post]
    assert [(post["kind"], post["service"], post["flood"]) for post in defences] == [
        (kind, "www", "stray") for kind in ("defence_on", "defence_on", "defence_off")]
    assert defences[2]["peak"] > 1000
    assert posts[-1]["attack"]["vectors"] == ["UDP flood on port 5000"]
    assert "event=defence_off service=www flood=stray peak=" in daemon.log()
    assert "defence_on" in daemon.ctl("events").stdout
