"""What counts as a request, on real connections."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from scenarios import daily, paths_seen, statuses

from lab import Connection
from lab.client import request_bytes

LIMIT = 5
LOOKS_LIKE_REQUESTS = request_bytes("/inside") * 500


def assert_spent(client, count):
    assert statuses(client, LIMIT - count + 1) == [200] * (LIMIT - count) + [429]


class TestFraming:
    CONFIG = daily("requests", client=LIMIT) + "[[service]]\nhttp_ports = [80, 8080]"

    def test_pipelined_requests_count_each(self, daemon, client):
        with client.connect() as connection:
            connection.socket.sendall(request_bytes() * 3)
            assert [connection.read_response().status for _ in range(3)] == [200] * 3
        assert_spent(client, 3)

    def test_a_pipeline_past_the_limit_is_reset_whole(self, nginx, daemon, client):
        with client.connect() as connection, pytest.raises(ConnectionResetError):
            assert connection.get("/first").status == 200
            connection.socket.sendall(request_bytes("/pipelined") * LIMIT)
            connection.read_response()
        assert paths_seen(nginx, client, 1) == ["/first"]

    def test_a_request_sent_byte_by_byte_counts_once(self, daemon, client):
        with client.connect() as connection:
            for byte in request_bytes() * 2:
                connection.socket.sendall(bytes([byte]))
                time.sleep(0.002)
            assert [connection.read_response().status for _ in range(2)] == [200] * 2
        assert_spent(client, 2)

    @pytest.mark.parametrize("header", ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"])
    def test_a_body_never_counts(self, lab, nginx, daemon, client, header):
        (source := lab.directory / "source").write_bytes(LOOKS_LIKE_REQUESTS)
        assert client.curl(f"/uploads/{client.address}", "-T", source, "--header", header).status == 201
        assert (nginx.uploads / client.address).read_bytes() == LOOKS_LIKE_REQUESTS
        assert_spent(client, 1)

    def test_retransmissions_never_count(self, lab, daemon, client):
        with client.connect() as connection:
            for _ in range(2):
                with lab.origin.losing(100):
                    connection.socket.sendall(request_bytes())
                    time.sleep(0.5)
                assert connection.read_response().status == 200
        assert_spent(client, 2)

    def test_a_websocket_counts_as_one_request(self, lab, daemon, client):
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
                   "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}
        text = request_bytes("/inside")
        message = bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text  # A zero mask leaves it readable.

        with lab.origin.bind(client.origin, 8080) as listener, ThreadPoolExecutor() as pool:
            listener.listen()
            pool.submit(upgrade_and_echo, listener)
            with client.connect(8080) as connection:
                assert connection.get("/chat", upgrade).status == 101
                for _ in range(4 * LIMIT):
                    connection.socket.sendall(message)
                    assert connection.stream.read(len(message)) == message
        assert_spent(client, 1)

    def test_an_upgrade_that_the_origin_declines_hides_no_requests(self, daemon, client):
        with client.connect() as connection:
            upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
            seen = [connection.get("/", upgrade).status for _ in range(LIMIT + 1)]
        assert seen == [200] * LIMIT + [429]


def upgrade_and_echo(listener: socket.socket) -> None:
    with Connection(listener.accept()[0]) as peer:
        peer.socket.settimeout(10)
        while peer.stream.readline().strip():
            pass
        peer.socket.sendall(b"HTTP/1.1 101 Switching Protocols\r\n"
                            b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        while data := peer.stream.read1():
            peer.socket.sendall(data)
