"""A router's VLAN and GRE interfaces in user space, for kernels that have neither."""

import fcntl
import os
import select
import socket
import struct
import threading

from .addresses import family_of, version_of
from .frames import Tap
from .host import Host

# From linux/if_tun.h.
TUNSETIFF = 0x400454CA
IFF_TUN = 0x0001
IFF_TAP = 0x0002
IFF_NO_PI = 0x1000

ETHER_TYPES = {4: b"\x08\x00", 6: b"\x86\xdd"}


class FarEnd:
    """A context manager. Joins a new interface of the host's to a socket, and counts what arrives."""

    def __init__(self, host: Host, name: str, kind: int, wire: socket.socket | Tap) -> None:
        self.received = 0
        self._wire = wire
        with host.entered():
            self._device = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(self._device, TUNSETIFF, struct.pack("16sH", name.encode(), kind | IFF_NO_PI))
        host.ip(f"link set {name} up")
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def __enter__(self) -> "FarEnd":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._wire.close()
        os.close(self._device)

    def _unwrap(self) -> bytes | None:
        raise NotImplementedError

    def _wrap(self, data: bytes) -> None:
        raise NotImplementedError

    def _relay(self) -> None:
        while not self._stopped.is_set():
            ready = select.select([self._device, self._wire.fileno()], [], [], 0.05)[0]
            try:
                if self._device in ready:
                    self._wrap(os.read(self._device, 1 << 16))
                if self._wire.fileno() in ready and (data := self._unwrap()):
                    self.received += 1
                    os.write(self._device, data)
            except OSError:  # A link is down, so the packet is lost.
                pass


class Vlan(FarEnd):
    def __init__(self, host: Host, name: str, parent: str, vlan: int) -> None:
        self._tag = struct.pack("!HH", 0x8100, vlan)
        with host.entered():
            self._parent = Tap(parent)
        super().__init__(host, name, IFF_TAP, self._parent)

    def _unwrap(self) -> bytes | None:
        frame = self._parent.next_frame()
        return frame[:12] + frame[16:] if frame[12:16] == self._tag else None

    def _wrap(self, data: bytes) -> None:
        self._parent.send(data[:12] + self._tag + data[12:])


class Gre(FarEnd):
    def __init__(self, host: Host, name: str, local: str, remote: str) -> None:
        self._remote = remote
        with host.entered():
            self._socket = socket.socket(family_of(local), socket.SOCK_RAW, socket.IPPROTO_GRE)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        self._socket.bind((local, 0))
        super().__init__(host, name, IFF_TUN, self._socket)
        host.ip(f"link set {name} mtu {1476 if version_of(local) == 4 else 1456}")

    def _unwrap(self) -> bytes | None:
        packet = self._socket.recv(1 << 16)
        gre = packet[20:] if version_of(self._remote) == 4 else packet
        return gre[4:] if gre[:4] == b"\0\0" + ETHER_TYPES[gre[4] >> 4] else None

    def _wrap(self, data: bytes) -> None:
        self._socket.sendto(b"\0\0" + ETHER_TYPES[data[0] >> 4] + data, (self._remote, 0))
