"""Beside the in-process checks: Redis's pipelined INCR, and the same checks through a daemon."""

import json
import math
from collections.abc import Callable

from lab import BUILD, Daemon, Lab, LabError
from lab.daemon import HTTP_PORT
from lab.redis import Redis
from lab.system import Result

from .measurement import ON_MEASURED_CPU, ON_OTHER_CPU, Measurement
from .proxies import CONNECTIONS, WRK_REPORT

KEYS = 200_000
PIPELINE = 64

WRK_CHECKS = f"""
wrk.method = "POST"
function request()
  return wrk.format(nil, nil, nil, '{{"counter": "http", "entry": "' .. math.random({KEYS}) ..
                    '", "window": 10, "limit": 1000, "box": "abusers", "ttl": 60}}')
end
"""


def redis_incr(seconds: float) -> Measurement:
    with Lab() as lab:
        redis = Redis(lab.origin, lab.directory, before=ON_MEASURED_CPU)

        def increment(requests: int) -> None:
            lab.origin.run(*ON_OTHER_CPU, "redis-benchmark", "-q", "-t", "incr", "-r", KEYS, "-P", PIPELINE,
                           "-n", requests, timeout=300)

        increment(2 * KEYS)
        redis.call("config", "resetstat")
        before = redis.process.cpu_seconds()
        increment(round(seconds * 500_000) + PIPELINE * 1000)
        used = redis.process.cpu_seconds() - before
        calls = int(redis.call("info", "commandstats").partition("cmdstat_incr:calls=")[2].partition(",")[0])
    return {"rate": round(calls / used)}


def _through_daemon(load: Callable[[Daemon], Result]) -> Measurement:
    """Per second of the daemon's CPU time, its idle lcores included."""
    with Lab() as lab, lab.start_daemon() as daemon:
        before = daemon.process.cpu_seconds()
        result = json.loads(load(daemon).stdout.splitlines()[-1])
        used = daemon.process.cpu_seconds() - before
        counted = daemon.metric("seawall_quota_checks_total", result="within")
    if result.get("refused") or result.get("errors") or not 0 < result["requests"] <= counted:
        raise LabError(f"the daemon should have counted every check, and has {counted}: {result}")
    return {"rate": round(result["requests"] / used)}


def over_grpc(seconds: float) -> Measurement:
    load = BUILD / "tools/benchmarks/quota-load"
    return _through_daemon(lambda daemon: daemon.host.run(load, daemon.server, math.ceil(seconds),
                                                          timeout=120))


def over_http(seconds: float) -> Measurement:
    def load(daemon: Daemon) -> Result:
        script = daemon.directory / "checks.lua"
        script.write_text(WRK_REPORT + WRK_CHECKS)
        token = (daemon.state_dir / "check.token").read_text().strip()
        return daemon.host.run("wrk", "--threads", 1, "--connections", CONNECTIONS, "--duration",
                               math.ceil(seconds), "--script", script, "--header",
                               f"Authorization: Bearer {token}",
                               f"http://127.0.0.1:{HTTP_PORT}/edge/rate/check", timeout=120)
    return _through_daemon(load)
