"""Writes report.html for one run, or for several together."""

import argparse
import sys
from pathlib import Path

from lockstep.commands.pages import NoPlotting, importing_pages
from lockstep.report.choice import render_table
from lockstep.report.junit import render_junit
from lockstep.report.markdown import render_markdown
from lockstep.report.spreadsheet import render_csv
from lockstep.report.summary import Summary
from lockstep.results.reader import FILE_NAME, read_runs
from lockstep.results.run import Run
from lockstep.support.errors import BadInput, EarlierRun
from lockstep.support.files import new_folder, write_whole

_FORMATS = {"markdown": render_markdown, "junit": render_junit, "csv": render_csv}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="DIR", type=Path, nargs="+", help="A run's folder, or a folder of runs"
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        help="Folder for the page (default: the run's; for several, a new one)",
    )
    parser.add_argument(
        "--table",
        action="store_true",
        help="Print the table of methods, in place of the verdict and the path",
    )
    for name in _FORMATS:
        parser.add_argument(
            f"--{name}", metavar="FILE", type=Path, help="Also write the verdict in this format"
        )


def _output_folder(asked: Path | None, runs: list[Run]) -> Path:
    if asked is None:
        return runs[0].path.parent if len(runs) == 1 else new_folder("report")
    there = (asked / FILE_NAME).resolve()
    if there.exists() and all(run.path.resolve() != there for run in runs):
        raise EarlierRun(asked)
    return asked


def _write_other_formats(options: argparse.Namespace, summary: Summary, page: Path) -> None:
    paths: dict[str, Path] = {name: path for name in _FORMATS if (path := getattr(options, name))}
    taken = {page.resolve(), *(run.path.resolve() for run in summary.runs)}
    for name, path in paths.items():
        if path.resolve() in taken or path.name == FILE_NAME:
            raise BadInput(f"--{name} would overwrite '{path}'; give it a file of its own")
        taken.add(path.resolve())
    for name, path in paths.items():
        write_whole(path, _FORMATS[name](summary))


def execute(options: argparse.Namespace) -> int:
    runs = read_runs(options.runs)
    summary = Summary(runs)
    status = 0 if summary.whole.outcome.is_accepted else 1
    page = _output_folder(options.out, runs) / "report.html"
    _write_other_formats(options, summary, page)
    if options.table:
        print(render_table(summary.choice), flush=True)
    try:
        with importing_pages():
            from lockstep.report.page import render_page
        write_whole(page, render_page(summary))
    except NoPlotting as error:
        if not options.table:
            raise
        print(f"lockstep: no page was written: {error}", file=sys.stderr)
    if not options.table:
        for verdict in summary.verdicts + [summary.whole] * (len(runs) > 1):
            label = f"{verdict.run.label}: " if len(runs) > 1 else ""
            print(f"{label}{verdict.word}: {verdict.headline}", file=sys.stderr)
        print(page.absolute())
    return status
