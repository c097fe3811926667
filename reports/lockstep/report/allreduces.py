"""The allreduce timings that the table of methods shows, and why it leaves others out."""

from typing import NamedTuple

from lockstep.results.readings import Reading, Setting, grouped
from lockstep.results.run import Run
from lockstep.results.timings import Measurement, Mode, Series, Workload
from lockstep.support.text import counted, words_of

USUAL_DATA = "float32 sum"
_SMALL, _LARGE = 4 << 10, 64 << 10

Timed = list[tuple[Run, Series]]


class Allreduces(NamedTuple):
    """All at one workload and in one timing mode."""

    latencies: list[Reading]
    """Of a small message."""
    bandwidths: list[Reading]
    """Of a large message, if any was timed."""
    timed_otherwise: dict[str, str]
    """The methods that have only other timings, with how the closest of those differ."""


def _methods(timed: Timed) -> set[str]:
    return {run.named(series.method) for run, series in timed}


def _facts(workload: Workload, mode: Mode) -> list[str]:
    return [
        workload.dtype or "type unknown",
        workload.op or "op unknown",
        counted(workload.ranks, "rank") if workload.ranks else "rank count unknown",
        "in place" if workload.in_place else "out of place",
        *str(mode).split(", "),
    ]


def _timed_otherwise(
    groups: dict[tuple[Workload, Mode], Timed], chosen: tuple[Workload, Mode]
) -> dict[str, str]:
    shown, usual = _methods(groups[chosen]), _facts(*chosen)
    differences: dict[str, list[list[str]]] = {}
    for key, timed in groups.items():
        for method in sorted(_methods(timed) - shown - {""}):
            differences.setdefault(method, []).append([fact for fact in _facts(*key) if fact not in usual])
    closest = {method: min(its, key=len) for method, its in differences.items()}
    return {method: ", ".join(facts) or "in another mode" for method, facts in closest.items()}


def _reading(run: Run, series: Series, size: int, measured: Measurement, is_bandwidth: bool) -> Reading:
    workload = series.workload
    data = words_of(workload.dtype, workload.op)
    details = ", ".join(filter(None, (data, "in place" if workload.in_place else "", str(series.mode))))
    values = [measured.time_us, *measured.launches_us]
    if is_bandwidth:
        values = [(measured.busbw or 0) * measured.time_us / time for time in values]
    setting = Setting(data, size, workload.ranks, details)
    return Reading(
        run, run.named(series.method), setting, values[0], tuple(values[1:]), measured.verified, series.memory
    )


def allreduces(runs: list[Run]) -> Allreduces:
    """At the setting that most methods share. No other timings are unpacked."""
    timed = (
        (run, series)
        for run in runs
        for series in run.timings.series()
        if series.workload.collective == "all_reduce" and run.timings.has_sizes(series)
    )
    groups = grouped(timed, lambda each: (each[1].workload, each[1].mode))
    if not groups:
        return Allreduces([], [], {})

    def liking(key: tuple[Workload, Mode]) -> tuple[int, ...]:
        workload = key[0]
        is_usual = words_of(workload.dtype, workload.op) == USUAL_DATA
        return (
            workload.ranks != 1,
            len(_methods(groups[key])),
            is_usual,
            not workload.in_place,
            workload.ranks,
        )

    chosen = max(groups, key=liking)
    points = ((run, series, point) for run, series in groups[chosen] for point in run.timings.curve(series))
    by_size = grouped((each for each in points if each[2].bytes), lambda each: each[2].bytes)
    shared = {
        size: len({run.named(series.method) for run, series, _ in its}) for size, its in by_size.items()
    }

    def readings(size: int, is_bandwidth: bool) -> list[Reading]:
        found = (
            _reading(run, series, size, measured, is_bandwidth)
            for run, series, point in by_size[size]
            for measured in point.measurements
        )
        return [reading for reading in found if reading.value > 0]

    small = max(shared, key=lambda size: (size <= _SMALL, shared[size], -size))
    large = max((size for size in shared if size >= _LARGE), key=lambda size: (shared[size], size), default=0)
    return Allreduces(
        readings(small, is_bandwidth=False),
        readings(large, is_bandwidth=True) if large else [],
        _timed_otherwise(groups, chosen),
    )
