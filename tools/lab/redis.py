"""A Redis on a host's loopback."""

import shutil
from pathlib import Path

from .host import Host
from .system import Argument, LabError, Process

PORT = 6379


class Redis:
    process: Process

    def __init__(self, host: Host, directory: Path, password: str = "", before: tuple[Argument, ...] = ()):
        """`before` is a command that runs it, such as taskset."""
        if not shutil.which("redis-server"):
            raise LabError("redis-server is not installed: run tools/build --dev")
        self.host = host
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{PORT}"
        self._login = ["--no-auth-warning", "--pass", password] if password else []
        self._command = [*before, "redis-server", "--bind", "127.0.0.1", "--port", PORT, "--save", "",
                         "--dir", directory, "--requirepass", password]
        self.start()

    def start(self) -> None:
        self.process = self.host.spawn(*self._command)
        self.process.wait_until_ready(lambda: self.host.listens_on(PORT), "Redis to listen")

    def call(self, *command: Argument) -> str:
        return self.host.run("redis-cli", *self._login, *command).stdout.strip()
