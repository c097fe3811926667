"""Measures what `lockstep compare` says of real timings of one build. Needs a quiet machine.

Usage: compare_power.py LOCKSTEP [SECONDS]
It times runs for that long (default 150), and prints the counts in docs/reference/performance.md.
A planted slowdown multiplies the recorded times of the new side, whose runs are its own.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "reports"))

from lockstep.gates.compare import compare
from lockstep.results.reader import read_runs

SLOWDOWNS = (1, 1.2, 4)
TURNS = 10


def measure(lockstep, launches, seconds, folder):
    """The folders of as many runs as fit."""
    sweep = ["bench", "all_reduce", "-e", "2M", "-f", "4", "-N", launches, "--time", 0.005 * launches]
    end, runs = time.monotonic() + seconds, []
    while time.monotonic() < end:
        runs.append(folder / f"{launches}-{len(runs)}")
        subprocess.run([lockstep, *map(str, sweep), "--out", runs[-1]], check=True, capture_output=True)
    return runs


def slowed(source, factor):
    records = [json.loads(line) for line in (source / "results.jsonl").read_text().splitlines()]
    for timing in (record for record in records if record["kind"] == "timing"):
        timing["time_us"] *= factor
        timing["launches_us"] = [time * factor for time in timing["launches_us"]]
    target = source / "slowed.jsonl"
    target.write_text("".join(json.dumps(record) + "\n" for record in records))
    return target


def verdict(old, new, factor):
    found = compare(read_runs(old), read_runs([slowed(run, factor) for run in new]), 0.1)
    return "REGRESSION" if found.regressions else "NOT JUDGED" if found.unjudged else "NO REGRESSION"


def print_rows(title, sides):
    for factor in SLOWDOWNS:
        counts = Counter(verdict(old, new, factor) for old, new in sides)
        cells = [title, "none" if factor == 1 else f"×{factor}"]
        cells += [counts[word] for word in ("REGRESSION", "NOT JUDGED", "NO REGRESSION")]
        print("|", " | ".join(map(str, cells)), "|")


def one_after_another(runs):
    return [([old], [new]) for old, new in itertools.pairwise(runs)]


def main(lockstep, seconds=150):
    with tempfile.TemporaryDirectory() as scratch:
        short = measure(lockstep, 1, 0.65 * float(seconds), Path(scratch))
        long = measure(lockstep, 9, 0.35 * float(seconds), Path(scratch))
        print("| Each side | Planted slowdown | REGRESSION | NOT JUDGED | NO REGRESSION |")
        print("|---|---|---|---|---|")
        sittings = [short[end - 2 * TURNS : end] for end in range(2 * TURNS, len(short) + 1, 2 * TURNS)]
        print_rows(f"{TURNS} runs of one launch, in turns", [(runs[0::2], runs[1::2]) for runs in sittings])
        print_rows("One run of 9 launches, straight after the other", one_after_another(long))
        print_rows("One run of one launch, straight after the other", one_after_another(short[:201]))


if __name__ == "__main__":
    main(*sys.argv[1:])
