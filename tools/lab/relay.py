"""Stands in for a management network."""

import contextlib
import socket
import threading
from collections.abc import Iterator

from .host import Host

LOOPBACK = "127.0.0.1"


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _join(accepted: socket.socket, server: Host, port: int) -> None:
    with accepted, server.bind(LOOPBACK, timeout=60) as onward, contextlib.suppress(OSError):
        onward.connect((LOOPBACK, port))
        back = threading.Thread(target=_copy, args=(onward, accepted), daemon=True)
        back.start()
        _copy(accepted, onward)
        back.join()


@contextlib.contextmanager
def relay(user: Host, server: Host, port: int) -> Iterator[None]:
    """Makes a port on `server`'s loopback appear on `user`'s."""
    def serve() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=_join, args=(listener.accept()[0], server, port), daemon=True).start()

    with user.bind(LOOPBACK, port) as listener:
        listener.settimeout(None)
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
