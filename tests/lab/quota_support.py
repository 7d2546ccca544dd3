"""What the tests of rules and quotas share."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from lab import ROOT
from lab.daemon import HTTP_PORT
from lab.nginx import Nginx
from lab.relay import relay
from lab.system import run

PROXIES = ROOT / "deploy/proxies"

RULES = """
[challenge]
difficulty = 8

[[rule]]
name = "api"
path_prefix = "/api/"
key = ["header:X-Api-Key"]
limit = "100/m"

[[rule]]
name = "slow"
path_prefix = "/slow"
limit = "1/d"
action = "delay"
delay = "700ms"

[[rule]]
name = "paced"
path_prefix = "/paced"
key = ["query:user"]
limit = "5/s"
action = "throttle"

[[rule]]
name = "prices"
path_prefix = "/prices"
key = ["cookie:session", "client"]
limit = "1/d"
action = "respond"
response = { status = 200, content_type = "application/json", body = '{"stale": true}' }

[[rule]]
name = "trial"
path_prefix = "/trial"
limit = "1/d"
observe = true

[[rule]]
name = "guarded"
path_prefix = "/guarded"
action = "challenge"
"""


def check_token(daemon):
    return (daemon.state_dir / "check.token").read_text().strip()


def within_one_minute(seconds):
    """Returns when at least so much of the current minute is left."""
    if (left := 60 - time.time() % 60) < seconds:
        time.sleep(left)


def statuses(clients, requests, path, headers, tls):
    """Each client sends so many requests, all clients at once. A refusal may close the connection."""
    def send(client):
        seen: list[int] = []
        while len(seen) < requests:
            with client.connect(tls=tls) as connection:
                while len(seen) < requests:
                    seen.append(connection.get(path, headers).status)
                    if seen[-1] != 200:
                        break
        return seen

    with ThreadPoolExecutor(len(clients)) as pool:
        return [status for seen in pool.map(send, clients) for status in seen]


@contextlib.contextmanager
def nginx_asking(lab, daemon, settings="", connection="", upstream=PROXIES / "nginx-upstream.conf"):
    """The origin, with the shipped files. `settings` join the server block, `connection` the token."""
    token = f"proxy_set_header X-Seawall-Token {check_token(daemon)};"
    directory = lab.new_directory("nginx")
    (directory / "seawall-token.conf").write_text(token + connection)
    with relay(lab.origin, lab.appliance, HTTP_PORT):
        nginx = Nginx(lab.origin, directory, f"include {upstream};",
                      f"include {PROXIES}/nginx-server.conf; {settings}"
                      "location /api/index/ { try_files $uri /api/index.html; }"
                      "location /denied { deny all; }")
        try:
            yield nginx
        finally:
            nginx.process.stop()


@contextlib.contextmanager
def haproxy_asking(lab, daemon, env=None, sections="", before_asking=""):
    """The same with HAProxy on port 443. It is its own application."""
    directory = lab.new_directory("haproxy")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=origin.test", "-keyout", directory / "site.pem.key", "-out", directory / "site.pem")
    config = (PROXIES / "haproxy.cfg").read_text().replace("/var/lib/seawall", str(daemon.state_dir))
    config = config.replace("/etc/haproxy/seawall.lua", str(PROXIES / "seawall.lua"))
    config = config.replace("http-request lua.seawall", f"{before_asking}\n  http-request lua.seawall")
    (directory / "haproxy.cfg").write_text(config.replace("/etc/haproxy", str(directory)) + """
frontend itself
  bind 127.0.0.1:8080
  http-request return status 200 content-type text/plain string "Hello from the origin."
""" + sections)
    with relay(lab.origin, lab.appliance, HTTP_PORT):
        haproxy = lab.origin.spawn("haproxy", "-db", "-n", 400, "-f", directory / "haproxy.cfg", env=env)
        haproxy.wait_until_ready(lambda: lab.origin.listens_on(443), "HAProxy to listen")
        try:
            yield
        finally:
            haproxy.stop()
