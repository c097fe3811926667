"""What one result file adds up to. Memory grows with the distinct cases, not with the text."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lockstep.results.fields import Malformed, Record, name, number, whole
from lockstep.results.findings import HARMLESS, Findings
from lockstep.results.timings import Timings
from lockstep.text import counted, show

_MOST_KEPT = 2000
_MOST_KINDS = 40
_SUITE_OF_KIND = {
    "finding": "check",
    "timing": "bench",
    "training": "train",
    "accumulation": "train",
    "shard": "shards",
    "expectation": "expect",
}
_MILDNESS = {"skip": 3, "note": 3, "pass": 2, "known": 1}


class Case(NamedTuple):
    """Something that passes or fails, named so that another run's can be matched with it."""

    suite: str
    method: str
    subject: str
    dtype: str
    op: str
    ranks: int

    def __str__(self) -> str:
        words = (self.method, self.subject, self.dtype, self.op)
        text = " ".join(word for word in words if word not in ("", "none"))
        return f"{self.suite} {text}".strip() + (f", {counted(self.ranks, 'rank')}" if self.ranks else "")


class Step(NamedTuple):
    step: int
    loss: float | None
    ranks: int


def worst(first: str, second: str) -> str:
    """The status of a case that has had both."""
    return second if _MILDNESS.get(second, 0) < _MILDNESS.get(first, 0) else first


@dataclass
class Run:
    path: Path
    label: str
    environment: Record = field(default_factory=dict)
    cases: dict[Case, str] = field(default_factory=dict)
    tally: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Records by (method, suite, status). A figure that nothing judged has the status "measured"."""
    failures: Findings = field(default_factory=Findings)
    known_bugs: Findings = field(default_factory=Findings)
    timings: Timings = field(default_factory=Timings)
    steps: dict[tuple[str, str], list[Step]] = field(default_factory=lambda: defaultdict(list))
    """By (method, model)."""
    records: dict[str, list[Record]] = field(default_factory=dict)
    """The first records of each kind that has no summary of its own."""
    kinds: Counter[str] = field(default_factory=Counter)
    skipped: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Records by (method, suite, reason)."""
    gaps: list[str] = field(default_factory=list)
    """Why the results are incomplete."""
    is_open: bool = True
    oversubscribed: bool = False

    def of_kind(self, kind: str) -> list[Record]:
        return self.records.get(kind, [])

    def add(self, record: Record) -> None:
        kind = name(record, "kind")
        if not kind:
            raise Malformed("it has no 'kind'")
        if kind == "step":
            self._add_step(record)
        elif kind == "environment":
            self._begin(record)
        elif kind not in ("check", "timing"):
            self._keep(kind, record)
        self.kinds[kind] += 1
        if kind == "end":
            self._end(record)
        elif self._judge(kind, record) in ("", "pass", "note") and kind == "timing":
            self._add_timing(record)

    def _begin(self, record: Record) -> None:
        if self.is_open and self.environment and record.get("started") != self.environment.get("started"):
            self.gaps.append("A run in this file has no end record before the next one begins.")
        self.environment = {**self.environment, **record}
        self.is_open = True

    def _end(self, record: Record) -> None:
        self.is_open = False
        status = name(record, "status")
        if status in ("interrupted", "incomplete"):
            self.gaps.append(show(record.get("reason")) or "The run was interrupted.")
        elif status != "pass" and not self.failures.count:
            detail = (
                show(record.get("reason"))
                or f"The run ended with the status '{status}'. Its output says why."
            )
            self.failures.add(record, "run", "fail", detail)

    def _keep(self, kind: str, record: Record) -> None:
        if kind in self.records or len(self.records) < _MOST_KINDS:
            kept = self.records.setdefault(kind, [])
            if len(kept) < _MOST_KEPT:
                kept.append(record)

    def _add_step(self, record: Record) -> None:
        step = whole(record, "step")
        if step is None:
            raise Malformed("a step needs 'step'")
        key = (name(record, "method"), name(record, "model"))
        self.steps[key].append(Step(step, number(record, "loss"), whole(record, "ranks") or 0))

    def _add_timing(self, record: Record) -> None:
        self.timings.add(record)
        self.oversubscribed |= record.get("oversubscribed") is True
        if record.get("verified") is not True:
            self.tally[name(record, "method"), "bench", "measured"] += 1

    def _judge(self, kind: str, record: Record) -> str:
        status, detail = self._status(kind, record)
        if not status:
            return status
        method = name(record, "method")
        suite = name(record, "stage") or _SUITE_OF_KIND.get(kind, kind)
        if status not in HARMLESS:
            self.failures.add(record, suite, status, detail)
        elif status == "known":
            self.known_bugs.add(record, suite, status)
        elif status == "skip":
            self._skip(record, method, suite)
        self.tally[method, suite, status] += 1
        if kind != "not_tested":
            subject = (
                name(record, "collective")
                or name(record, "check")
                or name(record, "name")
                or name(record, "model")
            )
            case = Case(
                suite, method, subject, name(record, "dtype"), name(record, "op"), whole(record, "ranks") or 0
            )
            self.cases[case] = worst(self.cases.get(case, status), status)
        return status

    def _skip(self, record: Record, method: str, suite: str) -> None:
        reason = show(record.get("reason") or record.get("detail") or record.get("message"), 600)
        is_kept = len(self.skipped) < _MOST_KEPT or (method, suite, reason) in self.skipped
        self.skipped[(method, suite, reason) if is_kept else ("", suite, "further reasons")] += 1

    def _status(self, kind: str, record: Record) -> tuple[str, str]:
        """Empty for a record that passes no judgement. The second is a detail that the record lacks."""
        if kind == "failure":
            return "fail", ""
        if record.get("replicas_equal") is False:
            return "fail", "The ranks ended with different weights."
        if record.get("status") != "known" and (number(record, "wrong") or 0) > 0:
            return "fail", show(record.get("detail")) or f"{counted(int(record['wrong']), 'wrong value')}."
        if status := name(record, "status"):
            return status, ""
        if kind == "check":
            raise Malformed("a check needs 'status'")
        if kind == "not_tested":
            return "skip", ""
        if kind == "training":
            steps = self.steps.get((name(record, "method"), name(record, "model")))
            if steps and steps[-1].loss is None:
                return "fail", f"The loss at the last step, {steps[-1].step}, is not finite."
            return "pass", ""
        return ("pass" if record.get("verified") is True else ""), ""
