"""Methods against suites."""

from collections import Counter
from dataclasses import dataclass

from lockstep.results.findings import ALLOWED
from lockstep.results.run import Run
from lockstep.results.verdict import is_failure, method_verdicts

_MOST_ROWS = 200
_MOST_SUITES = 12
_SUITE_ORDER = {
    suite: index
    for index, suite in enumerate(("links", "check", "bench", "train", "drill", "audit", "expect"))
}
_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "timeout": "timed out",
    "skip": "skipped",
    "note": "noted",
    "known": ALLOWED,
}


@dataclass(frozen=True)
class Cell:
    """How one method did in one suite."""

    status: str
    """fail, known, pass, measured or skip: the worst that happened."""
    text: str


@dataclass(frozen=True)
class Matrix:
    """A row for each method, and a column for each suite."""

    columns: list[tuple[str, str]]
    """(suite, run's label)"""
    rows: list[tuple[str, list[Cell]]]
    rows_left_out: int


def summarise(counts: Counter[str], is_proven: bool) -> Cell:
    """Nothing is green on a method that is wrong elsewhere, or that moved no data."""
    if any(map(is_failure, counts)):
        status = "fail"
    else:
        status = next((status for status in ("known", "pass", "measured") if counts[status]), "skip")
    if status == "pass" and not is_proven:
        status = "measured"
    if set(counts) <= {"skip", "left_out"}:
        return Cell(status, "not tested")
    ordered = sorted(counts, key=lambda each: (not is_failure(each), each != "known", each != "pass"))[:6]
    parts = [f"{counts[each]:,} {_WORDS.get(each, each)}" for each in ordered if each != "left_out"]
    return Cell(status, ", ".join(parts + ["some left out"] * ("left_out" in counts)))


def counts_by_cell(run: Run) -> dict[tuple[str, str], Counter[str]]:
    """By (method, suite)."""
    cells: dict[tuple[str, str], Counter[str]] = {}
    for (method, suite, status), count in run.status_counts.items():
        # An unavailable method is a row, and hosts that were left out are in the verdict.
        if not (status == "left_out" and suite in ("all", "hosts")):
            cells.setdefault((method, suite), Counter())[status] += count
    return cells


def method_matrix(runs: list[Run]) -> Matrix:
    cells = [counts_by_cell(run) for run in runs]
    suites = sorted(
        dict.fromkeys(suite for found in cells for _, suite in found), key=lambda s: _SUITE_ORDER.get(s, 99)
    )
    columns = [
        (suite, index)
        for suite in suites[:_MOST_SUITES]
        for index, found in enumerate(cells)
        if any(its == suite for _, its in found)
    ]
    unavailable = {method for run in runs for method in run.unavailable_methods}
    methods = dict.fromkeys([*(method for found in cells for method, _ in found), *sorted(unavailable)])
    ordered = sorted(methods, key=lambda method: (not method, method in unavailable))
    judged = [method_verdicts(run) for run in runs]

    def cell(method: str, suite: str, index: int) -> Cell:
        is_proven = judged[index].get(method, "right") == "right"
        return summarise(cells[index].get((method, suite), Counter()), is_proven)

    rows = [
        (method, [cell(method, suite, index) for suite, index in columns])
        for method in ordered[: min(_MOST_ROWS, 5000 // max(1, len(columns)) + 1)]
    ]
    rows = [row for row in rows if row[0] or any(cell.status != "skip" for cell in row[1])]
    return Matrix(
        [(suite, runs[index].label) for suite, index in columns], rows, max(0, len(ordered) - len(rows) - 1)
    )
