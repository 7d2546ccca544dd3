"""clang-tidy commands that read each module as one unit.

Nearly all of clang-tidy's time goes on library headers, and this way it reads them once a module.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

Flag = tuple[str, ...]

FLAGS_WITH_A_VALUE = {"-include", "-isystem", "-idirafter", "-iquote"}
# What changes the meaning of the code. The rest is for g++ alone.
MEANINGFUL = re.compile(r"-(I|D|U|i|m|std=|pthread)")
# Folders that are built apart from their module.
APART = {"src/admin/server", "src/app/ctl", "src/app/gen", "src/quota/client"}


def flags_of(command: str) -> list[Flag]:
    words = iter(shlex.split(command))
    return [(word, next(words)) if word in FLAGS_WITH_A_VALUE else (word,)
            for word in words if MEANINGFUL.match(word)]


def files_in(source: Path) -> list[Path]:
    """The files that meson's unity build includes in `source`."""
    if "-unity" not in source.name:
        return [source.resolve()]
    return [Path(name).resolve() for name in re.findall(r"#include ?<(.+)>", source.read_text())]


def merged(flag_lists: Iterable[list[Flag]]) -> list[str]:
    return [word for flag in dict.fromkeys(flag for flags in flag_lists for flag in flags) for word in flag]


def unit_text(files: list[Path]) -> str:
    lines = []
    for number, file in enumerate(sorted(files, key=lambda file: (file.suffix != ".hpp", file))):
        include = f'#include "{file}"  // NOLINT(bugprone-suspicious-include)'
        is_program = "\nint main(" in file.read_text()  # A directory may hold several.
        lines += [f"#define main main_{number}", include, "#undef main"] if is_program else [include]
    return "\n".join(lines) + "\n"


class Tidy:
    def __init__(self, root: Path, build: Path) -> None:
        self._root = root
        self._build = build
        entries = json.loads((build / "compile_commands.json").read_text())
        self._flags = {file: flags_of(entry["command"]) for entry in entries
                       for file in files_in(build / entry["file"])
                       if file.suffix == ".cpp" and file.is_relative_to(root)}

    def commands(self, files: Iterable[Path]) -> dict[Path, list[str]]:
        """A command for each directory, to run in the build directory. The largest units come first."""
        units: dict[Path, list[Path]] = defaultdict(list)
        for file in files:
            units[self._directory_for(file)].append(file)
        by_size = sorted(units, key=lambda directory: -sum(file.stat().st_size for file in units[directory]))
        return {directory: self._command(directory, units[directory]) for directory in by_size}

    def _directory_for(self, file: Path) -> Path:
        """A module's folders and public headers are read with its code."""
        parts = file.parent.relative_to(self._root).parts
        if parts[:2] == ("include", "seawall"):
            parts = ("src", *parts[2:])
        is_apart = parts[:1] != ("src",) or "/".join(parts) in APART
        return self._root.joinpath(*(parts if is_apart else parts[:2]))

    def _command(self, directory: Path, files: list[Path]) -> list[str]:
        unit = self._build / "lint" / ("-".join(directory.relative_to(self._root).parts) + ".cpp")
        unit.parent.mkdir(exist_ok=True)
        unit.write_text(unit_text(files))
        # To clang-tidy every file is now a header, and it reports only on those that match. How a path
        # begins depends on who included the file.
        ours = "|".join(re.escape(f"/{file.parent.name}/{file.name}") + "$" for file in files)
        # A directory of headers alone has no flags of its own.
        flags = [flags for file, flags in self._flags.items() if self._directory_for(file) == directory]
        return ["clang-tidy-19", "--quiet", f"--config-file={self._root / '.clang-tidy'}",
                f"--header-filter={ours}", str(unit), "--", "-w", *merged(flags or self._flags.values())]
