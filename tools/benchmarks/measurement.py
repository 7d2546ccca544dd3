"""What both sides of a comparison have in common."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from lab import BUILD, LabError
from lab.system import Argument, run

# Holds at least "rate", per core-second.
Measurement = dict[str, Any]
# Measures for about so many seconds. Raises LabError if it cannot, or if a verdict count is wrong.
Contender = Callable[[float], Measurement]

_CPUS = sorted(os.sched_getaffinity(0))
MEASURED_CPU, OTHER_CPU = _CPUS[-1], _CPUS[0]
ON_MEASURED_CPU = ("taskset", "--cpu-list", str(MEASURED_CPU))
ON_OTHER_CPU = ("taskset", "--cpu-list", str(OTHER_CPU))


def measure_program(*command: Argument, seconds: float) -> Measurement:
    """Runs a program whose last line is a measurement in JSON."""
    measurement: Measurement = json.loads(run(*command, timeout=10 * seconds + 300).stdout.splitlines()[-1])
    return measurement


def seawall_bench(*arguments: Argument, pinned: bool = True) -> Contender:
    launcher = ON_MEASURED_CPU if pinned else ()
    return lambda seconds: measure_program(*launcher, BUILD / "seawall-bench", *arguments,
                                           "--seconds", seconds, seconds=seconds)


def take_turns(contenders: dict[str, Contender], seconds: float, rounds: int) -> dict[str, Measurement]:
    """Each contender's median round. Taking turns spreads the machine's noise over all of them.

    One that fails is reported and left out.
    """
    samples: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in list(samples):
            try:
                samples[name].append(contenders[name](seconds))
            except LabError as error:
                print(f"tools/bench: {name}: {error}", file=sys.stderr)
                del samples[name]
    return {name: sorted(taken, key=lambda sample: sample["rate"])[(rounds - 1) // 2]
            for name, taken in samples.items()}


def against_first(contenders: dict[str, Contender], seconds: float, rounds: int) -> dict[str, Measurement]:
    """take_turns(), with each one's "ratio" to the first. None may fail."""
    medians = take_turns(contenders, seconds, rounds)
    if missing := contenders.keys() - medians.keys():
        raise LabError(f"could not measure {', '.join(sorted(missing))}")
    first = next(iter(medians.values()))["rate"]
    return {name: median | {"ratio": round(median["rate"] / first, 2)} for name, median in medians.items()}
