"""The shipped nginx and HAProxy files while Seawall is away, and with its listener on TLS."""

import pytest
from admin_support import make_certificate
from quota_support import PROXIES, RULES, haproxy_asking, nginx_asking

from lab import Daemon
from lab.daemon import HTTP_PORT

VERSIONS = ("--http1.1", "--http2")


@pytest.fixture
def daemon(lab):
    with lab.start_daemon(RULES) as daemon:
        yield daemon


def commented(file, *starts):
    """The lines of a shipped file's comments that begin so."""
    lines = (PROXIES / file).read_text().splitlines(keepends=True)
    return "".join(line[1:] for line in lines if line.startswith(starts))


def test_nginx_serves_everything_during_a_restart(lab, daemon, client, tmp_path):
    upload = tmp_path / "upload"
    upload.write_bytes(b"0123456789" * 300_000)
    application = "location /form { proxy_method PUT; proxy_pass http://127.0.0.1:80/uploads/posted; }"
    with nginx_asking(lab, daemon, application) as nginx:
        assert client.curl("/guarded", tls=True).status == 403
        daemon.stop()
        for version in VERSIONS:
            assert client.curl("/guarded", version, tls=True).status == 200
            assert client.curl("/form", version, "--data-binary", f"@{upload}", tls=True).status == 201
            assert (nginx.uploads / "posted").read_bytes() == upload.read_bytes()
            (nginx.uploads / "posted").unlink()
        assert client.curl("/denied", tls=True).status == 403
        daemon.start()
        assert client.curl("/guarded", tls=True).status == 403
        assert "uninitialized" not in nginx.process.output()


def test_haproxy_serves_everything_during_a_restart_without_delay(lab, daemon, client):
    with haproxy_asking(lab, daemon):
        assert client.curl("/guarded", tls=True).status == 403
        daemon.stop()
        for version in VERSIONS:
            # By default HAProxy would try again for three seconds.
            assert "origin" in client.curl("/guarded", version, "--data", "a=1", tls=True, timeout=2.9).text
        daemon.start()
        assert client.curl("/guarded", tls=True).status == 403


def test_both_pass_on_a_fingerprint_and_the_clients_headers(lab, client):
    def statuses():
        return [client.curl("/", "-A", agent, tls=True).status for agent in ("tool", "browser")]

    ja4 = "t13d1516h2_8daaf6152771_02713d6af862"
    rule = f'[[rule]]\nname = "tool"\nja4 = ["{ja4}"]\nheaders.user-agent = "^tool"'
    with lab.start_daemon(rule) as daemon:
        with nginx_asking(lab, daemon, f"set $seawall_ja4 {ja4};"):
            assert statuses() == [429, 200]
        with haproxy_asking(lab, daemon, before_asking=f"http-request set-var(txn.seawall_ja4) str({ja4})"):
            assert statuses() == [429, 200]


def test_a_site_that_is_set_to_fail_closed_keeps_refusing(lab, daemon, client):
    daemon.stop()
    with nginx_asking(lab, daemon, "set $seawall_mode fail-closed;"):
        assert [client.curl("/", *body, tls=True).status for body in ([], ["--data", "a=1"])] == [503, 503]
    with haproxy_asking(lab, daemon, {"SEAWALL_MODE": "fail-closed"}):
        assert client.curl("/", tls=True).status == 503


def test_nginx_passes_on_long_heads_and_names_its_service(lab, daemon, client):
    daemon.configure(RULES + '[[service]]\n[[service]]\nname = "api"\naddresses = ["198.18.0.3"]')
    daemon.ctl("reload")
    headers = [word for number in range(4) for word in ("--header", f"X-{number}: " + "x" * 7000)]
    with nginx_asking(lab, daemon, "set $seawall_service api;"):
        assert client.curl("/", *headers, "--http1.1", tls=True).status == 200
        daemon.ctl("block", client.address, "--service", "api")
        assert client.curl("/", tls=True).status == 429


def test_both_work_with_the_listener_on_tls(lab, client, tmp_path):
    pem, key = make_certificate(lab.appliance, tmp_path, "edge1.example")
    admin = f'[admin]\nhttp = "0.0.0.0:{HTTP_PORT}"\nhttp_certificate = "{pem}"\nhttp_key = "{key}"'

    def statuses():
        return [client.curl(path, version, tls=True).status
                for path in ("/", "/guarded") for version in VERSIONS]

    with Daemon(lab.appliance, lab.new_directory("daemon"), RULES + admin) as daemon:
        daemon.start(wait=False)
        daemon.process.wait_until_ready(lambda: "event=ready" in daemon.log(), "seawalld")
        for proxy in (nginx_asking(lab, daemon), haproxy_asking(lab, daemon)):
            with proxy:
                assert statuses() == [200, 200, 403, 403]

        # From another machine, with the lines that the files' comments give.
        lab.appliance.link(lab.origin, "management", "192.0.2")
        upstream = tmp_path / "upstream.conf"
        upstream.write_text((PROXIES / "nginx-upstream.conf").read_text().replace("127.0.0.1", "192.0.2.1"))
        connection = commented("nginx-server.conf", "#   proxy_ssl", "#   set $seawall_scheme")
        connection = connection.replace("/etc/nginx/seawall-ca.pem", str(pem))
        with nginx_asking(lab, daemon, connection=connection, upstream=upstream):
            assert statuses() == [200, 200, 403, 403]
        section = commented("haproxy.cfg", "#   ").replace("/etc/haproxy/seawall-ca.pem", str(pem))
        with haproxy_asking(lab, daemon, {"SEAWALL_CHECK_URL": "http://127.0.0.1:9469/edge/check"},
                            section.replace("127.0.0.1:9470", "127.0.0.1:9469")):
            assert statuses() == [200, 200, 403, 403]
        with nginx_asking(lab, daemon, upstream=upstream):
            assert statuses() == [403] * 4, "a proxy that forgets TLS must not take Seawall for stopped"
