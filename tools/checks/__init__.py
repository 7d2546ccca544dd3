"""What tools/test and tools/lint run."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CPUS = len(os.sched_getaffinity(0))
