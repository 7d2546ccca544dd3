"""Every frame, as the hosts' kernels, the ports' drivers and the workers each counted it."""

import json
import time

from lab import Daemon, Host, Lab, LabError

# Each host stamps the TCP that leaves it, so what arrives without the stamp was made by Seawall.
RULES = """
table netdev ledger {{
  counter sent {{ }}
  counter received {{ }}
  counter replies {{ }}
  chain gate {{
    type filter hook egress device {interface} priority -1
    drop
  }}
  chain outgoing {{
    type filter hook egress device {interface} priority 0
    counter name sent
    meta l4proto tcp ip ttl set 100
    meta l4proto tcp ip6 hoplimit set 100
  }}
  chain incoming {{
    type filter hook ingress device {interface} priority 0
    counter name received
    meta l4proto tcp ip ttl != 100 counter name replies
    meta l4proto tcp ip6 hoplimit != 100 counter name replies
  }}
}}
"""
QUIET = 0.2
PATIENCE = 20


def _counted_by(host: Host) -> dict[str, int]:
    items = json.loads(host.run("nft", "--json", "list counters table netdev ledger").stdout)["nftables"]
    return {item["counter"]["name"]: item["counter"]["packets"] for item in items if "counter" in item}


class Ledger:
    """The hosts are silent from its making until open(), and again after close()."""

    def __init__(self, lab: Lab) -> None:
        self._hosts = {"outside": lab.client, "inside": lab.origin}
        self._opening: dict[str, int] = {}
        for host in self._hosts.values():
            host.run("nft", "-f", "-", stdin=RULES.format(interface=host.interface))

    def open(self, daemon: Daemon) -> None:
        self._opening = self._read_at_rest(daemon)
        for host in self._hosts.values():
            host.run("nft", "flush chain netdev ledger gate")

    def close(self, daemon: Daemon) -> dict[str, int]:
        """What has been counted since open()."""
        for host in self._hosts.values():
            host.run("nft", "add rule netdev ledger gate drop")
        return {name: count - self._opening[name] for name, count in self._read_at_rest(daemon).items()}

    def _read_at_rest(self, daemon: Daemon) -> dict[str, int]:
        """Two equal readings show that no frame was on its way."""
        deadline = time.monotonic() + PATIENCE
        counts = self._read(daemon)
        while time.monotonic() < deadline:
            time.sleep(QUIET)
            if counts == (counts := self._read(daemon)):
                return counts
        raise LabError(f"frames still moved {PATIENCE} s after the hosts fell silent")

    def _read(self, daemon: Daemon) -> dict[str, int]:
        metrics = daemon.metrics()
        counts = {outcome: metrics.total("seawall_packets_total", outcome=outcome)
                  for outcome in ("passed", "dropped", "answered")}
        counts["returned"] = metrics.total("seawall_packets_total", reason="from_inside")
        counts["passed"] -= counts["returned"]
        counts["unsent"] = metrics.total("seawall_lcore_send_failures_total")
        for side, host in self._hosts.items():
            for figure in ("received", "sent", "missed"):
                counts[f"{side} {figure}"] = metrics.total(f"seawall_port_{figure}_packets_total", port=side)
            counts |= {f"{side} host {figure}": count for figure, count in _counted_by(host).items()}
        return {name: int(count) for name, count in counts.items()}
