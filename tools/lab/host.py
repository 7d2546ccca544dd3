"""One network namespace."""

import contextlib
import ctypes
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from .addresses import family_of, version_of
from .frames import Tap
from .system import Argument, Process, Result, run

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)

# TCP is told of a drop on its own way out, and would leave no gap in the stream. So an outgoing packet is
# lost by sending it to the loopback interface, which ignores frames for other hosts.
LOSS_RULES = """
table netdev loss {{
  chain incoming {{
    type filter hook ingress device {interface} priority 0
    meta l4proto tcp numgen random mod 100 offset 1 <= {percent} drop
  }}
  chain outgoing {{
    type filter hook egress device {interface} priority 0
    meta l4proto tcp numgen random mod 100 offset 1 <= {percent} fwd to lo
  }}
}}
"""


def _join(namespace: int) -> None:
    if _libc.setns(namespace, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


class Host:
    def __init__(self, namespace: str, interface: str, directory: Path) -> None:
        self.namespace = namespace
        self.interface = interface
        self.processes: list[Process] = []
        self._directory = directory

    def command(self, *command: Argument) -> list[str]:
        """The words that run a command on this host."""
        return ["ip", "netns", "exec", self.namespace, *map(str, command)]

    def run(self, *command: Argument, check: bool = True, stdin: str = "", timeout: float = 60) -> Result:
        return run(*self.command(*command), check=check, stdin=stdin, timeout=timeout)

    def spawn(self, *command: Argument, env: dict[str, str] | None = None) -> Process:
        """Starts a process, which ends with the lab at the latest."""
        log = self._directory / f"{self.interface}-{len(self.processes)}-{Path(str(command[0])).name}.log"
        self.processes.append(Process(self.command(*command), log, env))
        return self.processes[-1]

    def ip(self, *commands: str) -> None:
        run("ip", "-netns", self.namespace, "-batch", "-", stdin="\n".join(commands) + "\n")

    def link(self, other: "Host", name: str, network: str) -> None:
        """Joins two hosts by an interface of this name. In the /24 `network` this one is .1, the other .2."""
        self.ip(f"link add {name} type veth peer name {name} netns {other.namespace}")
        for number, host in enumerate((self, other), 1):
            host.ip(f"address add {network}.{number}/24 dev {name}", f"link set {name} up")

    def add_address(self, address: str) -> None:
        self.ip(f"address replace {address} dev {self.interface}" + " nodad" * (version_of(address) == 6))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets that the calling thread opens meanwhile belong to this host for good."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as here:
            try:
                _join(here.fileno())
                yield
            finally:
                _join(home.fileno())

    def bind(self, address: str, port: int = 0, kind: int = socket.SOCK_STREAM,
             timeout: float = 10) -> socket.socket:
        with self.entered():
            bound = socket.socket(family_of(address), kind)
        bound.settimeout(timeout)
        if port:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((address, port))
        return bound

    def listens_on(self, port: int) -> bool:
        return bool(self.run("ss", "-Hltn", f"sport = :{port}").stdout)

    def sockets_to(self, peer: str) -> list[str]:
        """The state of each TCP socket to an address, TIME-WAIT aside."""
        lines = self.run("ss", "-Htn", "state", "connected", "dst", f"[{peer}]").stdout.splitlines()
        return [state for line in lines if (state := line.split()[0]) != "TIME-WAIT"]

    def tap(self) -> Tap:
        """Sends and receives raw frames on this host's interface."""
        with self.entered():
            return Tap(self.interface)

    @contextlib.contextmanager
    def losing(self, percent: int) -> Iterator[None]:
        """Loses this share of the host's TCP packets, each way."""
        self.run("nft", "-f", "-", stdin=LOSS_RULES.format(interface=self.interface, percent=percent))
        try:
            yield
        finally:
            self.run("nft", "delete table netdev loss")
