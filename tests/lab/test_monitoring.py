"""Metrics, the files in deploy/monitoring, and what each view says of the node."""

import contextlib
import json
import re
import shutil
import socket
import urllib.parse

import pytest
import yaml

from admin_support import QUICK_BAN, datagrams, earn_ban, make_certificate, token
from console_support import Console
from faults import PATIENT, frozen_thread
from lab import ORIGIN_V4, ROOT, wait_until
from lab.browser import chromium
from lab.client import curl
from lab.daemon import HTTP_PORT

MONITORING = ROOT / "deploy/monitoring"
VARIABLES = {"$instance": ".*", "$service": ".*", "$__rate_interval": "1m"}


@contextlib.contextmanager
def scraping(lab, daemon, tmp_path):
    """Runs the shipped config, scraping faster. Gives a function that runs a query."""
    shutil.copy(MONITORING / "alerts.yml", tmp_path)
    shutil.copy(daemon.state_dir / "readonly.token", tmp_path / "seawall.token")
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["scrape_configs"][0]["scrape_interval"] = "500ms"
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    process = lab.appliance.spawn("prometheus", f"--config.file={tmp_path}/prometheus.yml",
                                  f"--storage.tsdb.path={tmp_path}", "--web.listen-address=127.0.0.1:9090")

    def query(expression):
        url = "http://127.0.0.1:9090/api/v1/query?query=" + urllib.parse.quote(expression)
        response = curl(lab.appliance, url, directory=tmp_path)
        assert response.status != 400, response.text
        return json.loads(response.text)["data"]["result"] if response.status == 200 else []

    try:
        yield query
    finally:
        process.stop()


@pytest.fixture
def prometheus(lab, daemon, tmp_path):
    with scraping(lab, daemon, tmp_path) as query:
        yield query


@pytest.fixture
def browser(lab, tmp_path):
    with chromium(lab.appliance, tmp_path) as chrome:
        yield chrome


def test_the_alert_rules_pass_their_cases(lab):
    lab.appliance.run("promtool", "check", "config", "--syntax-only", MONITORING / "prometheus.yml")
    assert "SUCCESS" in lab.appliance.run("promtool", "test", "rules", MONITORING / "alerts_test.yml").stdout


def test_every_view_says_what_really_becomes_of_the_traffic(start_daemon, lab, browser):
    def views():
        return [daemon.ctl(command).stdout for command in ("status", "top", "report")]

    console = Console(browser)
    blocked = lab.new_client()
    lists = f'lists = {{ block = ["{blocked.address}"] }}\n'
    daemon = start_daemon("enforce = false\n" + lists)
    with blocked.host.bind(blocked.address, kind=socket.SOCK_DGRAM) as sender:
        for _ in range(7):
            sender.sendto(b"x", (ORIGIN_V4, 443))
    wait_until(lambda: daemon.ctl_json("status")["dropped"] == 7, "the datagrams")
    console.sign_in(token(daemon, "readonly"))
    console.wait_for("Observing: everything passes")
    for view in [*views(), console.text()]:
        assert "dropped" not in view.lower() and "would" in view.lower()

    daemon.configure(lists)
    daemon.ctl("reload")
    status, _, report = views()
    assert all("(7 would have been refused), 0 dropped" in view for view in (status, report))
    console.wait_for("enforcing")

    daemon.ctl("bypass", "on")
    console.wait_for("The wire is bypassed")
    for view in views()[:2]:
        assert "BYPASSED" in view and "enforcing" not in view and "calm" not in view
    assert daemon.metric("seawall_enforcing") == 0
    daemon.ctl("bypass", "off")

    assert "link is down" not in console.text()
    lab.appliance.ip("link set a0 down", "link set a1 down")
    try:
        console.wait_for("The outside link is down", "The inside link is down")
        assert "state    LINK DOWN (outside), LINK DOWN (inside), enforcing" in views()[0]
    finally:
        lab.appliance.ip("link set a0 up", "link set a1 up")
    daemon.stop()
    console.wait_for("does not answer")
    assert "enforcing" not in console.text()


def test_off_loopback_only_a_token_shows_how_an_attack_is_doing(start_daemon, lab, browser, tmp_path):
    pem, key = make_certificate(lab.appliance, tmp_path, "server")
    listener = f'[admin]\nhttp = "0.0.0.0:{HTTP_PORT}"\n'
    daemon = start_daemon(listener)
    assert [daemon.curl(path).status for path in ("/metrics", "/", "/healthz")] == [401, 401, 200]
    assert daemon.curl("/metrics", "--oauth2-bearer", "wrong").status == 401
    with scraping(lab, daemon, tmp_path) as query:
        assert wait_until(lambda: query("seawall_enforcing"), "a scrape", timeout=60)

    daemon.stop()
    daemon.configure(listener + f'http_certificate = "{pem}"\nhttp_key = "{key}"')
    daemon.start(wait=False)
    daemon.process.wait_until_ready(lambda: "event=ready" in daemon.log(), "seawalld")
    browser.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
    console = Console(browser)
    console.sign_in(token(daemon, "readonly"), f"https://127.0.0.1:{HTTP_PORT}/")
    console.wait_for("enforcing")


class TestMonitoring:
    CONFIG = PATIENT + QUICK_BAN
    WORKERS = 2

    def test_metrics_count_by_service_and_reason_and_name_no_client(self, daemon, client):
        earn_ban(daemon, client)
        assert daemon.metric("seawall_packets_total", service="www", reason="client_requests") > 0
        assert daemon.metric("seawall_bans_total") == 1
        text = daemon.curl("/metrics").text
        daemon.host.run("promtool", "check", "metrics", stdin=text)
        assert client.address not in text and 'seawall_bans_total{worker="1"}' in text

    def test_every_metric_is_documented_and_every_alert_reads_a_real_one(self, daemon):
        served = set(re.findall(r"^# TYPE (\w+)", daemon.curl("/metrics").text, re.MULTILINE))
        assert set(re.findall(r"seawall_\w+", (MONITORING / "alerts.yml").read_text())) <= served
        manual = (ROOT / "docs/metrics.md").read_text()
        assert [name for name in served if f"`{name.removeprefix('seawall_')}`" not in manual] == []

    def test_every_dashboard_query_gets_data_from_prometheus(self, daemon, lab, prometheus):
        flooder = lab.new_client()
        daemon.ctl("block", flooder.address)
        with datagrams(flooder):
            wait_until(lambda: prometheus('rate(seawall_packets_total{reason="blocklisted"}[1m]) > 0'),
                       "two scrapes", timeout=60)
        dashboard = json.loads((MONITORING / "dashboard.json").read_text())
        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            assert prometheus(re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], target["expr"])), target
        for variable in dashboard["templating"]["list"][1:]:
            [(metric, label)] = re.findall(r"label_values\((\w+), (\w+)\)", variable["query"])
            assert label in prometheus(metric)[0]["metric"]

    def test_healthz_names_an_lcore_that_is_stuck(self, daemon):
        with frozen_thread(daemon.data_plane_pid(), "rte-worker-2"):
            wait_until(lambda: not daemon.healthy(), "the health check to fail")
            assert daemon.curl("/healthz").text == "worker1 is making no progress\n"
            assert daemon.metric("seawall_lcore_healthy", lcore="worker1") == 0
            assert daemon.ctl("status", check=False).returncode == 1
        wait_until(daemon.healthy, "the worker to go on")
