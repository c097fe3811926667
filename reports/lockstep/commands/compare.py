"""Finds regressions between two runs, and exits 1 if NEW has any."""

import argparse
from pathlib import Path

from lockstep.commands.arguments import percentage
from lockstep.gates.compare import Comparison, compare
from lockstep.results.reader import read_runs
from lockstep.text import counted

_MOST_LINES = 60
_DRIFT = (
    "One run a side cannot tell a slower build from a machine that changed in between. To be sure,\n"
    "run the two in turns about ten times, each into a folder under OLD and NEW, and compare those."
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", type=Path, help="A run's folder, or a folder of repeated runs")
    parser.add_argument("new", metavar="NEW", type=Path, help="The same")
    parser.add_argument(
        "--threshold",
        metavar="PERCENT",
        type=percentage,
        default=0.1,
        help="The slowdown that matters (default 10)",
    )


def _print_section(title: str, lines: list[str]) -> None:
    if lines:
        rest = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
        print(title, *lines[:_MOST_LINES], *rest, sep="\n  ", end="\n\n")


def _verdict(found: Comparison, threshold: float) -> str:
    scope = f"{counted(found.cases, 'check')} and {counted(found.curves, 'timing curve')}"
    if found.regressions:
        return f"REGRESSION: {len(found.regressions):,} found, comparing {scope}."
    if found.unjudged:
        return f"NOT JUDGED: not everything could be compared; no regression in {scope}."
    return f"NO REGRESSION in {scope}, at a threshold of {100 * threshold:g}%."


def execute(options: argparse.Namespace) -> int:
    old, new = read_runs([options.old]), read_runs([options.new])
    found = compare(old, new, options.threshold)
    _print_section("The two sides differ in:", found.differences)
    _print_section("Compared:", found.remarks)
    _print_section("Not compared:", found.unjudged)
    _print_section("Regressions:", found.regressions)
    if found.is_slower and len(old) == len(new) == 1:
        print(_DRIFT, end="\n\n")
    print(_verdict(found, options.threshold))
    return 1 if found.regressions or found.unjudged else 0
