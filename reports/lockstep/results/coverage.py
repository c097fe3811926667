"""How far each method was checked."""

import re
from collections import Counter
from collections.abc import Callable

from lockstep.results.data_movement import why_no_data
from lockstep.results.fields import Record, name, positive

_OUT_OF_TIME = re.compile(r"(\d[\d,]{0,24}) cases?: they did not fit in the time limit")


class Coverage:
    """What `check` ran on each method, and what it did not get to."""

    def __init__(self) -> None:
        self.passed_all_reduce: set[str] = set()
        """The methods that passed a check of an allreduce in which data crossed."""
        self.incomplete: set[str] = set()
        """The methods of a run whose results are incomplete."""
        self._calls: Counter[str] = Counter()
        self._cases_out_of_time: Counter[str] = Counter()

    def add(self, kind: str, method: str, status: str, record: Record) -> None:
        """Takes a record of the suite `check`."""
        if kind == "check":
            self._calls[method] += int(positive(record, "calls") or 0)
            if (
                status == "pass"
                and record.get("collective") == "all_reduce"
                and not why_no_data(kind, record)
            ):
                self.passed_all_reduce.add(method)
        elif kind == "not_tested" and (found := _OUT_OF_TIME.match(name(record, "reason"))):
            self._cases_out_of_time[method] += int(found[1].replace(",", ""))

    def merge(self, other: "Coverage", named: Callable[[str], str]) -> None:
        self.passed_all_reduce.update(map(named, other.passed_all_reduce))
        self.incomplete.update(map(named, other.incomplete))
        for method, calls in other._calls.items():
            self._calls[named(method)] += calls
        for method, cases in other._cases_out_of_time.items():
            self._cases_out_of_time[named(method)] += cases

    def ran_out_of_time(self, method: str) -> bool:
        """Whether the time limit cut more of its check than ran."""
        return self._cases_out_of_time[method] > self._calls[method]
