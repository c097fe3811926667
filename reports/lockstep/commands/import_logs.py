"""Reads other tools' logs into a result file."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from lockstep.commands.expect import print_judgements
from lockstep.gates.expect import check_expectations
from lockstep.gates.expect_file import Expectations, read_expectations
from lockstep.logs import names
from lockstep.logs.model import Log, LoggedRun
from lockstep.logs.reader import TOOLS, read_log
from lockstep.logs.records import caveats, import_records, why_incomplete, why_unchecked
from lockstep.logs.storage import Storage
from lockstep.results.fields import Record
from lockstep.results.reader import FILE_NAME
from lockstep.results.run import Run
from lockstep.support.errors import BadInput, EarlierRun
from lockstep.support.files import new_folder, write_whole
from lockstep.support.secrets import mask_fields
from lockstep.support.text import counted


def _collective(text: str) -> str:
    name = names.collective_of_program(text) or names.collective(text)
    if name not in names.COLLECTIVES:
        raise argparse.ArgumentTypeError(
            f"unknown collective '{text}'; choose from {', '.join(names.COLLECTIVES)}"
        )
    return name


def _ranks(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 10**9):
        raise argparse.ArgumentTypeError(f"'{text}' is not a rank count; give a whole number from 1")
    return int(text)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help=f"Output of {TOOLS}; - is standard input")
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Folder for the results (default: a new one under lockstep-results/)",
    )
    parser.add_argument(
        "--collective", metavar="COLLECTIVE", type=_collective, help="For runs that do not name theirs"
    )
    parser.add_argument(
        "--ranks", metavar="N", type=_ranks, help="For runs that do not give their rank count"
    )
    parser.add_argument(
        "--method", metavar="NAME", help="What to call the library (default: the tool's, such as nccl or mpi)"
    )
    parser.add_argument(
        "--expect", metavar="FILE", help="Also fail if the logs miss these acceptance figures"
    )
    parser.epilog = f"COLLECTIVE is one of: {', '.join(names.COLLECTIVES)}"


def _fill_in(run: LoggedRun, options: argparse.Namespace) -> list[str]:
    """Fills in what the log does not say. Returns remarks on what is still unknown, or was overruled."""
    remarks = []
    if run.is_method_guessed and not options.method:
        remarks.append("the log does not name its library, which is taken to be nccl; --method names another")
    run.method = options.method or run.method
    for flag in ("collective", "ranks"):
        said, given = getattr(run, flag), getattr(options, flag)
        if said is None and given is None and run.rows.last and "collective" not in run.rows.last.extra:
            remarks.append(f"the log does not give the {flag}; --{flag} does")
        elif said is None:
            setattr(run, flag, given)
        elif given not in (None, said):
            remarks.append(f"--{flag} {given} is not used: the log says {said}")
    return remarks


def _outcome(run: LoggedRun) -> str:
    wrong = run.rows.first_wrong
    if wrong or run.failure:
        rows = f"wrong values at {wrong.bytes} bytes (line {wrong.line})" if wrong else ""
        return "FAILED: " + "; ".join(filter(None, (rows, run.failure.replace("\n", " "))))
    if reason := why_incomplete(run):
        return f"INCOMPLETE: {reason}"
    is_validated = any(wrong is not None for wrong in run.rows.wrong_by_case.values())
    return "timed, not checked" if why_unchecked(run, is_validated) else "passed"


def _describe(log: Log, options: argparse.Namespace) -> list[str]:
    lines = [log.name]
    for run in log.runs:
        remarks = _fill_in(run, options) + run.left_out + caveats(run)
        facts = (
            run.tool,
            run.collective,
            run.memory and f"{run.memory} buffers",
            run.ranks and counted(run.ranks, "rank"),
            counted(len(run.rows), "timing"),
        )
        lines.append(f"  line {run.line}: {', '.join(str(fact) for fact in facts if fact)}: {_outcome(run)}")
        lines += [f"    {remark}" for remark in remarks]
    if log.shards:
        failed = sum(shard["status"] not in ("pass", "skip") for shard in log.shards)
        lines.append(f"  {counted(len(log.shards), 'test')}, {failed} failed")
    if log.shard_settings:
        lines.append(f"  the timeouts of {counted(len(log.shard_settings), 'test')}")
    if log.unread_count:
        ending = ", among them:" if log.unread_count > len(log.unread) else ":"
        lines.append(f"  {counted(log.unread_count, 'unreadable line')}{ending}")
        lines += [f"    {number}: {text}" for number, text in sorted(log.unread)]
    return lines


class _Results:
    """Judges the records on their way to the file, so that no list of them is ever made."""

    def __init__(self, expectations: Expectations | None) -> None:
        self._expectations = expectations
        self._run = Run(Path(FILE_NAME), "import")
        self.judgements: list[Record] = []
        self.status = ""

    def _line(self, record: Record) -> str:
        mask_fields(record)
        if self._expectations or record["kind"] != "timing" or record["wrong"]:
            self._run.add(record)
        return json.dumps(record) + "\n"

    def lines(self, logs: list[Log]) -> Iterator[str]:
        yield from map(self._line, import_records(logs))
        self.judgements = check_expectations(self._expectations, self._run) if self._expectations else []
        yield from map(self._line, self.judgements)
        self.status = "fail" if self._run.failures.count else "interrupted" if self._run.gaps else "pass"
        yield self._line({"kind": "end", "status": self.status})


def execute(options: argparse.Namespace) -> int:
    if options.out and any((options.out / name).exists() for name in (FILE_NAME, "report.html")):
        raise EarlierRun(options.out)
    expectations = read_expectations(options.expect) if options.expect is not None else None
    results = _Results(expectations)
    with contextlib.closing(Storage(has_expectations=expectations is not None)) as storage:
        logs = [read_log(path, storage) for path in dict.fromkeys(options.files)]
        if not any(log.runs or log.shards for log in logs):
            raise BadInput("a list of tests holds no results; also give the file from `ctest --output-junit`")
        summary = [line for log in logs for line in _describe(log, options)]
        path = (options.out or new_folder("import")) / FILE_NAME
        write_whole(path, results.lines(logs))
    print(*summary, sep="\n")
    print_judgements(results.judgements)
    print(path.absolute())
    return 0 if results.status == "pass" else 1
