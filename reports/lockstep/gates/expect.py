"""Holds a run to expectations, and derives expectations from a run."""

import math
from collections.abc import Iterator

from lockstep.gates.expect_file import Expectations, TimingRule
from lockstep.gates.expect_names import is_method, matches
from lockstep.results.fields import Record, items, name
from lockstep.results.findings import ALLOWED, is_failure
from lockstep.results.method_verdict import MethodVerdict, method_verdicts
from lockstep.results.run import Run
from lockstep.results.timings import Point, Series
from lockstep.support.text import listed, show, size

_BANDWIDTH_FROM = 1 << 16
_OWN_TRANSPORTS = ("shm", "tcp")


def _judgement(title: str, method: str | None, is_met: bool, detail: str) -> Record:
    status = "pass" if is_met else "fail"
    return {"kind": "expectation", "name": title, "method": method, "status": status, "detail": detail}


def _working_methods(run: Run) -> list[str]:
    seen = [(method, status) for method, suite, status in run.status_counts if method and suite != "expect"]
    ran = dict.fromkeys(method for method, status in seen if status in ("pass", "known", "measured"))
    failed = {method for method, status in seen if is_failure(status)}
    return [method for method in ran if method not in failed]


def _require_method(wanted: str, run: Run) -> Record:
    working = _working_methods(run)
    if not any(is_method(wanted, method) for method in working):
        missing = f"It did not run, or it failed. The methods that worked: {listed(working) or 'none'}."
        return _judgement("required method", wanted, False, missing)
    if MethodVerdict.ALLOWED in (
        its for method, its in method_verdicts(run).items() if is_method(wanted, method)
    ):
        return {**_judgement("required method", wanted, True, f"It ran, and is {ALLOWED}."), "status": "note"}
    return _judgement("required method", wanted, True, "It ran, and nothing failed.")


def _transports(wanted: str, run: Run) -> list[list[str]]:
    """What each run of the method used."""
    groups = [r for r in run.of_kind("group") if is_method(wanted, name(r, "method"))]
    # A group of one, or one that made no call, has used none.
    records = [r for r in groups if items(r, "transports")] or [
        r
        for r in run.of_kind("method")
        if is_method(wanted, name(r, "method")) and r.get("available") is not False
    ]
    own = [engine for engine in _OWN_TRANSPORTS if is_method(engine, wanted)]
    return [[show(each, 80) for each in items(record, "transports")] or own for record in records]


def _uses(wanted: list[str], used: list[str]) -> bool:
    """All that are wanted, and no other network: one host that fell back to sockets slows them all."""
    short = {each.lower().removeprefix("net/") for each in wanted}
    networks = {each.lower().removeprefix("net/") for each in used if each.startswith("NET/")}
    return short <= networks | {each.lower() for each in used} and not (short & networks and networks - short)


def _require_transport(method: str, wanted: list[str], run: Run) -> Record:
    title, runs = f"transport {', '.join(wanted)}", _transports(method, run)
    used = next((used for used in runs if not _uses(wanted, used)), runs[0] if runs else [])
    if not used:
        return _judgement(
            title, method, False, "No transport was recorded. NCCL logs it with NCCL_DEBUG=INFO."
        )
    return _judgement(title, method, _uses(wanted, used), f"It used {listed(used)}.")


def _fields(series: Series) -> Record:
    return {
        "method": series.method,
        **series.workload._asdict(),
        "pacing": series.mode.pacing,
        "buffers": series.mode.buffers,
        "memory": series.memory or "private",
    }


def _selected(rule: TimingRule, run: Run) -> Iterator[tuple[Series, Point]]:
    for series in run.timings.series():
        fields = _fields(series)
        if all(matches(key, value, fields[key]) for key, value in rule.selection.items()):
            for point in run.timings.curve(series):
                if rule.min_size <= point.bytes <= rule.max_size:
                    yield series, point


def _title(rule: TimingRule, key: str) -> str:
    bound = (
        f"at least {rule.bounds[key]:g} GB/s" if key == "min_busbw" else f"at most {rule.bounds[key]:g} µs"
    )
    if rule.min_size == rule.max_size:
        sizes = f"at {size(rule.min_size)}"
    else:
        sizes = f"from {size(rule.min_size)}" + (
            f" to {size(rule.max_size)}" if rule.max_size < math.inf else ""
        )
    return " ".join(filter(None, (rule.selection.get("collective"), bound, sizes)))


def _require_timing(rule: TimingRule, key: str, run: Run) -> Record:
    """The worst record decides, so that one slow pair of hosts among many logs is not averaged away."""
    title, method = _title(rule, key), rule.selection.get("method")
    found = [(series, point, each) for series, point in _selected(rule, run) for each in point.measurements]
    if not found:
        wanted = ", ".join(f"{field} {show(value)}" for field, value in rule.selection.items())
        return _judgement(
            title, method, False, f"No timing matches{f' {wanted}' if wanted else ''} at those sizes."
        )
    if key == "max_time_us":
        series, point, worst = max(found, key=lambda each: each[2].time_us)
        is_met, measured = worst.time_us <= rule.bounds[key], f"{worst.time_us:g} µs"
    else:
        series, point, worst = min(found, key=lambda each: -1 if each[2].busbw is None else each[2].busbw)
        is_met = worst.busbw is not None and worst.busbw >= rule.bounds[key]
        measured = (
            "unknown without the collective and the rank count"
            if worst.busbw is None
            else f"{worst.busbw:.4g} GB/s"
        )
    where = ", ".join(filter(None, (series.label, str(series.workload), size(point.bytes), worst.source)))
    return _judgement(title, method, is_met, f"The worst is {measured} ({where}).")


def check_expectations(expectations: Expectations, run: Run) -> list[Record]:
    """One `expectation` record for each thing that is expected."""
    transports = expectations.transports.items()
    return [
        *(_require_method(method, run) for method in expectations.methods),
        *(_require_transport(method, wanted, run) for method, wanted in transports if wanted),
        *(_require_timing(rule, key, run) for rule in expectations.timings for key in rule.bounds),
    ]


def _rule_from(series: Series, point: Point, margin: float) -> TimingRule:
    """Latency for small messages and bandwidth for large ones, from the slowest launch."""
    selection = {key: value for key, value in _fields(series).items() if value or key == "in_place"}
    slowest = [(each, max(each.time_us, *each.launches_us, 0) * (1 + margin)) for each in point.measurements]
    if point.bytes >= _BANDWIDTH_FROM and all(each.busbw for each in point.measurements):
        bound = {"min_busbw": min((each.busbw or 0) * each.time_us / time for each, time in slowest)}
    else:
        bound = {"max_time_us": max(time for _, time in slowest)}
    return TimingRule(
        selection, point.bytes, point.bytes, {key: float(f"{value:.4g}") for key, value in bound.items()}
    )


def expectations_from(run: Run, margin: float) -> Expectations:
    methods = _working_methods(run)
    transports = {}
    for method in methods:
        runs = [] if method.partition(":")[0] in _OWN_TRANSPORTS else _transports(method, run)
        # Only what every run of the method would meet.
        if runs and runs[0] and all(_uses(runs[0], each) for each in runs):
            transports[method] = runs[0]
    rules = [
        _rule_from(series, point, margin)
        for series in run.timings.series()
        for point in run.timings.curve(series)
    ]
    allowed = sorted({finding.known_bug for finding in run.known_bugs.kept()} - {""})
    return Expectations(methods, transports, rules, allowed)
