"""Faults for the data plane, and a probe that sees what they do to the wire."""

import contextlib
import ctypes
import os
import signal
import socket
import threading
import time
from pathlib import Path

import pytest

from lab import ORIGIN_V4, wait_until

WAIT_FOR_THREADS = 0x40000000
# For a test that freezes the data plane and wants it back.
PATIENT = 'hang_after = "5m"\n'


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def crash(pid):
    os.kill(pid, signal.SIGSEGV)


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)


@contextlib.contextmanager
def frozen_thread(pid, name):
    """Stops one thread, as a debugger would."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    [thread] = [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
                if (task / "comm").read_text().strip() == name]
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("this system does not allow ptrace")
    try:
        ptrace(interrupt, thread, None, None)
        yield thread
    finally:
        ptrace(detach, thread, None, None)


def stall_one_lcore(pid):
    """Returns when the process has been killed for it."""
    with frozen_thread(pid, "rte-worker-1") as worker:
        wait_until(lambda: os.WIFSIGNALED(os.waitpid(worker, WAIT_FOR_THREADS | os.WNOHANG)[1]), "the kill")


def survive(daemon, fault):
    """Returns the status of the data plane that follows."""
    # The log lags a little behind /healthz.
    starts = wait_until(lambda: daemon.log().count("event=ready"), "the first start")
    fault(daemon.data_plane_pid())
    wait_until(lambda: daemon.log().count("event=ready") > starts, "a restart", timeout=30)
    return daemon.ctl_json("status")


class Probe(contextlib.AbstractContextManager):
    """Sends numbered datagrams to the origin, 500 a second for a minute at most, and notes what arrives."""

    def __init__(self, lab, client):
        self._sender = client.host.bind(client.address, kind=socket.SOCK_DGRAM)
        self._receiver = lab.origin.bind(ORIGIN_V4, kind=socket.SOCK_DGRAM, timeout=0)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.sent_at = []
        self.arrived = []

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._sender.close()
        self._receiver.close()

    def wait_for_traffic(self):
        sent = len(self.sent_at)
        wait_until(lambda: self.arrived and self.arrived[-1] > sent, "a datagram to cross")

    def longest_gap(self):
        """The longest time over which every datagram was lost."""
        numbers = sorted(self.arrived)
        return max((self.sent_at[after] - self.sent_at[before]
                    for before, after in zip(numbers, numbers[1:]) if after > before + 1), default=0)

    def duplicates(self):
        return len(self.arrived) - len(set(self.arrived))

    def _run(self):
        while len(self.sent_at) < 30_000 and not self._stopped.wait(0.002):
            self.sent_at.append(time.monotonic())
            self._sender.sendto(b"%d" % (len(self.sent_at) - 1), self._receiver.getsockname())
            with contextlib.suppress(BlockingIOError):
                while True:
                    self.arrived.append(int(self._receiver.recv(16)))


@contextlib.contextmanager
def downloading(nginx, client):
    """A download that is under way throughout, and must end intact."""
    content = os.urandom(1 << 20) * 30
    (nginx.root / "large").write_bytes(content)
    parts, hurry = [], threading.Event()

    def read(stream):
        while part := stream.read1(1 << 16):
            parts.append(part)
            hurry.wait(0.05)

    with client.connect(timeout=30) as connection:
        connection.socket.sendall(b"GET /large HTTP/1.0\r\n\r\n")
        reader = threading.Thread(target=read, args=(connection.stream,))
        reader.start()
        try:
            yield
        finally:
            hurry.set()
            reader.join()
    intact = b"".join(parts).endswith(content)
    assert intact
