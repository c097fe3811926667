"""Measures the time and the peak memory of `lockstep import` on synthetic logs at and past its limits.

Usage: large_logs.py [SHAPE...]
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import sample_logs as logs

ROW = "{} 256 float sum -1 20.10 0.05 0.08 0 20.20 0.05 0.08 0\n"


def rows(count):
    yield logs.nccl(rows="", footer="")
    yield from (ROW.format(size) for size in range(1, count + 1))
    yield logs.FOOTER


def runs():
    ranks = "".join(f"# Rank {rank} on host{rank:070} device 0 [0] GPU\n" for rank in range(19))
    return [logs.SETTINGS + ranks + ROW.format(8) + logs.FOOTER] * 50_000


SHAPES = {
    "200,000 rows": lambda: rows(200_000),
    "1,250,000 rows": lambda: rows(1_250_000),
    "250,000 rows, --expect": lambda: rows(250_000),
    "50,000 runs": runs,
    "JSON at the limit": lambda: [
        '{"😀":[',
        *['{"a":{"b":"cdefghijklmnopqrstuvwxyz0123456"}},'] * 499_000,
        "0]}",
    ],
    "unclosed JSON": lambda: ['{"results":[\n', *['{"a":1},\n' * 1000] * 13_000],
}


def run(*arguments):
    package = Path(__file__).parents[2] / "reports"
    command = [sys.executable, "-m", "lockstep", *arguments]
    process = subprocess.Popen(command, cwd=package, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    return (
        f"{arguments[0]} exits {os.waitstatus_to_exitcode(status)}, {seconds:.0f} s of CPU, {memory:.0f} MiB"
    )


def measure(shape, folder):
    with gzip.open(folder / "job.log.gz", "wt", compresslevel=1, encoding="utf-8") as file:
        file.writelines(SHAPES[shape]())
    (folder / "site.toml").write_text("[[timing]]\nmax_time_us = 100\n")
    flags, out = ["--expect", folder / "site.toml"] if "--expect" in shape else [], folder / "out"
    print(f"{shape}: {run('import', folder / 'job.log.gz', '--out', out, *flags)}", flush=True)
    if out.exists() and not flags:
        print(f"  {run('report', out)}; {run('compare', out, out)}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, Path(scratch))
