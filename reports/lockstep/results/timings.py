"""Timing records, gathered into curves of time against size."""

import math
import statistics
from dataclasses import dataclass
from typing import NamedTuple

from lockstep.results.fields import Malformed, Record, as_positive, name, number, positive, whole
from lockstep.text import counted

_PACING = {"barrier": "a barrier between calls", "back_to_back": "back to back"}


class Workload(NamedTuple):
    """What was timed. Empty text and 0 ranks mean unknown."""

    collective: str
    ranks: int
    dtype: str
    op: str
    in_place: bool

    def __str__(self) -> str:
        ranks = counted(self.ranks, "rank") if self.ranks else "rank count unknown"
        data = " ".join(part for part in (self.dtype, self.op) if part not in ("", "none"))
        parts = (self.collective or "unknown collective", data, ranks, "in place" if self.in_place else "")
        return ", ".join(part for part in parts if part)


class Mode(NamedTuple):
    """How it was timed. Times taken in unlike modes are not comparable."""

    pacing: str
    buffers: str

    def __str__(self) -> str:
        parts = (_PACING.get(self.pacing, self.pacing), self.buffers and f"{self.buffers} buffers")
        return ", ".join(part for part in parts if part) or "timing mode unknown"


class Series(NamedTuple):
    workload: Workload
    mode: Mode
    method: str
    memory: str

    @property
    def label(self) -> str:
        method = self.method or "unknown method"
        return f"{method} ({self.memory} buffers)" if self.memory else method


class Measurement(NamedTuple):
    """One timing record."""

    time_us: float
    busbw: float | None
    low_us: float | None
    high_us: float | None
    p99_us: float | None
    launches_us: tuple[float, ...]
    source: str


@dataclass(frozen=True, slots=True)
class Point:
    """All the records of one series at one size."""

    bytes: int
    measurements: list[Measurement]

    @property
    def time_us(self) -> float:
        return statistics.median(each.time_us for each in self.measurements)

    @property
    def busbw(self) -> float | None:
        known = [each.busbw for each in self.measurements if each.busbw is not None]
        return statistics.median(known) if known else None

    @property
    def spread_us(self) -> tuple[float, float]:
        """The recorded interval; without one, the range of the launches or of the repeated records."""
        times = []
        for each in self.measurements:
            times += [
                each.time_us,
                *((each.low_us, each.high_us) if each.low_us and each.high_us else each.launches_us),
            ]
        return min(times), max(times)


def bus_factor(collective: str, ranks: int) -> float | None:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests defines it."""
    if collective in ("broadcast", "reduce", "send_recv"):
        return 1.0
    if ranks and collective == "all_reduce":
        return 2 * (ranks - 1) / ranks
    if ranks and collective in ("all_gather", "reduce_scatter", "all_to_all", "gather", "scatter"):
        return (ranks - 1) / ranks
    return None


def _bus_bandwidth(record: Record, workload: Workload, size: int, time_us: float) -> float | None:
    if "busbw" in record:
        return number(record, "busbw")
    factor = bus_factor(workload.collective, workload.ranks)
    return None if factor is None else factor * size / time_us / 1e3


class Timings:
    def __init__(self) -> None:
        self._points: dict[Series, dict[int, list[Measurement]]] = {}

    def add(self, record: Record) -> None:
        size, time_us = whole(record, "bytes"), positive(record, "time_us")
        if size is not None and number(record, "time_us") == 0:
            return  # too short for the tool's clock or its decimals
        if size is None or time_us is None:
            raise Malformed("a timing needs 'bytes' and a positive 'time_us'")
        workload = Workload(
            name(record, "collective"),
            whole(record, "ranks") or 0,
            name(record, "dtype"),
            name(record, "op"),
            record.get("in_place") is True,
        )
        memory = name(record, "memory")
        mode = Mode(name(record, "pacing"), name(record, "buffers"))
        series = Series(workload, mode, name(record, "method"), "" if memory == "private" else memory)
        launches = record.get("launches_us")
        measurement = Measurement(
            time_us,
            _bus_bandwidth(record, workload, size, time_us),
            positive(record, "time_low_us"),
            positive(record, "time_high_us"),
            positive(record, "p99_us"),
            tuple(filter(as_positive, launches)) if isinstance(launches, list) else (),
            name(record, "source"),
        )
        self._points.setdefault(series, {}).setdefault(size, []).append(measurement)

    def series(self) -> list[Series]:
        return list(self._points)

    def curve(self, series: Series) -> list[Point]:
        """In order of size."""
        sizes = self._points.get(series, {})
        return [Point(size, sizes[size]) for size in sorted(sizes)]

    def count_points(self) -> int:
        return sum(map(len, self._points.values()))


def geometric_mean(values: list[float]) -> float:
    return math.exp(math.fsum(map(math.log, values)) / len(values))
