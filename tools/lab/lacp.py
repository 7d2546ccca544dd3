"""A switch's side of an LACP bond in user space, for kernels without bonding."""

import select
import struct
import threading
from collections.abc import Sequence

from .frames import Tap
from .host import Host

SLOW_PROTOCOLS = bytes.fromhex("0180c2000002")
SYSTEM = bytes.fromhex("020000000006")
LACP = bytes.fromhex("880901")
# Active, with the short timeout, aggregatable, in sync, collecting and distributing (IEEE 802.1AX 6.4.2).
AGREED = 0x3F
OUT_OF_SYNC = 0x07


def _reply(port: int, state: int, theirs: bytes) -> bytes:
    actor = struct.pack("!BBH6sHHHB3x", 1, 20, 1, SYSTEM, 1, 1, port, state)
    partner = b"\x02" + theirs[17:36]
    return SLOW_PROTOCOLS + SYSTEM + LACP + b"\x01" + actor + partner + b"\x03\x10" + bytes(66)


class LacpPartner:
    """A context manager. Agrees to all that is proposed on these interfaces. A bridge moves the frames."""

    def __init__(self, host: Host, interfaces: Sequence[str]) -> None:
        with host.entered():
            self._taps = [Tap(interface) for interface in interfaces]
        self._states = [AGREED] * len(interfaces)
        self._heard = [b""] * len(interfaces)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._answer, daemon=True)

    def __enter__(self) -> "LacpPartner":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        for tap in self._taps:
            tap.close()

    def withdraw(self, member: int) -> None:
        """Takes an interface that was agreed on out of the bond."""
        self._states[member] = OUT_OF_SYNC
        self._send(member)

    def _send(self, member: int) -> None:
        self._taps[member].send(_reply(1 + member, self._states[member], self._heard[member]))

    def _answer(self) -> None:
        while not self._stopped.is_set():
            for tap in select.select(self._taps, [], [], 0.05)[0]:
                if (frame := tap.next_frame())[12:15] == LACP:
                    self._heard[member := self._taps.index(tap)] = frame
                    self._send(member)
