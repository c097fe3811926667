"""What changed between two sets of runs."""

import datetime
import math
import statistics
from dataclasses import dataclass, field

from lockstep.gates.figures import Samples, samples_of
from lockstep.gates.noise import change_between
from lockstep.gates.slowdowns import Criteria, Curve, compare_curves
from lockstep.results.fields import child, name, names, positive
from lockstep.results.findings import is_failure
from lockstep.results.readings import accumulations, goodputs, grouped, recoveries, too_few_cores
from lockstep.results.run import Case, Run, worst
from lockstep.results.timings import Series
from lockstep.support.errors import BadInput
from lockstep.support.text import counted, listed, show

Statuses = dict[Case, str]
Curves = dict[Series, list[tuple[Run, Series]]]
"""The runs that timed each, and their names for it. Its figures are unpacked only while it is compared."""
Limits = dict[tuple[str, str], float]
"""The logarithm of each limit's time, by its name and size."""

_HARDWARE = ("cpu", "cores", "simd", "gpu")
_SOFTWARE = ("host", "os", "lockstep_version")
_OF_METHOD = ("library", "version", "path", "transports")
_RISK_OF_FIGURES = 0.005
_MOST_ABSENT_NAMED = 3
_MOST_TIMINGS_OF_A_CURVE = 250_000
_BACK_TO_BACK = datetime.timedelta(hours=1)


@dataclass
class Comparison:
    """What a comparison found, as lines to print."""

    threshold: float
    regressions: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    """What should have been compared and could not be."""
    settings: list[tuple[str, str, str]] = field(default_factory=list)
    """Each fact about the machine, the libraries and their settings, with what it was and what it is."""
    differences: list[str] = field(default_factory=list)
    """Other things in which the sides differ."""
    remarks: list[str] = field(default_factory=list)
    cases: int = 0
    curves: int = 0
    figures: int = 0
    """Of training, accumulation, recovery and goodput."""
    needs_alternating_runs: bool = False
    """Whether more runs, taken in turns, would settle something that is unjudged."""

    @property
    def is_empty(self) -> bool:
        """Whether nothing could be compared."""
        return not (self.cases or self.curves or self.figures)

    @property
    def word(self) -> str:
        return "REGRESSION" if self.regressions else "NOT JUDGED" if self.unjudged else "NO REGRESSION"

    @property
    def reason(self) -> str:
        """The rest of the sentence that the word begins."""
        parts = [counted(self.cases, "check"), counted(self.curves, "timing curve")]
        if self.figures:
            parts.append(counted(self.figures, "other figure"))
        scope = f"{', '.join(parts[:-1])} and {parts[-1]}"
        if self.regressions:
            comparing = "" if self.is_empty else f", comparing {scope}"
            return f": {len(self.regressions):,} found{comparing}."
        if self.is_empty:
            return ": the two sides have nothing in common."
        if self.unjudged:
            return f": not everything could be settled; no regression is proved in {scope}."
        return f" in {scope}, at a threshold of {100 * self.threshold:g}%."


def _match_names(old: list[Run], new: list[Run]) -> None:
    """`mpi@A` on one side and `mpi@B` or `mpi` on the other are one method, if neither has a choice."""
    before, now = ({name(r, "method") for run in runs for r in run.of_kind("method")} for runs in (old, new))
    ours, theirs = (grouped(its, lambda each: each.partition("@")[0]) for its in (before - now, now - before))
    shared = {
        typed: base
        for base in ours.keys() & theirs.keys() - (before & now)
        if len(ours[base]) == len(theirs[base]) == 1
        for typed in ours[base] + theirs[base]
    }
    for side, runs in {"old": old, "new": new}.items():
        for run in runs:
            run.side, run.names = side, shared


def _statuses(runs: list[Run]) -> Statuses:
    statuses: Statuses = {}
    for run in runs:
        for typed, status in run.cases.items():
            case = typed._replace(method=run.named(typed.method)) if run.names else typed
            statuses[case] = worst(statuses.get(case, status), status)
    return statuses


def _methods(cases: Statuses, curves: Curves, figures: Samples) -> set[str]:
    checked = {case.method for case in cases if cases[case] != "skip"}
    return (checked | {series.method for series in curves} | {key.method for key in figures}) - {""}


def _compare_cases(old: Statuses, new: Statuses, found: Comparison) -> None:
    for case, status in new.items():
        before = old.get(case, "absent")
        if is_failure(status) and case in old and is_failure(before):
            found.remarks.append(f"still failing: {case}")
        elif status == before == "known":
            found.remarks.append(f"still wrong by a known bug: {case}")
        elif is_failure(status) or (status == "known" and before in ("absent", "skip")):
            found.regressions.append(f"new failure: {case} ({before} before, {status} now)")
        elif before == "pass" and status != "pass":
            found.regressions.append(
                f"passed before, {'skipped' if status == 'skip' else status} now: {case}"
            )
        elif status == "pass" and case in old and (is_failure(before) or before == "known"):
            found.remarks.append(f"fixed: {case}")
    # What failed or was skipped on both sides shows nothing about the change.
    working = {case for side in (old, new) for case, status in side.items() if status in ("pass", "known")}
    found.cases = sum(case in old and case in working and status != "skip" for case, status in new.items())


def _compare_absent(old: Statuses, new: Statuses, new_methods: set[str], found: Comparison) -> set[str]:
    """Gives each method one line for the checks that it lost. Returns those that are gone altogether."""
    absent = (case for case, status in old.items() if status == "pass" and case not in new)
    by_method = grouped(absent, lambda case: case.method)
    gone = by_method.keys() - new_methods - {""}
    for method, cases in by_method.items():
        what = "; ".join(map(str, cases[:_MOST_ABSENT_NAMED]))
        if method in gone:
            what = f"{method}, with {counted(len(cases), 'check')}"
        elif len(cases) > _MOST_ABSENT_NAMED:
            what += f"; and {len(cases) - _MOST_ABSENT_NAMED:,} more"
        found.regressions.append(f"passed before, absent now: {what}")
    return gone


def _curves(runs: list[Run]) -> Curves:
    curves: Curves = {}
    for run in runs:
        for series in run.timings.series():
            curves.setdefault(run.named_series(series), []).append((run, series))
    return curves


def _curve(members: list[tuple[Run, Series]]) -> Curve:
    curve: Curve = {}
    count = 0
    for run, series in members:
        for point in run.timings.curve(series):
            count += len(point.packed)
            if count > _MOST_TIMINGS_OF_A_CURVE:
                raise BadInput(
                    f"a side has more than {_MOST_TIMINGS_OF_A_CURVE:,} timings of {series.label} "
                    f"{series.workload}; compare fewer runs"
                )
            curve.setdefault(point.bytes, []).extend(point.measurements)
    return curve


def _start_times(runs: list[Run]) -> list[datetime.datetime]:
    texts = (name(run.environment, "started") for run in runs)
    return sorted(datetime.datetime.strptime(text, "%Y-%m-%dT%H:%M:%SZ") for text in texts)


def _sees_drift(old: list[Run], new: list[Run]) -> bool:
    """Not from one run a side, nor from one side's runs back to back and then the other's."""
    if len(old) == len(new) == 1:
        return old[0].is_imported or new[0].is_imported
    try:
        first, second = sorted(map(_start_times, (old, new)))
    except ValueError:  # imported runs do not say when they began
        return True
    return first[-1] >= second[0] or any(side[-1] - side[0] > _BACK_TO_BACK for side in (first, second))


def _compare_curve(title: str, old: Curve, new: Curve, criteria: Criteria, found: Comparison) -> None:
    change = compare_curves(old, new, criteria)
    spans = listed([str(span) for span in change.slower or change.suspects], 4)
    if change.slower:
        is_listed = any(span.sizes == change.worst.sizes for span in change.slower)
        most = "" if is_listed else f"; most of all {change.worst}"
        found.regressions.append(f"slower: {title}: {spans}{most}")
    elif change.suspects:
        found.needs_alternating_runs = True
        found.unjudged.append(f"{title}: {spans}; {change.doubt}")
    else:
        found.remarks.append(f"{title}: {change.whole}")
    if lost := old.keys() - new.keys():
        found.unjudged.append(f"{title}: {counted(len(lost), 'size')} no longer timed")


def _compare_timings(old: Curves, new: Curves, criteria: Criteria, found: Comparison) -> None:
    modes = {(series.workload, series.label): series.mode for series in new if series not in old}
    for series, members in old.items():
        title = f"{series.label} {series.workload}"
        before, now = _curve(members), _curve(new.get(series, []))
        if before.keys() & now.keys():
            found.curves += 1
            _compare_curve(title, before, now, criteria, found)
        elif mode := modes.get((series.workload, series.label)):
            found.unjudged.append(f"the timing mode differs for {title}: {series.mode} before; {mode} now")
        else:
            found.unjudged.append(f"timed before, and now at none of the same sizes: {title}")


def _compare_figures(old: Samples, new: Samples, criteria: Criteria, found: Comparison) -> None:
    """A run gives each figure once, so only several runs on a side measure the noise."""
    for key, before in old.items():
        if key not in new:
            found.unjudged.append(f"measured before, and not now: {key}")
            continue
        found.figures += 1
        change = change_between(before, new[key])
        line = f"{key}: {math.expm1(change.size):+.1%} {key.quantity}"
        can_tell = criteria.sees_drift and max(len(before), len(new[key])) > 1
        if change.size <= math.log1p(criteria.threshold):
            found.remarks.append(line)
        elif can_tell and change.is_beyond_noise(_RISK_OF_FIGURES / len(old)):
            found.regressions.append(f"slower: {line}")
        else:
            found.needs_alternating_runs = True
            found.unjudged.append(f"{line}; too few runs to tell")


def _settings(runs: list[Run]) -> dict[str, set[str]]:
    settings: dict[str, set[str]] = {}
    for run in runs:
        facts = {f"hardware ({key})": run.environment.get(key) for key in _HARDWARE}
        memory = positive(run.environment, "memory_bytes")
        facts["hardware (memory)"] = memory and f"{memory / 2**30:.0f} GiB"
        readings = [each for read in (accumulations, recoveries, goodputs) for each in read([run])]
        facts["timing mode (more ranks than cores)"] = run.oversubscribed or too_few_cores(readings) > 0
        facts |= {key: run.environment.get(key) for key in _SOFTWARE} | child(run.environment, "variables")
        pairs = list(facts.items())
        for record in run.of_kind("method") + run.of_kind("group"):
            its = {key: record.get(key) or None for key in _OF_METHOD} | child(record, "variables")
            method, base = names(record, ("method", "base_method"))
            its["base method"] = base if base not in ("", method.partition("@")[0]) else None
            pairs += [(f"{run.named(method)}'s {key}", value) for key, value in its.items()]
        for key, value in pairs:
            if value is not None:
                settings.setdefault(show(key, 120), set()).add(show(value, 200))
    return settings


def _compare_settings(old: dict[str, set[str]], new: dict[str, set[str]], found: Comparison) -> None:
    for key in old | new:
        before, now = (listed(sorted(side.get(key, ["not recorded"]))) for side in (old, new))
        found.settings.append((key, before, now))


def _limits(runs: list[Run]) -> Limits:
    samples: dict[tuple[str, str], list[float]] = {}
    for limit in (limit for run in runs for limit in run.of_kind("limit")):
        time, rate = positive(limit, "time_us"), positive(limit, "busbw")
        if cost := time or (rate and 1 / rate):
            samples.setdefault((name(limit, "name"), name(limit, "bytes")), []).append(math.log(cost))
    return {key: statistics.median(values) for key, values in samples.items()}


def _compare_limits(old: Limits, new: Limits, threshold: float, found: Comparison) -> float:
    """They use none of the code under test, so a change in them is the machine's. Returns the worst."""
    slowest = 0.0
    common = [key for key in old if key in new]
    for title in dict.fromkeys(title for title, _ in common):
        change = statistics.fmean(new[key] - old[key] for key in common if key[0] == title)
        slowest = max(slowest, change)
        if abs(change) > math.log1p(threshold):
            found.differences.append(f"the machine's own speed ({title}): {math.expm1(change):+.0%} time")
    return slowest


def _compare_unlike(new: Statuses, old_methods: set[str], new_runs: list[Run], found: Comparison) -> None:
    """The sides ran different things, so only a method that has stopped working is a regression."""
    for case, status in new.items():
        if is_failure(status):
            is_new = case.method in old_methods or not case.method
            (found.regressions if is_new else found.remarks).append(f"new failure: {case} ({status})")
    unavailable = {run.named(method) for run in new_runs for method in run.unavailable_methods}
    found.regressions += [
        f"ran before, unavailable now: {method}" for method in sorted(old_methods & unavailable)
    ]


def compare(old: list[Run], new: list[Run], threshold: float) -> Comparison:
    found = Comparison(threshold)
    _match_names(old, new)
    old_files = {run.path.resolve() for run in old}
    found.unjudged += [
        f"the run {run.label} is on both sides" for run in new if run.path.resolve() in old_files
    ]
    _compare_settings(_settings(old), _settings(new), found)
    machine_change = _compare_limits(_limits(old), _limits(new), threshold, found)
    old_cases, new_cases = _statuses(old), _statuses(new)
    old_curves, new_curves = _curves(old), _curves(new)
    old_figures, new_figures = samples_of(old), samples_of(new)
    old_methods = _methods(old_cases, old_curves, old_figures)
    new_methods = _methods(new_cases, new_curves, new_figures)
    common_curves = len(old_curves.keys() & new_curves.keys())
    criteria = Criteria(threshold, common_curves, _sees_drift(old, new), machine_change)
    if common_curves or old_cases.keys() & new_cases.keys():
        _compare_cases(old_cases, new_cases, found)
        gone = _compare_absent(old_cases, new_cases, new_methods, found)
        old_curves = {series: its for series, its in old_curves.items() if series.method not in gone}
        old_figures = {key: its for key, its in old_figures.items() if key.method not in gone}
    else:
        _compare_unlike(new_cases, old_methods, new, found)
    if common_curves or old_methods & new_methods or found.cases:
        _compare_timings(old_curves, new_curves, criteria, found)
        _compare_figures(old_figures, new_figures, criteria, found)
    was_whole = not any(run.gaps for run in old)
    found.differences += [f"the old run {run.label} is incomplete: {run.gaps[0]}" for run in old if run.gaps]
    for run in (run for run in new if run.gaps):
        (found.regressions if was_whole else found.differences).append(
            f"the new run {run.label} is incomplete: {run.gaps[0]}"
        )
    if found.is_empty and not old_methods & new_methods:
        before, now = (listed(sorted(methods)) or "none" for methods in (old_methods, new_methods))
        found.unjudged.append(
            f"the two sides have no method in common: {before} before; {now} now. To time two "
            "methods together, name both to `lockstep bench`; to compare logs, import both with one --method"
        )
    elif found.is_empty:
        found.unjudged.append("the two sides have no check and no timing in common")
    return found
