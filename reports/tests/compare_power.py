"""Measures how often `lockstep compare` is wrong, on real timings of one build. Needs a quiet machine.

Usage: compare_power.py LOCKSTEP [RUNS_A_SIDE [LAUNCHES_A_RUN]]
The planted slowdown multiplies the recorded times of the new side, whose runs are its own, by 1.2.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

COMPARISONS = 20
SLOWDOWN = 1.2


def slow_down(source, target):
    records = [json.loads(line) for line in (source / "results.jsonl").read_text().splitlines()]
    for timing in (record for record in records if record["kind"] == "timing"):
        timing["time_us"] *= SLOWDOWN
        timing["launches_us"] = [time * SLOWDOWN for time in timing["launches_us"]]
    target.mkdir(parents=True)
    (target / "results.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def alarms(lockstep, runs, launches, folder):
    sweep = [
        "bench",
        "all_reduce",
        "-e",
        "2M",
        "-f",
        "4",
        "-N",
        str(launches),
        "--time",
        str(0.005 * launches),
    ]
    for turn in map(str, range(runs)):
        for side in ("old", "new"):
            subprocess.run([lockstep, *sweep, "--out", folder / side / turn], check=True, capture_output=True)
        slow_down(folder / "new" / turn, folder / "slow" / turn)
    outputs = [
        subprocess.run(
            [lockstep, "compare", folder / "old", folder / side], capture_output=True, text=True
        ).stdout
        for side in ("new", "slow")
    ]
    return ["slower: " in output for output in outputs]


def main(lockstep, runs=10, launches=1):
    with tempfile.TemporaryDirectory() as scratch:
        found = [
            alarms(lockstep, int(runs), int(launches), Path(scratch, str(n))) for n in range(COMPARISONS)
        ]
    false, caught = map(sum, zip(*found, strict=True))
    print(f"of {COMPARISONS} comparisons: {false} false alarms, {caught} planted slowdowns caught")


if __name__ == "__main__":
    main(*sys.argv[1:])
