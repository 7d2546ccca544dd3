"""Follows docs/deployment.md in a virtual machine with two PCI cards, and checks it with real clients."""

import argparse
import contextlib
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lab import Lab, LabError

from . import CARDS, EXIT_UNAVAILABLE, Machine, far_end, why_unavailable
from .appliance import Appliance, image_for, make_package
from .deployment import CHECKS, INTERFACES, Deployment

FAILURES = (AssertionError, LabError, OSError, LookupError, ValueError, subprocess.SubprocessError)


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def deployment_on(card: str) -> Iterator[Deployment]:
    with Lab() as lab:
        directory = lab.new_directory("vm")
        package = make_package(directory)
        with Machine(lab.appliance, directory, image_for(package), card, INTERFACES) as machine:
            yield Deployment(lab, Appliance(machine, package))


@contextlib.contextmanager
def far_end_on(card: str) -> Iterator[far_end.FarEnd]:
    with Lab() as lab:
        directory = lab.new_directory("vm")
        image = image_for(make_package(directory))  # The deployment's, so that only one is made.
        far_end.link_seawall(lab)
        with Machine(lab.appliance, directory, image, card, far_end.INTERFACES) as machine:
            yield far_end.FarEnd(lab, machine)


def show_logs(deployment: Deployment | far_end.FarEnd) -> None:
    log(f"The guest's console:\n{deployment.machine.console()[-3000:]}")
    if isinstance(deployment, far_end.FarEnd):
        return log(f"The last process's output:\n{deployment.lab.appliance.processes[-1].output()[-8000:]}")
    with contextlib.suppress(AttributeError, *FAILURES):
        log(f"The unit's journal:\n{deployment.appliance.journal()[-8000:]}")


def run_checks(setting: contextlib.AbstractContextManager[Any],
               checks: Sequence[Callable[[Any], None]]) -> Iterator[tuple[str, float]]:
    """Yields each check that passes, with its time. A failure ends it, as each builds on the last."""
    with setting as deployment:
        for check in checks:
            started = time.monotonic()
            try:
                check(deployment)
            except FAILURES:
                show_logs(deployment)
                log(f"{traceback.format_exc()}FAILED  {check.__name__}")
                return
            yield check.__name__, time.monotonic() - started


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/lab-vm", description=__doc__,
        epilog=f"Exit status: 1 if a check fails, {EXIT_UNAVAILABLE} if this machine cannot run them.")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--nic", choices=CARDS, help="the kind of both cards")
    choice.add_argument("--far-end", action="store_true",
                        help="instead, make the machine a routed node's router, with a bond, a VLAN and GRE")
    parser.add_argument("--json", action="store_true",
                        help='print {"checks": {"NAME": true, ...}}; one that was not reached is false')
    arguments = parser.parse_args()
    if reason := why_unavailable():
        log(f"tools/lab-vm: skipped: {reason}")
        return EXIT_UNAVAILABLE

    checks: Sequence[Any] = far_end.CHECKS if arguments.far_end else CHECKS
    # Linux bonds only cards that state their speed, which virtio does not.
    setting = far_end_on("e1000e") if arguments.far_end else deployment_on(arguments.nic)
    results = {check.__name__: False for check in checks}
    try:
        for name, seconds in run_checks(setting, checks):
            results[name] = True
            log(f"ok      {name} ({seconds:.0f} s)")
    except LabError as error:
        log(f"tools/lab-vm: {error}")
    passed = sum(results.values())
    print(json.dumps({"checks": results}) if arguments.json else f"{passed} of {len(results)} checks passed")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
