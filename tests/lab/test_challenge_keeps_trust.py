"""A request that Chromium or Firefox repeats after the challenge gets no more trust than it had."""

import itertools
import json

import pytest

from browser_support import click, go_back, post_form, show, start_browser, wait_for, wait_for_text
from challenge_support import with_certificate
from lab import wait_until

EXEMPT = "198.19.251.1"
UPLOAD = 5_000_000
NUMBERS = itertools.count()

HTTP = """
types { text/html html; }
keepalive_timeout 0;
log_format seen escape=json '{"host": "$host", "method": "$request_method", "uri": "$request_uri",'
    '"site": "$http_sec_fetch_site", "cookies": "$cookie_lax$cookie_strict", "origin": "$http_origin",'
    '"referer": "$http_referer", "size": $request_length}';
"""
SERVER = """
location /from {
  add_header Set-Cookie "lax=L; SameSite=Lax; Domain=$arg_site";
  add_header Set-Cookie "strict=S; SameSite=Strict; Domain=$arg_site";
  try_files /index.html =404;
}
location /away { return 302 $args; }
location /to { access_log seen.log seen; proxy_pass http://127.0.0.1/arrived; }
location /arrived { default_type text/plain; return 200 "It has arrived."; }
"""


@pytest.fixture(scope="module")
def nginx(lab):
    nginx = lab.start_nginx(HTTP, SERVER)
    (nginx.root / "index.html").write_text('<!DOCTYPE html><link rel="icon" href="data:,"><body>')
    return nginx


@pytest.fixture(scope="module")
def daemon(lab, nginx):
    settings = (f'[challenge]\ndifficulty = 8\nexempt_addresses = ["{EXEMPT}"]\n'
                'exempt = [{ path_prefix = "/away" }]\n')
    with lab.start_daemon(settings + with_certificate(nginx, 'mode = "fail-closed"')) as daemon:
        yield daemon


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, lab, daemon):
    with start_browser(request.param, lab) as browser:
        yield browser


class Visit:
    """A site with a name of its own, whose Lax and Strict cookies the browser holds."""

    def __init__(self, lab, nginx, daemon, browser):
        self.lab, self.daemon, self.browser = lab, daemon, browser
        self.log = nginx.root.parent / "seen.log"
        self.site = f"site{next(NUMBERS)}.test"

    def begin(self, scheme, host):
        """Opens a page on `host` and takes an unverified address. Returns the URL to go to from there."""
        self.lab.client_at(EXEMPT).become_default()
        # The origin keeps no connection open, but the inspector keeps one that it has only challenged.
        self.lab.client.run("ss", "--kill", "--tcp", "dport = :443")
        self.start = f"{scheme}://{host.format(site=self.site)}/from?site={self.site}"
        if "{site}" not in host:
            self.browser.get(f"{scheme}://{self.site}/from?site={self.site}")
        self.browser.get(self.start)
        self.lab.new_client().become_default()
        self._solved = self.daemon.metric("seawall_challenges_solved_total")
        return f"{scheme}://{self.site}/to?a=1&b=x%26y#part"

    def requests(self):
        rows = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [row for row in rows if row["host"] == self.site]

    def has_answered(self):
        return self.daemon.metric("seawall_challenges_solved_total") > self._solved

    def arrival(self):
        """The one request that the origin got."""
        [request] = wait_until(self.requests, "the request to reach the origin", timeout=30)
        assert self.has_answered()
        assert request["uri"] == "/to?a=1&b=x%26y"
        return request


@pytest.fixture
def visit(lab, nginx, daemon, browser):
    return Visit(lab, nginx, daemon, browser)


def wait_to_land_on(browser, url):
    wait_for(browser, f"location.href == {url!r} && document.body.innerText == 'It has arrived.'")


@pytest.mark.parametrize("scheme, host, site, cookies, referer", [
    ("https", "other.test", "cross-site", "L", "https://other.test/"),
    ("http", "other.test", "", "L", "http://other.test/"),
    ("https", "sub.{site}", "same-site", "LS", "https://sub.{site}/"),
    ("https", "{site}", "same-origin", "LS", "https://{site}/from?site={site}")])
def test_a_link_lands_with_its_own_cookies_and_referer(browser, visit, scheme, host, site, cookies, referer):
    url = visit.begin(scheme, host)
    show(browser, f'<a href="{url}">')
    click(browser, "a")
    request = visit.arrival()
    assert (request["site"], request["cookies"]) == (site, cookies)
    assert request["referer"] == referer.format(site=visit.site)
    wait_to_land_on(browser, url)
    go_back(browser)
    wait_for(browser, f"location.href == {visit.start!r}")


@pytest.mark.parametrize("host, link", [
    ("other.test", '<a href="{url}" rel="noreferrer">'),
    ("{site}", '<a href="http://other.test/away?{url}">')], ids=["no referer", "redirected"])
def test_a_link_that_hides_the_other_site_stays_cross_site(browser, visit, host, link):
    url = visit.begin("https", host)
    show(browser, link.format(url=url))
    click(browser, "a")
    request = visit.arrival()
    assert (request["site"], request["cookies"], request["referer"]) == ("cross-site", "L", "")
    wait_to_land_on(browser, url)


@pytest.mark.parametrize("scheme, site", [("http", ""), ("https", "none")])
def test_a_typed_url_keeps_its_strict_cookies(browser, visit, scheme, site):
    url = visit.begin(scheme, "{site}")
    browser.get(url)
    request = visit.arrival()
    assert (request["site"], request["cookies"], request["referer"]) == (site, "LS", "")
    wait_to_land_on(browser, url)


def test_frames_in_another_site_load_and_stay_cross_site(browser, visit):
    url = visit.begin("https", "other.test")
    show(browser, "".join(f'<iframe src="{url.replace("a=1", f"a={n}")}"></iframe>' for n in range(4)))
    wait_until(lambda: len({request["uri"] for request in visit.requests()}) == 4, "all frames", timeout=30)
    assert {(request["site"], request["cookies"]) for request in visit.requests()} == {("cross-site", "")}
    assert browser.execute_script("return location.href") == visit.start


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_frame_without_cookies_offers_a_tab_that_stays_cross_site(browser, visit):
    url = visit.begin("http", "other.test")
    opener = browser.current_window_handle
    show(browser, f'<iframe src="{url}" width=600 height=600></iframe>')
    browser.switch_to.frame(0)
    wait_for(browser, "document.body.innerText.includes('in a new tab')")
    browser.find_element("css selector", "a[target=_blank]").click()
    assert "S" not in visit.arrival()["cookies"]
    browser.switch_to.window(next(handle for handle in browser.window_handles if handle != opener))
    wait_to_land_on(browser, url)
    browser.close()
    browser.switch_to.window(opener)


@pytest.mark.parametrize("scheme, host, attributes", [
    ("https", "other.test", ""), ("http", "other.test", "rel=noreferrer"), ("http", "sub.{site}", "")])
def test_another_sites_form_is_not_sent_again_and_works_from_there(browser, visit, scheme, host, attributes):
    url = visit.begin(scheme, host)
    post_form(browser, url, attributes)
    wait_for_text(browser, "The check is done, but your form has not been sent")
    assert browser.execute_script("return document.querySelector('button').hidden")
    assert visit.requests() == []

    go_back(browser)
    wait_for(browser, f"location.href == {visit.start!r} && document.readyState == 'complete'")
    post_form(browser, url, attributes)
    request = visit.arrival()
    assert (request["method"], request["site"]) == ("POST", "cross-site" if scheme == "https" else "")
    assert request["origin"] != f"{scheme}://{visit.site}"
    assert ("S" in request["cookies"]) == ("{site}" in host)


def send_it_now(browser, visit):
    wait_for_text(browser, "Send it now")
    assert visit.requests() == [] and visit.has_answered()
    click(browser, "button")
    wait_for_text(browser, "It has arrived.")
    return visit.arrival()


def test_the_sites_own_form_is_sent_again_when_asked(browser, visit):
    post_form(browser, visit.begin("http", "{site}"))
    request = send_it_now(browser, visit)
    assert (request["method"], request["cookies"]) == ("POST", "LS")
    assert request["origin"] == f"http://{visit.site}"
    assert request["referer"] in (visit.start, f"http://{visit.site}/")


def test_a_large_form_on_a_slow_uplink_is_not_uploaded_to_carry_the_answer(lab, browser, visit):
    def bytes_sent():
        return json.loads(lab.client.run("tc", *"-j -s qdisc show dev c0 root".split()).stdout)[0]["bytes"]

    url = visit.begin("https", "{site}")
    show(browser, f'<form method=post action="{url}"><input type=hidden name=a><button></form>')
    browser.execute_script(f"document.forms[0].a.value = 'x'.repeat({UPLOAD})")
    lab.client.run("tc", *"qdisc add dev c0 root tbf rate 30mbit burst 16k latency 100ms".split())
    try:
        click(browser, "button")
        wait_for_text(browser, "Send it now")
        before = bytes_sent()
        assert send_it_now(browser, visit)["size"] > UPLOAD
        assert bytes_sent() - before < 1.5 * UPLOAD, "it was uploaded more than once after the check"
    finally:
        lab.client.run("tc", *"qdisc delete dev c0 root".split())
