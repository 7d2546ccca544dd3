"""seawall-gen on the client host's interface, against the origin."""

import re
from collections import Counter

from .addresses import ORIGIN, ORIGIN_MAC, version_of
from .host import Host
from .system import BUILD, Argument, LabError


class Generator:
    def __init__(self, host: Host, profile: str, sources: str, rate: int, seconds: float,
                 *options: Argument) -> None:
        """`sources` is a prefix in which the host owns no address."""
        self._seconds = seconds
        self.process = host.spawn(
            BUILD / "seawall-gen", profile, "--target", ORIGIN[version_of(sources.partition("/")[0])],
            "--port", f"af_packet:{host.interface}", "--target-mac", ORIGIN_MAC, "--sources", sources,
            "--rate", rate, "--duration", f"{round(seconds * 1000)}ms", *options)

    def wait(self) -> Counter[str]:
        """Its summary: "sent", and for HTTP also "status 200", "reset", "unanswered" and so on."""
        status = self.process.popen.wait(self._seconds + 60)
        output = self.process.output()
        if status != 0 or not (sent := re.search(r"^(\d+) \w+ in ", output, re.MULTILINE)):
            raise LabError(f"seawall-gen ended with {status}: {output}")
        counts = {name: int(count) for name, count in re.findall(r"^([\w ]+): (\d+)$", output, re.MULTILINE)}
        return Counter(counts | {"sent": int(sent[1])})
