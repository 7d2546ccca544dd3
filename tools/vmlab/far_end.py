"""Checks of a routed node on this host, whose router is the machine: Linux's own bond, VLAN and GRE.

    client ── enp1s0  guest  enp2s0 ── origin
                 bond0: enp3s0 enp4s0
                          m0     m1
                           Seawall
"""

import contextlib
import os
from collections.abc import Callable, Iterator

from lab import ORIGIN, Daemon, Lab
from lab.router import (GATEWAY, HANDBACKS, SEAWALL, TUNNEL_END, address_client, routed_config,
                        router_addresses)

from .appliance import eventually
from .deployment import REQUEST_TIMEOUT, SMALL_TABLES, expect, expect_in
from .machine import Machine

INTERFACES = ("wan", "lan", "b0", "b1")
MEMBERS = ("m0", "m1")
BOND = [f"vdev:net_af_packet_{member},iface={member}" for member in MEMBERS]


def link_seawall(lab: Lab) -> None:
    """Before the machine is made."""
    # A daemon that ends takes the redirects off the interfaces with the old names.
    for old, new in zip(("a0", "a1"), INTERFACES):
        lab.appliance.ip(f"link set {old} down", f"link set {old} name {new} up")
    for interface, member in zip(INTERFACES[2:], MEMBERS):
        lab.appliance.ip(f"link add {interface} up type veth peer name {member}", f"link set {member} up")
        # DPDK's af_packet driver needs frames as a wire carries them.
        lab.appliance.run("ethtool", "-K", interface, "tx", "off")


class FarEnd:
    def __init__(self, lab: Lab, machine: Machine) -> None:
        self.lab = lab
        self.machine = machine
        self.nginx = lab.start_nginx()
        self.large = os.urandom(500_000)
        (self.nginx.root / "large").write_bytes(self.large)

    def boot(self) -> None:
        self.machine.boot()
        address_client(self.lab)
        self.machine.run("cd /proc/sys/net; echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding;"
                         "echo 0 | tee ipv4/conf/*/rp_filter ipv6/conf/*/accept_dad")
        self._ip("link set enp1s0 name wan up", "link set enp2s0 name lan up",
                 "link add scrub type bond mode 802.3ad miimon 100 lacp_rate fast xmit_hash_policy layer3+4",
                 "link set enp3s0 master scrub", "link set enp4s0 master scrub", "link set scrub up",
                 *router_addresses(),
                 *(f"route add {ORIGIN[version]} via {SEAWALL[version]} table 100" for version in (4, 6)))
        self.machine.run("ip -4 rule add iif wan lookup 100; ip -6 rule add iif wan lookup 100")

    def bond_and_vlan(self) -> None:
        self._ip("link add link scrub name clean up type vlan id 20", "address add 192.0.2.5/30 dev clean",
                 "address add 2001:db8:f002::1/64 dev clean nodad")
        with self._daemon(HANDBACKS["vlan"]) as daemon:
            expect_in(self.machine.run("cat /proc/net/bonding/scrub"), "Number of ports: 2")
            self._transfer()
            # DPDK's af_packet driver never reports a link as down, so it is LACP that must tell.
            self._ip("link set enp3s0 nomaster")
            eventually(lambda: "does not use net_af_packet_m0" in self._warnings(daemon), "the loss")
            self._transfer()
            self._ip("link set enp3s0 down", "link set enp3s0 master scrub")
            eventually(lambda: "bond" not in self._warnings(daemon), "the link to join again")

    def gre_over_ipv4(self) -> None:
        """Replies go directly, so a client must learn the tunnel's MTU from Seawall."""
        self._ip(f"link add tunnel4 up type gre local {TUNNEL_END[4]} remote {SEAWALL[4]}",
                 "address add 192.0.2.9/32 dev tunnel4")
        with self._daemon(HANDBACKS["gre4"]) as daemon:
            self._transfer()
            assert daemon.metric("seawall_routing_frames_total", outcome="too_big") > 0

    def gre_over_ipv6_with_key_and_replies(self) -> None:
        self._ip(f"link add tunnel6 up type ip6gre local {TUNNEL_END[6]} remote {SEAWALL[6]} key 7",
                 "address add 192.0.2.10/32 dev tunnel6",
                 "route add 0.0.0.0/0 dev tunnel6 table 102", "route add ::/0 dev tunnel6 table 102")
        self.machine.run("ip -4 rule add iif lan lookup 102; ip -6 rule add iif lan lookup 102")
        with self._daemon(f'{{ gre = "{TUNNEL_END[6]}", key = 7 }}', 'return = "seawall"') as daemon:
            self._transfer()
            assert daemon.metric("seawall_routing_frames_total", outcome="returned") > 500

    def _ip(self, *commands: str) -> None:
        self.machine.run("ip -batch -", "\n".join(commands) + "\n")

    @staticmethod
    def _warnings(daemon: Daemon) -> str:
        return "\n".join(daemon.ctl_json("status")["warnings"])

    @contextlib.contextmanager
    def _daemon(self, handback: str, routing: str = "") -> Iterator[Daemon]:
        config = routed_config(handback, routing, f'hang_after = "2m"\n{SMALL_TABLES}', outside=BOND)
        with self.lab.start_daemon(config) as daemon:
            eventually(lambda: not any(word in self._warnings(daemon) for word in ("bond", "gateway")),
                       f"LACP to agree, and {GATEWAY[4]} to answer")
            yield daemon

    def _transfer(self) -> None:
        for version in (4, 6):
            client = self.lab.new_client(version)
            (copy := self.nginx.uploads / "copy").unlink(missing_ok=True)
            upload = client.curl("/uploads/copy", "--upload-file", self.nginx.root / "large",
                                 timeout=REQUEST_TIMEOUT)
            expect((upload.status, upload.error), (201, ""))
            assert copy.read_bytes() == client.curl("/large", timeout=REQUEST_TIMEOUT).body == self.large


CHECKS: tuple[Callable[[FarEnd], None], ...] = (
    FarEnd.boot, FarEnd.bond_and_vlan, FarEnd.gre_over_ipv4, FarEnd.gre_over_ipv6_with_key_and_replies)
