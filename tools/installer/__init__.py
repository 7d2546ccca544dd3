"""What `meson install` and tools/package put beside the programs."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = {"seawalld": 8, "seawallctl": 1, "seawall-gen": 1}  # With the section of each one's man page.
