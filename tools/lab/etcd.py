"""An etcd cluster on one host."""

import json
import shutil
from pathlib import Path
from typing import Any

from .host import Host
from .system import Argument, Process, wait_until


def why_no_etcd() -> str | None:
    missing = [program for program in ("etcd", "etcdctl") if not shutil.which(program)]
    return f"this needs {', '.join(missing)}: run tools/build --dev" if missing else None


class Etcd:
    def __init__(self, host: Host, directory: Path, address: str = "127.0.0.1", members: int = 3,
                 first_port: int = 23790, certificate: tuple[Path, Path] | None = None) -> None:
        """With a certificate and its key, clients need TLS, and the certificate is its own authority."""
        self.endpoints = [f"{address}:{first_port + member}" for member in range(members)]
        self.members: dict[int, Process] = {}
        self._host = host
        self._directory = directory
        self._peers = [f"http://127.0.0.1:{first_port + 100 + member}" for member in range(members)]
        self._certificate = certificate
        self._urls = [f"{'https' if certificate else 'http'}://{endpoint}" for endpoint in self.endpoints]
        self.start()

    def start(self) -> None:
        """Starts the members that are not running, and waits until all answer."""
        for member in range(len(self.endpoints)):
            if member not in self.members or not self.members[member].running():
                self.members[member] = self._host.spawn(*self._command(member))
        wait_until(lambda: all(self._host.listens_on(int(url.rpartition(":")[2])) for url in self._urls),
                   "etcd to listen", 30)
        wait_until(lambda: self.ctl("endpoint", "health", check=False) is not None, "etcd to be healthy", 30)

    def erase_data(self) -> None:
        for member in self.members:
            shutil.rmtree(self._directory / f"m{member}")

    def ctl(self, *command: Argument, check: bool = True) -> str | None:
        """None if it fails."""
        tls: list[Argument] = ["--cacert", self._certificate[0]] if self._certificate else []
        result = self._host.run("etcdctl", "--endpoints", ",".join(self._urls), *tls, *command, check=check)
        return result.stdout if result.returncode == 0 else None

    def ctl_json(self, *command: Argument) -> Any:
        return json.loads(self.ctl("--write-out=json", *command) or "")

    def leader(self) -> Process:
        statuses = {row["Endpoint"]: row["Status"] for row in self.ctl_json("endpoint", "status")}
        return next(self.members[member] for member, url in enumerate(self._urls)
                    if statuses[url]["leader"] == statuses[url]["header"]["member_id"])

    def _command(self, member: int) -> list[Argument]:
        cluster = ",".join(f"m{number}={peer}" for number, peer in enumerate(self._peers))
        command: list[Argument] = [
            "etcd", "--name", f"m{member}", "--data-dir", self._directory / f"m{member}",
            "--listen-client-urls", self._urls[member], "--advertise-client-urls", self._urls[member],
            "--listen-peer-urls", self._peers[member], "--initial-advertise-peer-urls", self._peers[member],
            "--initial-cluster", cluster]
        if self._certificate:
            command += ["--cert-file", self._certificate[0], "--key-file", self._certificate[1]]
        return command
