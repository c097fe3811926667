"""Finds regressions between two runs, and exits 1 if NEW has any."""

import argparse
from pathlib import Path

from lockstep.commands.parser import percentage
from lockstep.gates.compare import Comparison, compare
from lockstep.results.reader import read_runs
from lockstep.support.text import counted

_MOST_LINES = 60
_MORE_RUNS = (
    "These runs cannot tell a slower build from noise, or from a machine whose speed changed in between.\n"
    "Run the two in turns ten times, or more if you did, each run into a folder of its own under OLD\n"
    "and NEW, and compare those two folders."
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
        comparing = f", comparing {scope}" if found.cases or found.curves else ""
        return f"REGRESSION: {len(found.regressions):,} found{comparing}."
    if not found.cases and not found.curves:
        return "NOT JUDGED: the two sides have nothing in common."
    if found.unjudged:
        return f"NOT JUDGED: not everything could be settled; no regression is proved in {scope}."
    return f"NO REGRESSION in {scope}, at a threshold of {100 * threshold:g}%."


def execute(options: argparse.Namespace) -> int:
    old, new = read_runs([options.old]), read_runs([options.new])
    found = compare(old, new, options.threshold)
    _print_section("The two sides differ in:", found.differences)
    _print_section("Compared:", found.remarks)
    _print_section("Not judged:", found.unjudged)
    _print_section("Regressions:", found.regressions)
    if found.needs_alternating_runs:
        print(_MORE_RUNS, end="\n\n")
    print(_verdict(found, options.threshold))
    return 1 if found.regressions or found.unjudged else 0
