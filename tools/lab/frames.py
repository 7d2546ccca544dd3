"""Raw Ethernet frames."""

import socket
import struct
import time
from collections.abc import Callable

# From linux/if_ether.h and linux/if_packet.h.
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_AUXDATA = 8
PACKET_IGNORE_OUTGOING = 23
TP_STATUS_VLAN_VALID = 1 << 4
AUXDATA = struct.Struct("IIIHHHH")


class Tap:
    """Sees the frames that arrive on an interface from the moment it is made."""

    def __init__(self, interface: str) -> None:
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        self._socket.bind((interface, ETH_P_ALL))

    def __enter__(self) -> "Tap":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, *frames: bytes) -> None:
        for frame in frames:
            self._socket.send(frame)

    def receive(self, wanted: Callable[[bytes], object], count: int, timeout: float = 5) -> list[bytes]:
        """The next `count` wanted frames, or those that came before the time ran out."""
        frames: list[bytes] = []
        deadline = time.monotonic() + timeout
        while len(frames) < count and (left := deadline - time.monotonic()) > 0:
            self._socket.settimeout(left)
            try:
                frame = self.next_frame()
            except TimeoutError:
                break
            if wanted(frame):
                frames.append(frame)
        return frames

    def next_frame(self) -> bytes:
        frame, ancillary, _, _ = self._socket.recvmsg(1 << 16, socket.CMSG_SPACE(AUXDATA.size))
        status, *_, tag, tag_type = AUXDATA.unpack(ancillary[0][2])
        if status & TP_STATUS_VLAN_VALID:  # The kernel has taken the outer tag off.
            return frame[:12] + struct.pack("!HH", tag_type, tag) + frame[12:]
        return frame
