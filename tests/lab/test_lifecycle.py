"""Starting, stopping and only observing."""

import signal

import pytest
from scenarios import daily, gets_no_answer, paths_seen

from lab import Load, wait_until


def test_counting_resumes_on_a_connection_from_before_the_start(lab, nginx, start_daemon, version):
    client = lab.new_client(version)
    with lab.bridged():
        connection = client.connect()
        assert connection.get().status == 200
    start_daemon(daily("requests", client=5))

    with connection:
        passed = next(count for count in range(20) if connection.get().status == 429)
    assert 5 <= passed <= 7  # Until the origin has answered, nothing proves the connection.


@pytest.mark.parametrize("mode", ["fail-open", "fail-closed"])
def test_neither_a_start_nor_a_restart_breaks_a_download(lab, nginx, start_daemon, version, mode):
    content = bytes(range(256)) * 120_000
    (nginx.root / "large").write_bytes(content)
    client = lab.new_client(version)
    with lab.bridged():
        downloads = [client.connect(timeout=30, tls=tls) for tls in (False, True)]
        for download in downloads:
            download.socket.sendall(b"GET /large HTTP/1.0\r\n\r\n")
            assert download.stream.readline().startswith(b"HTTP/1.1 200")

    daemon = start_daemon(f'mode = "{mode}"')
    beginnings = [download.stream.read(10_000_000) for download in downloads]  # More than a socket holds.
    daemon.stop()
    daemon.start()
    for download, beginning in zip(downloads, beginnings):
        with download:
            intact = (beginning + download.stream.read()).endswith(content)
        assert intact


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_signal_stops_the_daemon_cleanly_under_load(nginx, start_daemon, client, how):
    daemon = start_daemon(workers=2)
    wrk = client.start_wrk(5)
    wait_until(lambda: nginx.requests(client.address), "the load to arrive")
    assert daemon.stop(how) == 0, daemon.log()
    wrk.stop()
    assert not daemon.socket.exists()


def test_enforce_false_reports_but_forwards_everything(lab, nginx, start_daemon, client):
    daemon = start_daemon("""
        enforce = false
        lists = { block = ["203.0.113.0/24"] }
        limits = { requests = { client = "5/s" } }
        escalation = { reset_after = 1, block_after = 2 }""")
    with Load(client, 50, 3) as flood:
        flood.wait()

    assert flood.outcomes() == {200: 150}
    assert len(paths_seen(nginx, client, 150)) == 150
    assert not gets_no_answer(lab.client_at("203.0.113.7"))
    for reason in ("client_requests", "client_banned", "blocklisted"):
        assert daemon.metric("seawall_packets_total", reason=reason) > 0, reason
