"""Runs clang-format, clang-tidy, shellcheck, flake8 and mypy."""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import BUILD, CPUS, ROOT
from .tidy import Tidy

TOOLS = ("clang-tidy", "mypy", "clang-format", "shellcheck", "flake8")
CODE = [ROOT / name for name in (".ci", "deploy", "include", "proto", "src", "tests", "tools")]
NOISE = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass(frozen=True)
class Check:
    name: str
    command: list[str]
    directory: Path = ROOT

    def passes(self) -> bool:
        started = time.monotonic()
        try:
            result = subprocess.run(self.command, cwd=self.directory, text=True, errors="replace",
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        except FileNotFoundError:
            print(f"{self.name}: {self.command[0]} is missing: run tools/build --dev")
            return False
        verdict = "FAILED" if result.returncode else "ok"
        findings = NOISE.sub("", result.stdout) if result.returncode else ""
        print(f"{findings}{self.name}: {verdict} ({time.monotonic() - started:.0f} s)", flush=True)
        return result.returncode == 0


def files_under(paths: list[Path]) -> list[Path]:
    return sorted({file for path in paths for file in (path, *path.rglob("*")) if file.is_file()})


def is_shell(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.suffix in (".sh", ".bash") or bool(re.match(rb"#!.*\b(ba)?sh\b", opened.readline(100)))


def mypy_checks(files: list[Path]) -> Iterator[Check]:
    """Tests need no annotations, and each of their directories has a conftest module of its own."""
    tests = [file for file in files if ROOT / "tests" in file.parents]
    groups = [("tools", "--disallow-untyped-defs", [file for file in files if file not in tests])]
    for directory in sorted({file.parent for file in tests}):
        groups.append((str(directory.relative_to(ROOT)), "--check-untyped-defs",
                       [file for file in tests if file.parent == directory]))
    for name, strictness, members in groups:
        if members:
            yield Check(f"mypy {name}", [sys.executable, "-m", "mypy", strictness,
                                         f"--cache-dir={BUILD / 'lint/mypy' / name}", *map(str, members)])


def checks_for(tool: str, files: list[Path]) -> Iterator[Check]:
    def ending_in(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix in suffixes]

    def on(chosen: list[Path], *command: str) -> list[Check]:
        return [Check(tool, [*command, *map(str, chosen)])] if chosen else []

    if tool == "clang-tidy" and (code := ending_in(".cpp", ".hpp")):
        if not (BUILD / "compile_commands.json").exists():
            sys.exit("tools/lint: clang-tidy needs a build first: run tools/build --dev all")
        for directory, command in Tidy(ROOT, BUILD).commands(code).items():
            yield Check(f"{tool} {directory.relative_to(ROOT)}", command, BUILD)
    elif tool == "mypy":
        yield from mypy_checks(ending_in(".py"))
    elif tool == "clang-format":
        yield from on(ending_in(".c", ".cpp", ".h", ".hpp"), "clang-format-19", "--dry-run", "--Werror")
    elif tool == "shellcheck":
        yield from on(list(filter(is_shell, files)), "shellcheck")
    elif tool == "flake8":
        yield from on(ending_in(".py"), sys.executable, "-m", "flake8")


def project_path(text: str) -> Path:
    path = Path(text).resolve()
    if not path.exists() or not path.is_relative_to(ROOT):
        raise argparse.ArgumentTypeError(f"{text} is not a file or directory of this project")
    return path


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=project_path, metavar="PATH", help="by default, all code")
    parser.add_argument("--only", action="append", choices=TOOLS, help="run this tool alone; may be repeated")
    arguments = parser.parse_args()

    files = files_under(CODE if not arguments.paths or ROOT in arguments.paths else arguments.paths)
    checks = [check for tool in arguments.only or TOOLS for check in checks_for(tool, files)]
    with ThreadPoolExecutor(CPUS) as pool:
        passed = list(pool.map(Check.passes, checks))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
