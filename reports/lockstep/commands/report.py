"""Writes report.html for one run, or for several side by side."""

import argparse
import sys
from pathlib import Path

from lockstep.report.junit import render_junit
from lockstep.report.markdown import render_markdown
from lockstep.report.spreadsheet import render_csv
from lockstep.results.reader import FILE_NAME, read_runs
from lockstep.results.run import Run
from lockstep.results.verdict import Verdict, overall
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


def _render_page(verdicts: list[Verdict]) -> str:
    try:
        from lockstep.report.page import render_page  # only the page needs more than the standard library
    except ModuleNotFoundError as error:
        raise BadInput(
            f"the page needs matplotlib and Jinja2, and {sys.executable} has no module '{error.name}'; "
            "run `pip install matplotlib Jinja2`, or install Debian's python3-matplotlib and python3-jinja2"
        ) from None
    return render_page(verdicts)


def _write_other_formats(options: argparse.Namespace, verdicts: list[Verdict], page: Path) -> None:
    paths: dict[str, Path] = {name: path for name in _FORMATS if (path := getattr(options, name))}
    taken = {page.resolve(), *(verdict.run.path.resolve() for verdict in verdicts)}
    for name, path in paths.items():
        if path.resolve() in taken or path.name == FILE_NAME:
            raise BadInput(f"--{name} would overwrite '{path}'; give it a file of its own")
        taken.add(path.resolve())
    for name, path in paths.items():
        write_whole(path, _FORMATS[name](verdicts))


def execute(options: argparse.Namespace) -> int:
    runs = read_runs(options.runs)
    verdicts = [Verdict(run) for run in runs]
    page = _output_folder(options.out, runs) / "report.html"
    _write_other_formats(options, verdicts, page)
    write_whole(page, _render_page(verdicts))
    for verdict in verdicts:
        label = f"{verdict.run.label}: " if len(runs) > 1 else ""
        print(f"{label}{verdict.word}: {verdict.headline}", file=sys.stderr)
    print(page.absolute())
    return 0 if overall(verdicts).is_accepted else 1
