"""Checks what the unity build hides: that each C++ file compiles alone, and that folders include one way.

includes.py [--folders-only] FILE...

It takes paths from the repository's root, and the compile commands in build/.
"""

import functools
import graphlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SEARCH_PATH = [
    ROOT / it for it in (".", "lib/include", "collectives/include", "collectives/plugins", "tests/unit")
]


@functools.cache
def includes_of(file: Path) -> list[Path | None]:
    """What it includes, in order, with None for a header that is not ours."""
    found = []
    for name in re.findall(r'^#include ["<](.+)[">]', file.read_text(encoding="utf-8"), re.MULTILINE):
        places = (folder / name for folder in (file.parent, *SEARCH_PATH))
        found.append(next((place.resolve() for place in places if place.is_file()), None))
    return found


def included_by(file: Path) -> list[Path]:
    return [header for header in includes_of(file) if header]


def find_folder_cycle(files: list[Path]) -> list[Path]:
    """Folders that include each other, the first one again at the end, or none."""
    uses: dict[Path, set[Path]] = {}
    for file in files:
        uses.setdefault(file.parent, set()).update({it.parent for it in included_by(file)} - {file.parent})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def read_commands(build: Path) -> dict[Path, list[str]]:
    """For each C++ source, its compiler and flags. A united source stands for those that it includes."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        words, file = shlex.split(entry["command"]), Path(entry["file"])
        for source in included_by(file) if file.suffix == ".cxx" else [file]:
            if source.suffix == ".cpp":
                commands[source] = words[: words.index("-o")]
    return commands


def jobs_for(files: list[Path], commands: dict[Path, list[str]]) -> list[list[str]]:
    """Leaves out what this machine does not build, and a header that some source includes before all else."""
    includers: dict[Path, Path] = {}
    for source in commands:
        waiting = [source]
        while waiting:
            new = [header for header in included_by(waiting.pop()) if header not in includers]
            includers.update(dict.fromkeys(new, source))
            waiting += new
    proved = {first for source in commands.keys() & set(files) for first in includes_of(source)[:1]}
    jobs = []
    for file in files:
        if file in commands:
            jobs.append([*commands[file], str(file)])
        elif file in includers and file not in proved:
            jobs.append([*commands[includers[file]], "-x", "c++-header", str(file)])
    return jobs


def complaint_of(job: list[str]) -> str:
    """The build has given the warnings already."""
    done = subprocess.run([*job, "-fsyntax-only", "-w"], capture_output=True, text=True, timeout=600)
    return f"{job[-1]} does not compile alone:\n{done.stderr}" if done.returncode else ""


def main(arguments: list[str]) -> int:
    paths = [argument for argument in arguments if argument != "--folders-only"]
    files = [ROOT / path for path in paths]
    commands = read_commands(ROOT / "build")
    if any(path.startswith("python/") and path.endswith(".cpp") for path in paths):
        commands = read_commands(ROOT / "build-wheel") | commands  # Only the wheel's build has the binding.
    jobs = [] if "--folders-only" in arguments else jobs_for(files, commands)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = list(filter(None, pool.map(complaint_of, jobs)))
    if cycle := find_folder_cycle(files):
        complaints.append("These folders include each other: " + " -> ".join(map(str, cycle)))
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
