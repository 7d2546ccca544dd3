"""A router upstream of the appliance, which learns routes from a GoBGP beside Seawall.

    internet ── up0 ── client host (BIRD) ── appliance (GoBGP) ── origin
                               └────── bgp0 ──────┘
"""

import itertools
import shutil

from .addresses import version_of
from .client import Client
from .network import Lab
from .system import Argument, Process, wait_until

PEERING = "198.18.254"
ROUTER = f"{PEERING}.1"
GOBGP_API = "127.0.0.1:50051"

GOBGP_CONFIG = f"""
[global.config]
as = 64512
router-id = "{PEERING}.2"

[[neighbors]]
config = {{ neighbor-address = "{ROUTER}", peer-as = 64512 }}
transport.config.passive-mode = true
afi-safis = [
  {{ config.afi-safi-name = "ipv4-unicast" }},
  {{ config.afi-safi-name = "ipv6-unicast" }},
  {{ config.afi-safi-name = "ipv4-flowspec" }},
  {{ config.afi-safi-name = "ipv6-flowspec" }},
]
"""

BIRD_CONFIG = f"""
router id {ROUTER};
flow4 table flows4;
flow6 table flows6;
protocol device {{}}
protocol static {{ ipv4; route 192.0.2.1/32 blackhole; }}
protocol static {{ ipv6; route 100::1/128 blackhole; }}
protocol kernel {{ ipv4 {{ export where source = RTS_BGP; }}; }}
protocol kernel {{ ipv6 {{ export where source = RTS_BGP; }}; }}
protocol bgp seawall {{
  local {ROUTER} as 64512;
  neighbor {PEERING}.2 as 64512;
  connect delay time 1;
  connect retry time 1;
  error wait time 1, 1;
  ipv4 {{ import all; export none; }};
  ipv6 {{ import all; export none; }};
  flow4 {{ table flows4; import all; export none; }};
  flow6 {{ table flows6; import all; export none; }};
}}
"""

# Loose reverse-path filtering, which Linux has a switch for only in IPv4.
IPV6_SOURCE_CHECK = """
table ip6 urpf {
  chain incoming {
    type filter hook prerouting priority 0
    iifname up0 ip6 saddr 2001:db8:a000::/36 fib saddr oif missing drop
  }
}
"""


def why_no_bgp() -> str | None:
    missing = [program for program in ("bird", "gobgpd") if not shutil.which(program)]
    return f"this needs {', '.join(missing)}: run tools/build --dev" if missing else None


class Upstream:
    gobgpd: Process

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._directory = lab.new_directory("bgp")
        self._subnets = itertools.count(1)
        self._internet = lab.add_host("internet", "up0")
        self._link_hosts()
        (self._directory / "gobgpd.toml").write_text(GOBGP_CONFIG)
        (self._directory / "bird.conf").write_text(BIRD_CONFIG)
        self.start_gobgp()
        bird = lab.client.spawn("bird", "-f", "-c", self._directory / "bird.conf",
                                "-s", self._directory / "bird.sock")
        bird.wait_until_ready(self.is_peering, "BIRD to peer with GoBGP")

    def start_gobgp(self) -> None:
        self.gobgpd = self._lab.appliance.spawn("gobgpd", "-f", self._directory / "gobgpd.toml",
                                                "--api-hosts", GOBGP_API, "--pprof-disable")
        self.gobgpd.wait_until_ready(lambda: ROUTER in self.gobgp("neighbor", check=False), "GoBGP to answer")

    def gobgp(self, *command: Argument, check: bool = True) -> str:
        return self._lab.appliance.run("gobgp", *command, check=check).stdout

    def bird(self, command: str) -> str:
        return self._lab.client.run("birdc", "-s", self._directory / "bird.sock", command, check=False).stdout

    def is_peering(self) -> bool:
        return "Established" in self.bird("show protocols seawall")

    def learnt(self) -> str:
        """The routes that BIRD has from GoBGP, with their attributes."""
        return self.bird("show route table all protocol seawall all")

    def await_route(self, text: str, present: bool = True, timeout: float = 10) -> None:
        wait_until(lambda: (text in self.learnt()) == present,
                   f"BIRD to {'learn' if present else 'forget'} {text}", timeout)

    def new_client(self, version: int = 4) -> Client:
        """A client beyond the router, alone in its subnet."""
        subnet = next(self._subnets)
        address = f"198.19.{200 + subnet}.7" if version == 4 else f"2001:db8:a{subnet:03}:1::7"
        self._internet.add_address(address)
        return Client(self._internet, address, self._directory)

    def kernel_drops(self, client: Client) -> bool:
        routes = self._lab.client.run("ip", f"-{version_of(client.address)}", "route", "show", "type",
                                      "blackhole", "match", client.address)
        return bool(routes.stdout)

    def _link_hosts(self) -> None:
        router = self._lab.client
        router.link(self._lab.appliance, "bgp0", PEERING)
        router.link(self._internet, "up0", "198.18.253")
        router.run("sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1",
                   "net.ipv4.conf.up0.rp_filter=2")
        router.run("nft", "-f", "-", stdin=IPV6_SOURCE_CHECK)
        router.ip("address add fe80::1/64 dev up0 nodad", "route add 198.19.192.0/18 via 198.18.253.2",
                  "route add 2001:db8:a000::/36 via fe80::2 dev up0")
        self._internet.run("ethtool", "-K", "up0", "tx", "off")
        self._internet.ip("address add fe80::2/64 dev up0 nodad", "route add default via 198.18.253.1",
                          "route add ::/0 via fe80::1 dev up0")
