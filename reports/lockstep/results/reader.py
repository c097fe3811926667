"""Reads DIR/results.jsonl."""

import json
import os
from pathlib import Path

from lockstep.results.fields import Malformed, Record
from lockstep.results.run import Run
from lockstep.support.errors import BadInput
from lockstep.support.files import TextFile
from lockstep.support.secrets import mask_fields
from lockstep.support.text import counted, listed, show

SCHEMA = 1
FILE_NAME = "results.jsonl"
MOST_RUNS = 1000
MOST_RECORDS = 10_000_000


def find_results(path: Path) -> list[Path]:
    """A result file, a run's folder, or a folder of runs' folders."""
    try:
        if not path.is_dir():
            if not path.exists():
                raise BadInput(f"'{path}' does not exist; give a folder that holds {FILE_NAME}")
            return [path]
        for pattern in (FILE_NAME, f"{FILE_NAME}.gz", f"*/{FILE_NAME}"):
            if found := sorted(path.glob(pattern)):
                return found
    except OSError as error:
        raise BadInput(f"cannot read '{path}': {error.strerror}") from None
    raise BadInput(f"'{path}' holds no {FILE_NAME}; give the --out folder of a run or of `lockstep import`")


def read_runs(paths: list[Path]) -> list[Run]:
    files = list({file.resolve(): file for path in paths for file in find_results(path)}.values())
    if len(files) > MOST_RUNS:
        raise BadInput(f"{len(files)} runs are more than the limit of {MOST_RUNS}; name fewer")
    return [
        _fill(Run(file, label, len(files) > 1)) for file, label in zip(files, _labels(files), strict=True)
    ]


def _labels(files: list[Path]) -> list[str]:
    """As many of each path's last parts as tell the runs apart."""
    paths = [Path(os.path.abspath(f.parent if f.name.startswith(FILE_NAME) else f)).parts for f in files]
    for depth in range(1, max(map(len, paths)) + 1):
        labels = [show("/".join(parts[-depth:]), 200) for parts in paths]
        if len(set(labels)) == len(labels):
            return labels
    return [f"run {index + 1}" for index in range(len(files))]


def _parse(line: str) -> Record:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return mask_fields(record)  # an earlier version may have stored secrets
    except (ValueError, RecursionError):
        raise Malformed("it is not JSON") from None
    raise Malformed("it is not a JSON object")


def _require_known_schema(record: Record, path: Path) -> None:
    schema = record.get("schema", SCHEMA)
    if schema != SCHEMA:
        raise BadInput(
            f"'{path}' has schema {show(json.dumps(schema), 40)}, and this version reads schema {SCHEMA}; "
            "a newer schema needs a newer Lockstep"
        )


def _fill(run: Run) -> Run:
    path = run.path
    file = TextFile(os.path.abspath(path))
    unreadable: list[str] = []
    count = 0
    for number, line in enumerate(file, 1):
        if number > MOST_RECORDS:
            raise BadInput(f"'{path}' has more than {MOST_RECORDS:,} records; split it")
        if not line.strip(" \t\n\x00\x1a"):
            continue
        try:
            record = _parse(line)
            if record.get("kind") == "environment":
                _require_known_schema(record, path)
            run.add(record)
        except Malformed as problem:
            count += 1
            if len(unreadable) < 3:
                unreadable.append(f"line {number}: {problem}")
    if not run.kinds:
        why = f"{unreadable[0]}; for another tool's log, use `lockstep import`" if count else "it is empty"
        raise BadInput(f"'{path}' holds no results ({why})")
    if run.is_open or file.cut_off:
        run.gaps.append("The results stop without an end record: the run was killed, or is still going.")
    if count:
        run.gaps.append(
            f"{counted(count, 'line')} of {show(path.name)} could not be read ({listed(unreadable)})."
        )
    if run.gaps:
        run.coverage.incomplete = {method for method, _, _ in run.status_counts}
    return run
