"""Methods against suites."""

from collections import Counter
from dataclasses import dataclass

from lockstep.results.findings import ALLOWED
from lockstep.results.run import Run
from lockstep.results.verdict import is_failure, method_verdicts

_MOST_ROWS = 200
_MOST_SUITES = 12
_SUITE_ORDER = ("links", "check", "bench", "train", "drill", "audit", "expect")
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


class Matrix:
    """A row for each method, and a column for each suite of each run."""

    def __init__(self, runs: list[Run]) -> None:
        cells = {run: counts_by_cell(run) for run in runs}
        suites = dict.fromkeys([*_SUITE_ORDER, *(suite for run in runs for _, suite in cells[run])])
        tried = {(suite, run) for run in runs for _, suite in cells[run]}
        shown = [suite for suite in suites if any((suite, run) in tried for run in runs)][:_MOST_SUITES]
        self.columns = [(suite, run) for suite in shown for run in runs if (suite, run) in tried]
        unavailable = {method for run in runs for method in run.unavailable_methods}
        methods = dict.fromkeys([*(method for run in runs for method, _ in cells[run]), *sorted(unavailable)])
        ordered = sorted(methods, key=lambda method: (not method, method in unavailable))
        judged = {run: method_verdicts(run) for run in runs}

        def cell(method: str, suite: str, run: Run) -> Cell:
            is_proven = judged[run].get(method, "right") == "right"
            return summarise(cells[run].get((method, suite), Counter()), is_proven)

        rows = [
            (method, [cell(method, suite, run) for suite, run in self.columns])
            for method in ordered[: min(_MOST_ROWS, 5000 // max(1, len(self.columns)) + 1)]
        ]
        self.rows = [row for row in rows if row[0] or any(cell.status != "skip" for cell in row[1])]
        self.rows_left_out = max(0, len(ordered) - len(self.rows) - 1)
