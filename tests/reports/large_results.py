"""Writes large synthetic result files. As a program, measures `lockstep report` on a million records."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from samples import END, ENVIRONMENT, check, timing

METHODS = ("shm", "tcp", "mpi", "mpich", "gloo")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all", "gather")


def a_timing(n, size, **fields):
    spread = {"time_low_us": 1.5 + n % 7, "time_high_us": 3.5 + n % 7, "launches_us": [1.5, 2.5 + n % 7, 9.5]}
    return timing(
        METHODS[n % 5], size, 2.5 + n % 7, collective=COLLECTIVES[n % 7], verified=True, **spread, **fields
    )


SHAPES = {
    "passing checks": lambda n: check(METHODS[n % 5], count=n, ranks=1 + n % 64),
    "distinct failures": lambda n: check(METHODS[n % 5], "fail", ranks=n, detail=f"<{n}> " * 20),
    "distinct sizes": lambda n: a_timing(n, n),
    "distinct series": lambda n: a_timing(n, 8, ranks=n),
    "steps": lambda n: {"kind": "step", "method": METHODS[n % 5], "step": n, "loss": 1 / n, "ranks": 2},
    "unknown kinds": lambda n: {"kind": f"kind {n % 999}", "text": f"&{n}" * 20},
}


def write(folder, count, shapes):
    with open(folder / "results.jsonl", "w") as file:
        file.write(json.dumps(ENVIRONMENT) + "\n")
        file.writelines(json.dumps(shapes[n % len(shapes)](n)) + "\n" for n in range(1, count + 1))
        file.write(json.dumps(END) + "\n")


def measure(name):
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), 1_000_000, list(SHAPES.values()) if name == "mixed" else [SHAPES[name]])
        start = time.monotonic()
        report = subprocess.Popen(
            [sys.executable, "-m", "lockstep", "report", scratch],
            cwd=Path(__file__).parents[2] / "reports",
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        usage = os.wait4(report.pid, 0)[2]
        times = f"{time.monotonic() - start:5.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
        page = Path(scratch, "report.html").stat().st_size
        print(f"{name:18} {times} {usage.ru_maxrss / 1024:5.0f} MiB, page {page / 1e6:.2f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*SHAPES, "mixed"]:
        measure(name)
