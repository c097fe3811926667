"""Whether each method is right. The headline, the tables and every format take it from here."""

import enum

from lockstep.results.findings import ALLOWED, Severity, is_failure
from lockstep.results.run import Run

OUT_OF_TIME = "the time limit cut most of the check"
# A bad host or a missed figure is no fault of the method.
_OTHER_SUITES = ("links", "expect")


class MethodVerdict(enum.Enum):
    """In the order in which a headline names them."""

    RIGHT = "right"
    ALLOWED = ALLOWED
    PARTLY_CHECKED = "partly checked"
    INCOMPLETE = "incomplete"
    ONE_RANK = "one rank only"
    EMPTY_CALLS = "empty calls only"
    ONE_RANK_AND_EMPTY_CALLS = "one rank and empty calls only"
    NOT_CHECKED = "not checked"
    WRONG = "wrong"
    FAILED = "failed"

    @property
    def tag(self) -> str:
        """As the table of methods has it."""
        if self is MethodVerdict.ALLOWED:
            return "wrong, allowed"
        return self.name if self.is_failure else self.value

    @property
    def is_failure(self) -> bool:
        return self in (MethodVerdict.WRONG, MethodVerdict.FAILED)

    @property
    def moved_no_data(self) -> bool:
        return self in (
            MethodVerdict.ONE_RANK,
            MethodVerdict.EMPTY_CALLS,
            MethodVerdict.ONE_RANK_AND_EMPTY_CALLS,
        )

    @property
    def is_trusted(self) -> bool:
        """Whether something shows that it moves data, and nothing failed but what was allowed."""
        return not (self.is_failure or self.moved_no_data or self is MethodVerdict.NOT_CHECKED)

    @property
    def voids_passes(self) -> bool:
        """Whether the checks that it passed say little: it is wrong elsewhere, or they moved no data."""
        return self.is_failure or self.moved_no_data or self is MethodVerdict.ALLOWED


def _verdict(run: Run, method: str, statuses: set[str], gave_wrong_values: bool) -> MethodVerdict:
    if any(map(is_failure, statuses)):
        return MethodVerdict.WRONG if gave_wrong_values else MethodVerdict.FAILED
    if "known" in statuses:
        return MethodVerdict.ALLOWED
    if "pass" not in statuses:
        return MethodVerdict.NOT_CHECKED
    if heading := run.data_movement.no_data_heading(method):
        return MethodVerdict(heading.lower())
    if method in run.coverage.incomplete:
        return MethodVerdict.INCOMPLETE
    if method not in run.coverage.passed_all_reduce or run.coverage.ran_out_of_time(method):
        return MethodVerdict.PARTLY_CHECKED
    return MethodVerdict.RIGHT


def method_verdicts(run: Run) -> dict[str, MethodVerdict]:
    """For each method that the run judged or has a name for."""
    statuses: dict[str, set[str]] = {}
    for method, suite, status in run.status_counts:
        if method and suite not in _OTHER_SUITES and status != "left_out":
            statuses.setdefault(method, set()).add(status)
    wrong = {
        finding.method
        for finding in run.failures.kept()
        if finding.severity is Severity.WRONG and finding.suite not in _OTHER_SUITES
    }
    return {
        method: _verdict(run, method, statuses.get(method, set()), method in wrong)
        for method in dict.fromkeys([*statuses, *run.names])
    }
