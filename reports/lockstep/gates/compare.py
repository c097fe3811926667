"""What changed between two sets of runs."""

import math
import statistics
from dataclasses import dataclass, field

from lockstep.gates.noise import change_between
from lockstep.gates.slowdowns import Curve, compare_curves
from lockstep.results.fields import child, name, positive
from lockstep.results.run import Case, Run, worst
from lockstep.results.timings import Series
from lockstep.results.verdict import is_failure
from lockstep.text import counted, listed, show

_HARDWARE = ("cpu", "cores", "simd", "gpu")
_SOFTWARE = ("host", "os", "lockstep_version")
_RISK_OF_THROUGHPUT = 0.005


@dataclass
class Comparison:
    regressions: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    """What should have been compared and could not be."""
    differences: list[str] = field(default_factory=list)
    """Of the machine and the settings."""
    remarks: list[str] = field(default_factory=list)
    cases: int = 0
    curves: int = 0
    is_slower: bool = False


def _statuses(runs: list[Run]) -> dict[Case, str]:
    statuses: dict[Case, str] = {}
    for run in runs:
        for case, status in run.cases.items():
            statuses[case] = worst(statuses.get(case, status), status)
    return statuses


def _compare_cases(old: dict[Case, str], new: dict[Case, str], found: Comparison) -> None:
    for case, status in new.items():
        before = old.get(case, "absent")
        if is_failure(status) and case in old and is_failure(before):
            found.remarks.append(f"still failing: {case}")
        elif is_failure(status):
            found.regressions.append(f"new failure: {case} ({before} before, {status} now)")
        elif before == "pass" and status != "pass":
            found.regressions.append(
                f"passed before, {'skipped' if status == 'skip' else status} now: {case}"
            )
        elif status == "pass" and case in old and (is_failure(before) or before == "known"):
            found.remarks.append(f"fixed: {case}")
    found.regressions += [
        f"passed before, absent now: {case}" for case in old if old[case] == "pass" and case not in new
    ]
    # What failed or was skipped on both sides shows nothing about the change.
    working = {case for side in (old, new) for case, status in side.items() if status in ("pass", "known")}
    found.cases = sum(case in old and case in working and status != "skip" for case, status in new.items())


def _curves(runs: list[Run]) -> dict[Series, Curve]:
    curves: dict[Series, Curve] = {}
    for run in runs:
        for series in run.timings.series():
            for point in run.timings.curve(series):
                curves.setdefault(series, {}).setdefault(point.bytes, []).extend(point.measurements)
    return curves


def _compare_timings(
    old: dict[Series, Curve], new: dict[Series, Curve], threshold: float, found: Comparison
) -> None:
    common = {series for series in old if old[series].keys() & new.get(series, {}).keys()}
    modes = {(series.workload, series.label): series.mode for series in new if series not in old}
    found.curves = len(common)
    for series in old:
        title = f"{series.label} {series.workload}"
        if series not in common:
            if mode := modes.get((series.workload, series.label)):
                found.unjudged.append(
                    f"the timing mode differs for {title}: {series.mode} before; {mode} now"
                )
            else:
                found.unjudged.append(f"timed before, and now at none of the same sizes: {title}")
            continue
        change = compare_curves(old[series], new[series], threshold, len(common))
        if change.slower:
            found.is_slower = True
            spans = listed([str(span) for span in change.slower], 4)
            most = "" if change.worst in change.slower else f"; most of all {change.worst}"
            found.regressions.append(f"slower: {title}: {spans}{most}")
        else:
            doubt = "; too noisy to tell, so repeat the runs" if change.is_doubtful else ""
            found.remarks.append(f"{title}: {change.whole}{doubt}")
        if lost := old[series].keys() - new[series].keys():
            found.remarks.append(f"{title}: {counted(len(lost), 'size')} no longer timed")


def _times_per_sample(runs: list[Run]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    for record in (record for run in runs for record in run.of_kind("training")):
        if rate := positive(record, "samples_per_second"):
            job = (
                f"{name(record, 'method')} training {name(record, 'model')} on {name(record, 'ranks')} ranks"
            )
            times.setdefault(job, []).append(-math.log(rate))
    return times


def _compare_training(
    old: dict[str, list[float]], new: dict[str, list[float]], threshold: float, found: Comparison
) -> None:
    """A run trains once, so only several runs on a side measure the noise."""
    for job in (job for job in old if job in new):
        change = change_between(old[job], new[job])
        line = f"{job}: {math.expm1(change.size):+.1%} time per sample"
        if max(len(old[job]), len(new[job])) < 2:
            found.remarks.append(f"{line} (not judged from one run a side)")
        elif change.size > math.log1p(threshold) and change.is_beyond_noise(_RISK_OF_THROUGHPUT / len(old)):
            found.regressions.append(f"slower: {line}")
        else:
            found.remarks.append(line)


def _settings(runs: list[Run]) -> dict[str, set[str]]:
    settings: dict[str, set[str]] = {}
    for run in runs:
        facts = {f"hardware ({key})": run.environment.get(key) for key in _HARDWARE}
        memory = positive(run.environment, "memory_bytes")
        facts["hardware (memory)"] = memory and f"{memory / 2**30:.0f} GiB"
        facts["timing mode (more ranks than cores)"] = run.oversubscribed
        facts |= {key: run.environment.get(key) for key in _SOFTWARE} | child(run.environment, "variables")
        pairs = list(facts.items())
        for method in run.of_kind("method"):
            pairs += [
                (f"{name(method, 'method')}'s {key}", method.get(key) or None)
                for key in ("library", "version", "transports")
            ]
        for group in run.of_kind("group"):
            pairs.append((f"{name(group, 'method')}'s transports", group.get("transports") or None))
        for key, value in pairs:
            if value is not None:
                settings.setdefault(show(key, 120), set()).add(show(value, 200))
    return settings


def _compare_settings(old: dict[str, set[str]], new: dict[str, set[str]], found: Comparison) -> None:
    for key in old | new:
        if old.get(key) != new.get(key):
            before, now = (listed(sorted(side.get(key, ["not recorded"]))) for side in (old, new))
            found.differences.append(f"{key}: {before} before; {now} now")


def _limits(runs: list[Run]) -> dict[tuple[str, str], float]:
    """The logarithm of each limit's time, by its name and size."""
    samples: dict[tuple[str, str], list[float]] = {}
    for limit in (limit for run in runs for limit in run.of_kind("limit")):
        time, rate = positive(limit, "time_us"), positive(limit, "busbw")
        if cost := time or (rate and 1 / rate):
            samples.setdefault((name(limit, "name"), name(limit, "bytes")), []).append(math.log(cost))
    return {key: statistics.median(values) for key, values in samples.items()}


def _compare_limits(
    old: dict[tuple[str, str], float], new: dict[tuple[str, str], float], threshold: float, found: Comparison
) -> None:
    """They use none of the code under test, so a change in them is the machine's."""
    common = [key for key in old if key in new]
    for title in dict.fromkeys(title for title, _ in common):
        change = statistics.fmean(new[key] - old[key] for key in common if key[0] == title)
        if abs(change) > math.log1p(threshold):
            found.differences.append(f"the machine's own speed ({title}): {math.expm1(change):+.0%} time")


def compare(old: list[Run], new: list[Run], threshold: float) -> Comparison:
    found = Comparison()
    _compare_settings(_settings(old), _settings(new), found)
    _compare_limits(_limits(old), _limits(new), threshold, found)
    _compare_cases(_statuses(old), _statuses(new), found)
    _compare_timings(_curves(old), _curves(new), threshold, found)
    _compare_training(_times_per_sample(old), _times_per_sample(new), threshold, found)
    was_whole = not any(run.gaps for run in old)
    found.differences += [f"the old run {run.label} is incomplete: {run.gaps[0]}" for run in old if run.gaps]
    for run in (run for run in new if run.gaps):
        (found.regressions if was_whole else found.differences).append(
            f"the new run {run.label} is incomplete: {run.gaps[0]}"
        )
    if not found.cases and not found.curves:
        found.unjudged.append("the two sides have no check and no timing in common")
    return found
