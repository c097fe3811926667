"""Finds regressions between two runs, and exits 1 if NEW has any."""

import argparse
from pathlib import Path

from lockstep.commands.pages import importing_pages
from lockstep.commands.parser import percentage
from lockstep.gates.compare import compare
from lockstep.results.reader import read_runs
from lockstep.support.files import write_whole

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
    parser.add_argument("--out", metavar="DIR", type=Path, help="Also write compare.html in this folder")


def _print_section(title: str, lines: list[str]) -> None:
    if lines:
        rest = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
        print(title, *lines[:_MOST_LINES], *rest, sep="\n  ", end="\n\n")


def execute(options: argparse.Namespace) -> int:
    old, new = read_runs([options.old]), read_runs([options.new])
    found = compare(old, new, options.threshold)
    changed = [f"{key}: {before} before; {now} now" for key, before, now in found.settings if before != now]
    _print_section("The two sides differ in:", changed + found.differences)
    _print_section("Compared:", found.remarks)
    _print_section("Not judged:", found.unjudged)
    _print_section("Regressions:", found.regressions)
    if found.needs_alternating_runs:
        print(_MORE_RUNS, end="\n\n")
    if options.out:
        with importing_pages():
            from lockstep.report.page import render_comparison
        page = options.out / "compare.html"
        write_whole(page, render_comparison(found, old, new))
        print(page.absolute())
    print(found.word + found.reason)
    return 1 if found.regressions or found.unjudged else 0
