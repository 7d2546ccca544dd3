"""Builds the libFuzzer targets of tests/fuzz under ASan and UBSan, and runs them."""

import argparse
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from . import BUILD, CPUS, ROOT
from .tidy import Flag, files_in, flags_of, merged


class Target(NamedTuple):
    quick_inputs: int
    longest_short_input: int
    is_script: bool = False  # Any bytes make a good seed.


TARGETS = {"packet": Target(20_000, 256), "frames": Target(500, 256, True), "tcp": Target(500, 256, True),
           "http": Target(3000, 512), "head": Target(1000, 512), "tls": Target(1000, 512),
           "lists": Target(2000, 512), "config": Target(1000, 768), "capture": Target(2000, 512),
           "journal": Target(500, 512), "admin": Target(2000, 256), "hello": Target(5000, 512),
           "http1_relay": Target(2000, 256, True), "http2_relay": Target(2000, 512, True),
           "handlers": Target(200, 512), "etcd": Target(200, 768), "gobgp": Target(300, 512),
           "redis": Target(300, 256)}
LONG_INPUT = 20_000  # Past the longest head and the longest TLS record.
SOURCES = ROOT / "tests/fuzz"
OUT = BUILD / "fuzz"
FUZZER = OUT / "fuzzer"
SANITIZE = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-gline-tables-only", "-w"]
LISTS = {"-fsanitize-ignorelist": SOURCES / "unchecked.txt",
         "-fsanitize-coverage-allowlist": SOURCES / "guided.txt",
         "-fsanitize-coverage-ignorelist": SOURCES / "unguided.txt"}
# Only a timed run earns back the time that optimising takes.
OPTIMISED = {"base", "net", "http", "tables", "engine", "tcp", "requests", "limits", "floods", "escalation",
             "slowpath", "challenge", "rules", "support"}
# The admin handlers need these, but no input reaches far into them. Like protoc's code, they are taken as the
# ordinary build has them.
UNINSTRUMENTED = {f"lib{name}.a.p"
                  for name in ("admin_server", "dataplane", "inspector", "rpc", "supervisor")}
# LLVM's own symbolizer is a large package, and binutils is there anyway.
ENVIRONMENT = {"ASAN_OPTIONS": "allow_addr2line=1:external_symbolizer_path=/usr/bin/addr2line",
               "CCACHE_BASEDIR": str(BUILD.parent), "CCACHE_NOHASHDIR": "1",
               "CCACHE_EXTRAFILES": ":".join(map(str, LISTS.values())), **os.environ}
CCACHE = ["ccache"] if shutil.which("ccache") else []
# Several targets write a file for each input, and the journal waits for the disk.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def compile_unit(sources: dict[Path, list[Flag]], quick: bool) -> Path:
    """One directory's files, as one unit."""
    first = next(iter(sources))
    is_c = first.suffix == ".c"
    unit = OUT / (first.name if is_c else "-".join(first.parent.parts[-2:]) + ".cpp")
    unit.write_text("".join(f'#include "{source}"\n' for source in sources))
    # llhttp calls its callbacks through pointers of another type.
    compiler = (["clang-19", *SANITIZE, "-fno-sanitize=function"] if is_c else
                ["clang++-19", *SANITIZE, "-D_GLIBCXX_ASSERTIONS"])
    compiler += [f"{option}={file}" for option, file in LISTS.items()]
    # Each journal builds prefix tables, which even a quick run could not wait for unoptimised.
    if first.parent.name in ({"tables"} if quick else OPTIMISED):
        compiler.append("-O1")
    subprocess.run([*CCACHE, *compiler, *merged(sources.values()), "-c", str(unit), "-o", f"{unit}.o"],
                   cwd=BUILD, env=ENVIRONMENT, check=True)
    return Path(f"{unit}.o")


def build(quick: bool) -> None:
    OUT.mkdir(exist_ok=True)
    *steps, link = subprocess.run(["ninja", "-C", BUILD, "-t", "commands", "tests/fuzz/fuzzer"], check=True,
                                  stdout=subprocess.PIPE, text=True).stdout.splitlines()
    units: dict[Path, dict[Path, list[Flag]]] = defaultdict(dict)
    ordinary = []
    for step in filter(lambda step: " -c " in step, steps):
        words = shlex.split(step)
        sources = files_in(BUILD / words[-1])
        output = words[words.index("-o") + 1]
        if BUILD in sources[0].parents or Path(output).parent.name in UNINSTRUMENTED:
            ordinary.append(output)
            continue
        for source in sources:
            units[source if source.suffix == ".c" else source.parent][source] = flags_of(step)
    subprocess.run(["ninja", "-C", BUILD, "--quiet", f"-j{CPUS}", *ordinary], check=True)
    with ThreadPoolExecutor(CPUS) as pool:
        objects = [*pool.map(lambda unit: compile_unit(unit, quick), units.values()),
                   *(BUILD / name for name in ordinary)]
    libraries = [word for word in shlex.split(link) if word.endswith(".so") or word.startswith("-l")]
    # The inspector's relays are there twice, and the instrumented ones come first.
    subprocess.run(["clang++-19", *SANITIZE, "-Wl,--allow-multiple-definition", *map(str, objects),
                    *libraries, "-o", str(FUZZER)], check=True)


def seeds_of(target: str) -> list[bytes]:
    """A line of four dashes separates the seeds of a file. A .hex file has comments after #."""
    if TARGETS[target].is_script:
        return [random.Random(number).randbytes(16 + 4 * number) for number in range(50)]
    [file] = SOURCES.glob(f"seeds/{target}.*")
    seeds = file.read_bytes().removesuffix(b"\n").split(b"\n----\n")
    if file.suffix == ".hex":
        return [bytes.fromhex(re.sub("#.*", "", seed.decode())) for seed in seeds]
    return seeds


def lengthened(seed: bytes) -> bytes:
    """The seed with some bytes of its middle repeated, to about LONG_INPUT."""
    middle = len(seed) // 2
    return seed[:middle] + seed[middle:middle + 8] * ((LONG_INPUT - len(seed)) // 8) + seed[middle:]


def stages_of(target: str, seconds: int | None) -> list[tuple[list[bytes], list[str]]]:
    """Seeds and options. Long inputs are slow, so they get only a quarter of a timed run."""
    quick_inputs, longest_input, _ = TARGETS[target]
    seeds, short = seeds_of(target), f"-max_len={longest_input}"
    if seconds is None:
        return [(seeds, ["-seed=1", f"-runs={quick_inputs}", short])]
    for_long = max(seconds // 4, 1)
    return [(seeds, [f"-max_total_time={max(seconds - for_long, 1)}", short]),
            ([*map(lengthened, seeds[:3])], [f"-max_total_time={for_long}", f"-max_len={LONG_INPUT}"])]


def run(target: str, seconds: int | None) -> bool:
    """A timed run keeps its corpus for the next one. A quick run starts from the seeds alone."""
    inputs = edges = 0
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as scratch:
        corpus = Path(scratch if seconds is None else OUT, "corpus", target)
        corpus.mkdir(parents=True, exist_ok=True)
        for stage, (seeds, options) in enumerate(stages_of(target, seconds)):
            for number, seed in enumerate(seeds):
                (corpus / f"seed-{stage}-{number}").write_bytes(seed)
            result = subprocess.run(
                [str(FUZZER), *options, "-len_control=0", "-timeout=30", "-print_funcs=0",
                 f"-dict={SOURCES / 'words.dict'}", f"-artifact_prefix={OUT}/{target}-", str(corpus)],
                cwd=scratch, env=ENVIRONMENT | {"FUZZ_TARGET": target}, stderr=subprocess.PIPE, text=True,
                errors="replace")
            done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", result.stderr, re.MULTILINE)
            if result.returncode != 0 or not done:
                print(re.sub(r"(?m)^#\d+\t.*\n", "", result.stderr) + f"{target}: FAILED", flush=True)
                return False
            inputs, edges = inputs + int(done[1]), int(done[2])
    print(f"{target}: ok, {inputs} inputs, {edges} edges", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/fuzz", description=__doc__,
        epilog="To repeat a failure: FUZZ_TARGET=NAME build/fuzz/fuzzer FILE, in an empty directory.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--quick", action="store_true", help="a short run with a fixed seed, as in CI")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    if not (BUILD / "build.ninja").exists() or not shutil.which("clang++-19"):
        sys.exit("tools/fuzz: run tools/build --dev first")
    try:
        build(arguments.quick)
    except subprocess.CalledProcessError:
        sys.exit("tools/fuzz: the build failed")
    seconds = None if arguments.quick else arguments.seconds
    with ThreadPoolExecutor(CPUS if seconds else 1) as pool:
        return 0 if all([*pool.map(lambda target: run(target, seconds), arguments.targets or TARGETS)]) else 1


if __name__ == "__main__":
    sys.exit(main())
