"""Beside the in-process checks: Redis's INCR, and the same checks through a daemon."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Sequence

from lab import BUILD, Daemon, Lab, LabError
from lab.daemon import HTTP_PORT
from lab.redis import Redis
from lab.system import Argument

from .measurement import MEASURED_CPU, ON_MEASURED_CPU, ON_OTHER_CPU, Contender, Measurement
from .proxies import CONNECTIONS, WRK_REPORT

KEYS = 200_000
PIPELINE = 64

WRK_RATE_CHECKS = """
wrk.method = "POST"
function check(key)
  return wrk.format(nil, nil, nil, '{"counter": "http", "entry": "' .. key ..
                    '", "window": 10, "limit": 1000, "box": "abusers", "ttl": 60}')
end
"""
# The requests are made beforehand, or wrk would be too slow to keep a core busy.
WRK_REQUESTS = """
local requests, sent = {}, 0
function init() for key = 1, %d do requests[key] = check(key) end end
function request()
  sent = sent + 1
  return requests[sent * 7919 %% #requests + 1]
end
""" % KEYS
WRK_PROXY_CHECKS = """
function check(key)
  wrk.headers["X-Real-IP"] = string.format("2001:db8:%x:%x::1", key % 65536, math.floor(key / 65536))
  wrk.headers["X-Original-URI"] = "/products/" .. key
  return wrk.format()
end
"""


def redis_incr(pipeline: int) -> Contender:
    def measure(seconds: float) -> Measurement:
        with Lab() as lab:
            redis = Redis(lab.origin, lab.directory, before=ON_MEASURED_CPU)

            def increment(requests: int, together: int) -> None:
                lab.origin.run(*ON_OTHER_CPU, "redis-benchmark", "-q", "-t", "incr", "-r", KEYS,
                               "-P", together, "-c", CONNECTIONS, "-n", requests, timeout=300)

            increment(2 * KEYS, PIPELINE)
            redis.call("config", "resetstat")
            before = redis.process.cpu_seconds()
            increment(round(seconds * (500_000 if pipeline > 1 else 100_000)) + pipeline * 1000, pipeline)
            used = redis.process.cpu_seconds() - before
            statistics = redis.call("info", "commandstats")
        return {"rate": round(int(statistics.partition("cmdstat_incr:calls=")[2].partition(",")[0]) / used)}
    return measure


@contextlib.contextmanager
def _pinned_daemon() -> Iterator[Daemon]:
    """Its management threads have the core that Redis has."""
    with Lab() as lab, lab.start_daemon() as daemon:
        daemon.host.run("taskset", "--all-tasks", "--cpu-list", "--pid", MEASURED_CPU,
                        daemon.data_plane_pid())
        yield daemon


def _rate(daemon: Daemon, command: Sequence[Argument], count: Callable[[], float]) -> int:
    """Per second of the daemon's CPU time, its idle lcores included."""
    counted, before = count(), daemon.process.cpu_seconds()
    result = json.loads(daemon.host.run(*ON_OTHER_CPU, *command, timeout=120).stdout.splitlines()[-1])
    used = daemon.process.cpu_seconds() - before
    counted = count() - counted
    if result.get("refused") or result.get("errors") or not 0 < result["requests"] <= counted:
        raise LabError(f"the daemon should have counted every check, and has {counted}: {result}")
    return round(int(result["requests"]) / used)


def _rate_checks(daemon: Daemon) -> Callable[[], float]:
    return lambda: daemon.metric("seawall_quota_checks_total", result="within")


def over_grpc(seconds: float) -> Measurement:
    with _pinned_daemon() as daemon:
        load = (BUILD / "tools/benchmarks/quota-load", daemon.server, math.ceil(seconds))
        return {"rate": _rate(daemon, load, _rate_checks(daemon))}


def over_http(seconds: float) -> Measurement:
    """The slower of a quota call and a proxy's check."""
    with _pinned_daemon() as daemon:
        token = (daemon.state_dir / "check.token").read_text().strip()

        def wrk(checks: str, header: str, path: str) -> Sequence[Argument]:
            script = daemon.directory / "checks.lua"
            script.write_text(WRK_REPORT + checks + WRK_REQUESTS)
            return ("wrk", "--threads", 1, "--connections", CONNECTIONS, "--duration", math.ceil(seconds),
                    "--script", script, "--header", header, f"http://127.0.0.1:{HTTP_PORT}{path}")

        quota = _rate(daemon, wrk(WRK_RATE_CHECKS, f"Authorization: Bearer {token}", "/edge/rate/check"),
                      _rate_checks(daemon))
        proxy = _rate(daemon, wrk(WRK_PROXY_CHECKS, f"X-Seawall-Token: {token}", "/edge/check"),
                      lambda: daemon.metric("seawall_edge_checks_total"))
    return {"rate": min(quota, proxy), "quota": quota, "proxy": proxy}
