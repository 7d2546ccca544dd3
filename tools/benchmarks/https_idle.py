"""The memory of idle inspected connections, each of which has made one request over HTTP/2."""

import math
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from lab import Client, Host, LabError
from lab.client import tls_context
from lab.http2 import Http2Connection
from lab.system import memory_of

from .https_setup import MOST_FILES, inspecting, lab_on_other_cpu, start_origin
from .measurement import Measurement

CONNECTIONS = 50_000
PORT = 8443
# What one process, or one thread of the inspector, is given. The inspector has two sockets for each, and
# spreads subnets over its threads by a random hash, so one may get far more than its share.
PER_PROCESS = MOST_FILES // 4


def _open(namespace: str, numbers: range) -> None:
    """The sockets stay open until the process ends."""
    context, host = tls_context("h2"), Host(namespace, "c0", Path())
    for number in numbers:
        client = Client(host, f"198.19.{1 + number % 250}.1", Path())
        connection = Http2Connection(client.connect_tls(context, PORT))
        if (status := connection.get().status) != 200:
            raise LabError(f"connection {number} got {status}")
        connection.socket.detach()


def _kernel_memory() -> int:
    return 1024 * int(Path("/proc/meminfo").read_text().partition("Slab:")[2].split()[0])


def measure(count: int = CONNECTIONS) -> Measurement:
    processes = math.ceil(count / PER_PROCESS)
    with lab_on_other_cpu() as lab, ExitStack() as stack:
        lab.client.ip("route add local 198.19.0.0/16 dev lo")
        nginx = start_origin(lab, f"listen {PORT} ssl http2 reuseport;", 2 * PER_PROCESS, processes)
        daemon = stack.enter_context(inspecting(lab, nginx, f"inspector.threads = {processes}",
                                                f"tls_ports = [{PORT}]"))
        inspector = daemon.inspector_pid()
        before, kernel_before = memory_of(inspector), _kernel_memory()
        clients = [stack.enter_context(ProcessPoolExecutor(1)) for _ in range(processes)]
        for opening in [client.submit(_open, lab.client.namespace, range(first, count, processes))
                        for first, client in enumerate(clients)]:
            opening.result()
        if (held := daemon.metric("seawall_inspector_connections")) != count:
            raise LabError(f"the inspector holds {held:.0f} connections, not {count}")
        resident, kernel = memory_of(inspector), _kernel_memory() - kernel_before
    # Two of a connection's four sockets are the inspector's.
    return {"connections": count, "threads": processes, "inspector": resident,
            "each": (resident - before) // count, "kernel": kernel // 2}


def summary(measured: Measurement) -> str:
    return (f"https-idle  with {measured['connections']:,} connections the inspector has "
            f"{measured['inspector'] / 1e6:,.0f} MB, {measured['each'] / 1e3:.1f} kB for each, "
            f"and its sockets take about {measured['kernel'] / 1e6:,.0f} MB of the kernel's")
