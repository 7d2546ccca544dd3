"""A Linux router with Seawall beside it, set up as the manual says.

    client c0 ── wan  router  lan ── o0 origin
                 scrub  clean  bgp0
                   a0    a1    bgp0
                      appliance
"""

import contextlib
import re
from collections.abc import Iterator

from .addresses import GATEWAY_V4, GATEWAY_V6, ORIGIN
from .bgp import GOBGP_API, PEERING
from .far_ends import FarEnd, Gre, Vlan
from .network import Lab
from .system import ROOT, Process, wait_until

WAN_MAC = "02:00:00:00:00:03"
SCRUB_MAC = "02:00:00:00:00:04"
SEAWALL_MAC = "02:00:00:00:00:05"
SEAWALL = {4: "192.0.2.2", 6: "2001:db8:f001::2"}
GATEWAY = {4: "192.0.2.1", 6: "2001:db8:f001::1"}
TUNNEL_END = {4: "198.51.100.1", 6: "2001:db8:f003::1"}

_CLEAN_LINK = 'address = ["192.0.2.6/30", "2001:db8:f002::2/64"], gateway = ["192.0.2.5", "2001:db8:f002::1"]'
HANDBACKS = {
    "vlan": f"{{ vlan = 20, {_CLEAN_LINK} }}",
    "port": f"{{ {_CLEAN_LINK} }}",
    "gre4": f'{{ gre = "{TUNNEL_END[4]}" }}',
    "gre6": f'{{ gre = "{TUNNEL_END[6]}" }}',
    "link": f'{{ gateway = ["{GATEWAY[4]}", "{GATEWAY[6]}"] }}',
}


def routed_config(handback: str, routing: str = "", rest: str = "", bgp: bool = False,
                  outside: str | list[str] = "af_packet:a0") -> str:
    """For Daemon.configure. `handback` is a key of HANDBACKS, or TOML.

    `routing` has further keys of [routing], and `rest` may begin with top-level ones. A gateway may be silent
    for long, as the far ends run on a loaded machine.
    """
    timeout = "" if "gateway_timeout" in routing else 'gateway_timeout = "4s"'
    return f"""{rest}
        [ports]
        topology = "routed"
        outside = {outside!r}
        inside = {"af_packet:a1" if handback == "port" else outside!r}
        [routing]
        address = ["{SEAWALL[4]}/30", "{SEAWALL[6]}/64"]
        gateway = ["{GATEWAY[4]}", "{GATEWAY[6]}"]
        handback = {HANDBACKS.get(handback, handback)}
        {timeout}
        {routing}
        {"[bgp]" * bgp}
        """


def manual_block(page: str, heading: str, kind: str) -> str:
    """The first code block of this kind after the heading."""
    text = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2]
    return str(re.findall(rf"(?ms)^```{kind}\n(.*?)^```", text)[0])


def address_client(lab: Lab) -> None:
    """The client host is no longer the origin's router, but a link beyond it."""
    lab.client.ip("address flush dev c0 scope global", "address add 198.18.253.2/24 dev c0",
                  "address add 2001:db8:fffd::2/64 dev c0 nodad", "route add default via 198.18.253.1",
                  "route add ::/0 via 2001:db8:fffd::1")


def router_addresses() -> list[str]:
    """Commands of `ip`, for a router with the interfaces wan, lan and scrub."""
    return ["address add 198.18.253.1/24 dev wan", "address add 2001:db8:fffd::1/64 dev wan nodad",
            "route add 198.19.0.0/16 via 198.18.253.2", "route add 2001:db8::/32 via 2001:db8:fffd::2",
            f"address add {GATEWAY_V4}/24 dev lan", f"address add {GATEWAY_V6}/47 dev lan nodad",
            f"address add {GATEWAY[4]}/30 dev scrub", f"address add {GATEWAY[6]}/64 dev scrub nodad",
            *(f"address add {address} dev lo" for address in TUNNEL_END.values())]


class Router:
    gobgpd: Process

    def __init__(self, lab: Lab) -> None:
        """Takes the place of the lab's appliance, which it links to itself instead."""
        self._lab = lab
        self._directory = lab.new_directory("router")
        self.host = lab.add_host("router", "scrub")
        self.host.run("sysctl", "net.ipv6.conf.default.accept_dad=0", "net.ipv6.conf.all.accept_dad=0")
        self._link_hosts()
        address_client(lab)
        self.host.ip(*router_addresses())
        self._follow("deployment.md", "The router")

    def start_bgp(self) -> None:
        self.host.link(self._lab.appliance, "bgp0", PEERING)
        (self._directory / "gobgpd.toml").write_text(manual_block("deployment.md", "GoBGP", "toml"))
        (self._directory / "bird.conf").write_text(manual_block("deployment.md", "The router", "bird")
                                                   + manual_block("routed.md", "Replies", "bird"))
        self.start_gobgp()
        bird = self.host.spawn("bird", "-f", "-c", self._directory / "bird.conf",
                               "-s", self._directory / "bird.sock")
        bird.wait_until_ready(lambda: "Established" in self.bird("show protocols"), "BIRD to peer with GoBGP")

    def start_gobgp(self) -> None:
        appliance = self._lab.appliance
        self.gobgpd = appliance.spawn("gobgpd", "-f", self._directory / "gobgpd.toml",
                                      "--api-hosts", GOBGP_API, "--pprof-disable")
        self.gobgpd.wait_until_ready(lambda: appliance.listens_on(179), "GoBGP to listen")

    def bird(self, command: str) -> str:
        return self.host.run("birdc", "-s", self._directory / "bird.sock", command, check=False).stdout

    def diverts(self, version: int = 4, address: str | None = None) -> bool:
        routes = self.host.run("ip", f"-{version}", "route", "show", "table", 100, address or ORIGIN[version],
                               check=False)
        return SEAWALL[version] in routes.stdout

    def await_diversion(self, present: bool = True, timeout: float = 15) -> None:
        wait_until(lambda: self.diverts(4) == self.diverts(6) == present,
                   f"the diverting routes to {'come' if present else 'go'}", timeout)

    @contextlib.contextmanager
    def changed(self, *commands: str) -> Iterator[None]:
        """Runs commands of `ip` that have the word "add", and afterwards the same with "delete"."""
        for command in commands:
            self.host.run("ip", *command.split())
        try:
            yield
        finally:
            for command in commands:
                self.host.run("ip", *command.replace("add ", "delete ", 1).split(), check=False)

    def diverting(self) -> contextlib.AbstractContextManager[None]:
        """By static routes."""
        return self.changed(*(f"route add {ORIGIN[version]} via {SEAWALL[version]} table 100"
                              for version in (4, 6)))

    @contextlib.contextmanager
    def handing_back(self, handback: str, returns: bool = False) -> Iterator[None]:
        """The router's end of one of HANDBACKS. With `returns`, the origin's replies go back through it."""
        interface = {"port": "clean", "link": "scrub"}.get(handback, handback)
        gateways = {"link": SEAWALL}.get(handback, {4: "192.0.2.6", 6: "2001:db8:f002::2"})
        with contextlib.ExitStack() as stack:
            if end := self._far_end(handback):
                stack.enter_context(end)
            if handback.startswith("gre"):
                self.host.ip(f"address add 192.0.2.9/32 dev {interface}")
            if handback in ("vlan", "port"):
                stack.enter_context(self.changed(f"address add 192.0.2.5/30 dev {interface}",
                                                 f"address add 2001:db8:f002::1/64 dev {interface} nodad"))
            for version in (4, 6) if returns else ():
                via = "" if handback.startswith("gre") else f"via {gateways[version]}"
                stack.enter_context(self.changed(
                    f"-{version} route add default {via} dev {interface} table 102",
                    f"-{version} rule add iif lan lookup 102"))
            yield

    def route_replies(self) -> None:
        """As the manual does, to the second port while the origin is diverted."""
        self._follow("routed.md", "Replies")

    def _far_end(self, handback: str) -> FarEnd | None:
        if handback.startswith("gre"):
            version = int(handback[-1])
            return Gre(self.host, handback, TUNNEL_END[version], SEAWALL[version])
        return Vlan(self.host, handback, "scrub", 20) if handback == "vlan" else None

    def _follow(self, page: str, heading: str) -> None:
        self.host.run("sh", "-e", stdin=manual_block(page, heading, "shell"))

    def _link_hosts(self) -> None:
        appliance, router = self._lab.appliance, self.host
        appliance.ip(f"link set a0 netns {router.namespace} name wan address {WAN_MAC}",
                     f"link set a1 netns {router.namespace} name lan",
                     f"link add a0 address {SEAWALL_MAC} up type veth "
                     f"peer name scrub address {SCRUB_MAC} netns {router.namespace}",
                     f"link add a1 up type veth peer name clean netns {router.namespace}")
        router.ip(*(f"link set {name} up" for name in ("wan", "lan", "scrub", "clean")))
        # The VLAN's far end reads frames from a packet socket, so they must be as on a wire.
        router.run("ethtool", "-K", "scrub", "tx", "off")
