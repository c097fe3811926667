"""Holds a finished run to a site's acceptance figures, or writes them from a run."""

import argparse
import json
from pathlib import Path

from lockstep.commands.parser import percentage
from lockstep.gates.expect import check_expectations, expectations_from
from lockstep.gates.expect_file import format_expectations, read_expectations
from lockstep.results.fields import Record
from lockstep.results.findings import is_failure
from lockstep.results.reader import read_runs
from lockstep.results.run import Run
from lockstep.results.verdict import Outcome, Verdict
from lockstep.support.errors import BadInput
from lockstep.support.files import write_whole
from lockstep.support.text import counted, printable

_DEFAULT_MARGIN = 0.25


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="The expectations, in TOML")
    parser.add_argument(
        "run", metavar="DIR", type=Path, nargs="?", help="A run; without one, only FILE is checked"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--write", action="store_true", help="Write FILE from the run, which must have passed"
    )
    # For `qualify` and `bench`, which call this before they end their run.
    action.add_argument("--record", action="store_true", help=argparse.SUPPRESS)
    action.add_argument("--list-allowed", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "--margin",
        metavar="PERCENT",
        type=percentage,
        help="With --write: the slowdown to allow (default 25)",
    )


def print_judgements(judgements: list[Record]) -> None:
    missed = [judgement for judgement in judgements if is_failure(judgement["status"])]
    for judgement in missed:
        subject = ": ".join(filter(None, (judgement["method"], judgement["name"])))
        print(printable(f"NOT MET  {subject}. {judgement['detail']}"))
    if judgements:
        print(f"{len(judgements) - len(missed)} of {counted(len(judgements), 'expectation')} met")


def _write(path: Path, run: Run, margin: float) -> int:
    if path.exists():
        raise BadInput(f"'{path}' exists, and is never overwritten; name a new file")
    verdict, expectations = Verdict(run), expectations_from(run, margin)
    if verdict.outcome in (Outcome.FAIL, Outcome.INCOMPLETE) or not expectations.methods:
        print(f"Nothing written: only a passing run can set expectations. {verdict.word}: {verdict.headline}")
        return 1
    write_whole(
        path, format_expectations(f"From the run {run.label}, allowing {margin:.0%} more time.", expectations)
    )
    print(path.absolute())
    return 0


def _append(judgements: list[Record], run: Run) -> None:
    try:
        with run.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(judgement) + "\n" for judgement in judgements)
    except OSError as error:
        raise BadInput(f"cannot write '{run.path}': {error.strerror}") from None


def _one_run(path: Path | None) -> Run:
    runs = read_runs([path]) if path else []
    if len(runs) != 1:
        raise BadInput("give the folder of one run after FILE")
    return runs[0]


def execute(options: argparse.Namespace) -> int:
    if options.write:
        return _write(Path(options.file), _one_run(options.run), options.margin or _DEFAULT_MARGIN)
    if options.margin:
        raise BadInput("--margin goes with --write")
    expectations = read_expectations(options.file)
    if options.list_allowed:
        print("".join(f"allow {each}\n" for each in expectations.allow), end="")
    if options.run is None and not options.record:
        return 0
    run = _one_run(options.run)
    run.allow(expectations.allow)
    judgements = check_expectations(expectations, run)
    print_judgements(judgements)
    if options.record:
        _append(judgements, run)
    elif (verdict := Verdict(run)).outcome is not Outcome.PASS:
        print(f"The run itself is {verdict.word}: {verdict.headline}")
        # Timings that nobody verified can still meet their bounds, but there must be something to meet.
        if not verdict.outcome.is_accepted and not (verdict.outcome is Outcome.UNCHECKED and judgements):
            return 1
    return 1 if any(is_failure(judgement["status"]) for judgement in judgements) else 0
