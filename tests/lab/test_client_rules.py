"""Rules by JA4 and by headers, and the rankings of `top`, through a running daemon."""

import contextlib
import hashlib
import json
import ssl

import pytest
from admin_support import edge
from https_support import CURL_OPTION, HTTP1, HTTP2, SETTINGS, ask, context_for, listening, service
from quota_support import check_token

from lab import wait_until
from lab.addresses import ORIGIN_NAME
from lab.client import Connection, tls_context

UNINSPECTED = 8443


def hello_of(context):
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=ORIGIN_NAME).do_handshake()
    return outgoing.read()


def ja4_of(context, protocol):
    """Computed apart from Seawall's own code, for OpenSSL's ClientHello, which has no GREASE."""
    def vector(data):
        end = 2 + int.from_bytes(data[:2], "big")
        return data[2:end], data[end:]

    def codes(data):
        return [data[at:at + 2].hex() for at in range(0, len(data), 2)]

    def digest(text):
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    hello = hello_of(context)
    ciphers, rest = vector(hello[44 + hello[43]:])
    rest, extensions = vector(rest[1 + rest[0]:])[0], {}
    while rest:
        extensions[rest[:2].hex()], rest = vector(rest[2:])
    hashed = ",".join(sorted(set(extensions) - {"0000", "0010"}))
    return (f"t13d{len(ciphers) // 2:02}{len(extensions):02}{protocol[0]}{protocol[-1]}_"
            f"{digest(','.join(sorted(codes(ciphers))))}_"
            f"{digest(hashed + '_' + ','.join(codes(extensions['000d'][2:])))}")


JA4 = {protocol: ja4_of(context_for(protocol), protocol) for protocol in (HTTP1, HTTP2)}
# With so many protocols the ClientHello takes several segments.
LONG = tls_context("long", *(letter * 250 for letter in "abcdefghij"), HTTP1)
LONG_JA4 = ja4_of(LONG, "long")


@pytest.fixture(scope="module")
def nginx(lab):
    return lab.start_nginx("", listening(UNINSPECTED))


@pytest.fixture(scope="module")
def daemon(lab, nginx):
    config = f"""{SETTINGS}
        {service(nginx, "www", 443, http_port=80)}
        [[service]]
        name = "opaque"
        tls_ports = [{UNINSPECTED}]
        udp_ports = []
        http_ports = []

        [[rule]]
        name = "python"
        headers = {{ user-agent = "^python-requests/" }}
        [[rule]]
        name = "bad-tool"
        ja4 = ["{JA4[HTTP1]}", "{JA4[HTTP2]}"]
        services = ["www"]
        path_prefix = "/tool"
        [[rule]]
        name = "each-tool"
        services = ["www"]
        path = "/each"
        key = ["ja4"]
        limit = "1/d"
        [[rule]]
        name = "hello"
        ja4 = ["{JA4[HTTP2]}", "{LONG_JA4}"]
        services = ["opaque"]
        action = "reject"
        """
    with lab.start_daemon(config, workers=2) as daemon:
        yield daemon


def check(daemon, client, path="/", *options, query=""):
    return daemon.curl(f"/edge/check?{query}", "-H", f"X-Seawall-Token: {check_token(daemon)}",
                       "-H", f"X-Original-URI: {path}", "-H", f"X-Real-IP: {client.address}", *options).status


def explained(daemon, client):
    return wait_until(lambda: (reply := daemon.ctl_json("explain", client.address))["rule"] and reply,
                      "the refusal to show")


def test_a_header_is_matched_alike_on_every_protocol(daemon, client):
    for agent, status in (("python-requests/2.31", 429), ("Mozilla/5.0", 200)):
        assert client.curl("/", "-A", agent).status == status
        for option in CURL_OPTION.values():
            assert client.curl("/", "-A", agent, option, tls=True).status == status
        assert check(daemon, client, "/", "-A", agent) == (204 if status == 200 else status)
    assert "the rule python, which goes by user-agent" in explained(daemon, client)["summary"]


def test_a_fingerprint_is_matched_in_inspected_requests_and_in_a_proxys_check(daemon, client):
    for protocol in JA4:
        assert [ask(client, protocol, path).status for path in ("/tool", "/")] == [429, 200]
    assert client.curl("/tool").status == client.curl("/tool", tls=True).status == 200
    assert [check(daemon, client, "/tool", query=f"ja4={ja4}") for ja4 in (JA4[HTTP2], LONG_JA4, "", "x")] \
        == [429, 204, 204, 400]


def test_a_key_of_ja4_is_shared_by_addresses_and_by_proxies(lab, daemon):
    assert [ask(lab.new_client(), HTTP2, "/each").status for _ in range(2)] == [200, 429]
    assert check(daemon, lab.new_client(), "/each", query=f"ja4={JA4[HTTP2]}") == 429
    assert ask(lab.new_client(), HTTP1, "/each").status == 200


def test_without_a_certificate_the_client_hello_is_refused(daemon, client):
    for context in (context_for(HTTP2), LONG):
        with pytest.raises((ConnectionResetError, ssl.SSLEOFError)):
            client.connect_tls(context, UNINSPECTED)
    assert explained(daemon, client)["rule"] == "hello"
    with Connection(client.connect_tls(context_for(HTTP1), UNINSPECTED)) as connection:
        assert connection.get().status == 200
    warnings = daemon.ctl_json("status")["warnings"]
    assert any(text.startswith("the rule python cannot reach HTTPS on opaque") for text in warnings)


def ranking(daemon, by, value, *options):
    """The row that has the value."""
    def find():
        rows = daemon.ctl_json(*options, "top", "--by", by, "--top", 100)["ranking"]
        return next((row for row in rows if row["value"] == value), None)
    return wait_until(find, f"{value} among the top")


def test_top_ranks_what_proxies_ask_about_and_keeps_it_text(daemon, client):
    ja4 = "t13d1516h2_8daaf6152771_02713d6af862"
    (header := daemon.directory / "agent").write_bytes(b"User-Agent: <b>\xff\xc2\x9b2J")
    check(daemon, client, "/%1b[2J?secret", "-H", f"@{header}", query=f"service=opaque&ja4={ja4}")
    assert ranking(daemon, "ja4", ja4)["service"] == "opaque"
    for by, start in (("path", "/\\"), ("user-agent", "<b>\\")):
        rows = json.loads(edge(daemon, "GET", f"stats?by={by}&service=opaque").text)["ranking"]
        assert rows[0]["value"].startswith(start) and "secret" not in rows[0]["value"]
        shown = daemon.ctl("top", "--by", by).stdout
        assert rows[0]["value"] in shown and shown.isascii() and "\x1b" not in shown

    secret = daemon.ctl("token", "add", "own", "--service", "www").stdout.strip()
    assert ja4 not in edge(daemon, "GET", "stats?by=ja4", bearer=secret).text
    for query in ("by=cookie", "by=path&since=1h"):
        assert edge(daemon, "GET", f"stats?{query}").status == 400


def test_top_ranks_what_is_on_the_wire(daemon, client):
    context = tls_context("ranked", HTTP1)
    client.connect_tls(context, UNINSPECTED).close()
    client.get("/clear")
    ask(client, HTTP2, "/", {"user-agent": "python-requests/ranked"})
    assert ranking(daemon, "ja4", ja4_of(context, "ranked"))["service"] == "opaque"
    assert ranking(daemon, "path", "/clear")["refused"] == 0
    assert ranking(daemon, "user-agent", "python-requests/ranked")["refused"] > 0
