"""Methods against suites."""

from collections import Counter
from dataclasses import dataclass

from lockstep.results.findings import ALLOWED, is_failure
from lockstep.results.method_verdict import MethodVerdict, method_verdicts
from lockstep.results.run import Run

_MOST_ROWS = 200
_MOST_SUITES = 12
_SUITE_ORDER = ("links", "check", "bench", "accumulation", "train", "reset", "drill", "audit", "expect")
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
        # An unavailable method, and hosts that were left out, are in the verdict.
        if not (status == "left_out" and suite in ("all", "hosts")):
            cells.setdefault((method, suite), Counter())[status] += count
    return cells


class Matrix:
    """A row for each method and a column for each suite, where something was tried."""

    def __init__(self, run: Run) -> None:
        cells, judged = counts_by_cell(run), method_verdicts(run)
        tried = [key for key, counts in cells.items() if set(counts) - {"skip", "left_out"}]
        suites = dict.fromkeys(suite for _, suite in tried)
        self.columns = [suite for suite in {**dict.fromkeys(_SUITE_ORDER), **suites} if suite in suites]
        del self.columns[_MOST_SUITES:]
        methods = sorted(dict.fromkeys(method for method, _ in tried), key=lambda method: not method)

        def cell(method: str, suite: str) -> Cell:
            verdict = judged.get(method, MethodVerdict.NOT_CHECKED)
            return summarise(cells.get((method, suite), Counter()), not verdict.voids_passes)

        self.rows = [(each, [cell(each, suite) for suite in self.columns]) for each in methods[:_MOST_ROWS]]
        self.rows_left_out = len(methods) - len(self.rows)
