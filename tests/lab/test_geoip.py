"""Lists and rules that go by a client's network and country."""

import ipaddress
import random

import pytest

from admin_support import is_dropped, is_served, listed
from lab import BUILD
from lab.mmdb import owned_by, write_database

CONFIG = """
geoip = ["{0}/asn.mmdb", "{0}/country.mmdb"]
lists = {{ block = ["asn:64500", "country:xa"], allow = ["asn:AS64502"] }}
[[rule]]
name = "hosters"
asn = [64501, "AS64503"]
country = "XB"
path_prefix = "/login"
"""


def random_networks():
    """Neighbours, some of which join into one prefix."""
    dice = random.Random(1)
    return {prefix: dice.choice((64500, 64500, 64510)) for number in range(64)
            for prefix in (f"192.0.2.{4 * number}/30", f"2001:db8:f{number:03x}::/48")}


@pytest.fixture(scope="module")
def clients(lab):
    return {name: lab.new_client(6 if name == "hoster" else 4)
            for name in ("by_asn", "by_country", "allowed", "hoster", "hoster_elsewhere", "unknown")}


@pytest.fixture(scope="module")
def daemon(lab, nginx, clients):
    asns = {"by_asn": 64500, "allowed": 64502, "hoster": 64501, "hoster_elsewhere": 64503}
    countries = {"by_country": "XA", "allowed": "XA", "hoster": "XB", "hoster_elsewhere": "XC"}
    networks = random_networks() | {clients[name].address: asn for name, asn in asns.items()}
    write_database(lab.directory / "asn.mmdb",
                   {prefix: {"autonomous_system_number": asn, "autonomous_system_organization": "Example Net"}
                    for prefix, asn in networks.items()})
    write_database(lab.directory / "country.mmdb",
                   {clients[name].address: {"country": {"iso_code": code}}
                    for name, code in countries.items()})
    with lab.start_daemon(CONFIG.format(lab.directory)) as daemon:
        yield daemon


def test_lists_match_and_explain_says_why(daemon, clients):
    assert is_dropped(clients["by_asn"]) and is_dropped(clients["by_country"])
    assert is_served(clients["allowed"]) and is_served(clients["unknown"])
    assert "lists.block (country:XA)" in daemon.ctl("explain", clients["by_country"].address).stdout
    assert "network: AS64502 Example Net, XA" in daemon.ctl("explain", clients["allowed"].address).stdout
    assert "AS64500 Example Net" in daemon.ctl("report").stdout


def test_a_network_is_listed_with_exactly_its_prefixes(daemon, clients):
    wanted = [ipaddress.ip_network(prefix) for prefix, asn in random_networks().items() if asn == 64500]
    wanted.append(ipaddress.ip_network(clients["by_asn"].address))
    joined = {str(network) for version in (4, 6)
              for network in ipaddress.collapse_addresses(one for one in wanted if one.version == version)}
    assert {prefix for prefix, entry in listed(daemon, "block").items() if "asn" in entry["source"]} == joined


def test_a_rule_needs_both_its_conditions(daemon, clients):
    names = ("hoster", "hoster_elsewhere", "unknown")
    assert [name for name in names if clients[name].get("/login").status == 429] == ["hoster"]
    assert is_served(clients["hoster"])


def test_a_download_over_the_file_harms_nothing_and_is_refused_if_broken(lab, daemon, clients):
    (lab.directory / "asn.mmdb").write_text("<html>")
    assert "asn.mmdb cannot be read as a MaxMind database" in daemon.ctl("reload", check=False).stderr
    assert daemon.ctl_json("explain", clients["by_asn"].address)["network"]["asn"] == 64500


@pytest.mark.parametrize("text, message", [
    ('lists.block = ["asn:64500"]', "asn:64500 needs a database: set geoip"),
    ('geoip = "a.mmdb"\nlists.block = ["country:Holland"]', "is not a country's code"),
    ('geoip = "a.mmdb"\nlists.block = ["country:XZ"]', "country:XZ matches nothing"),
    ('geoip = "a.mmdb"\nlists.trusted_proxies = ["asn:64500"]', "cannot be a trusted proxy"),
    ('geoip = "a.mmdb"\nrule = [{ name = "a", asn = [] }]', "must not be empty")])
def test_check_names_a_mistake(lab, tmp_path, text, message):
    write_database(tmp_path / "a.mmdb", {"192.0.2.0/24": owned_by(64500, "Example Net", "XA")})
    (tmp_path / "a.toml").write_text(text)
    result = lab.appliance.run(BUILD / "seawalld", "check", "-c", tmp_path / "a.toml", check=False)
    assert message in result.stdout + result.stderr
