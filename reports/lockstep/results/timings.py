"""Timing records, gathered into curves of time against size."""

import builtins
import functools
import marshal
import statistics
from typing import NamedTuple

from lockstep.results.fields import Malformed, Record, as_number, as_positive, names, number, positive, whole
from lockstep.support.text import counted, show, words_of

_LABELS = ("method", "collective", "dtype", "op", "memory", "pacing", "buffers", "group", "misalignment")
_DETAILS = ("time_low_us", "time_high_us", "p99_us", "launches_us", "source")
_PACING = {
    "barrier": "a barrier between calls",
    "back_to_back": "back to back",
    "waiting": "a wait after each call",
    "graph": "in a CUDA graph",
}


class Workload(NamedTuple):
    """What was timed. Empty text and 0 ranks mean unknown."""

    collective: str
    ranks: int
    dtype: str
    op: str
    in_place: bool

    def __str__(self) -> str:
        ranks = counted(self.ranks, "rank") if self.ranks else "rank count unknown"
        data = words_of(self.dtype, self.op)
        parts = (self.collective or "unknown collective", data, ranks, "in place" if self.in_place else "")
        return ", ".join(part for part in parts if part)


class Mode(NamedTuple):
    """How it was timed. Times taken in unlike modes are not comparable."""

    pacing: str
    buffers: str
    group: str
    misalignment: str

    def __str__(self) -> str:
        parts = (
            _PACING.get(self.pacing, self.pacing),
            self.buffers and f"{self.buffers} buffers",
            self.group and f"calls in groups of {self.group}",
            self.misalignment and f"misaligned by {self.misalignment}",
        )
        return ", ".join(part for part in parts if part) or "timing mode unknown"


class Series(NamedTuple):
    """What the timings of one curve have in common."""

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
    verified: bool

    @property
    def times_us(self) -> tuple[float, ...]:
        """The figure, and its recorded interval or else its launches."""
        return self.time_us, *(
            (self.low_us, self.high_us) if self.low_us and self.high_us else self.launches_us
        )


def _unpack(packed: bytes) -> Measurement:
    time_us, busbw, verified, low, high, p99, launches, source = marshal.loads(packed)
    launches_us = tuple(filter(as_positive, launches)) if isinstance(launches, list) else ()
    return Measurement(
        time_us,
        as_number(busbw),
        as_positive(low),
        as_positive(high),
        as_positive(p99),
        launches_us,
        show(source, 120),
        verified,
    )


class Point(NamedTuple):
    """All the records of one series at one size."""

    bytes: int
    packed: list[builtins.bytes]
    """A million records fit in memory like this, and few of them are ever looked at."""

    @property
    def measurements(self) -> list[Measurement]:
        return [_unpack(each) for each in self.packed]

    @property
    def time_us(self) -> float:
        return statistics.median(each.time_us for each in self.measurements)

    @property
    def busbw(self) -> float | None:
        known = [each.busbw for each in self.measurements if each.busbw is not None]
        return statistics.median(known) if known else None

    @property
    def spread_us(self) -> tuple[float, float]:
        times = [time for each in self.measurements for time in each.times_us]
        return min(times), max(times)

    @property
    def busbw_spread(self) -> tuple[float, float]:
        rates = [
            (each.busbw or 0) * each.time_us / time for each in self.measurements for time in each.times_us
        ]
        return min(rates), max(rates)


def bus_factor(collective: str, ranks: int) -> float | None:
    """Bus bandwidth over algorithm bandwidth, as nccl-tests defines it."""
    if collective in ("broadcast", "reduce", "send_receive"):
        return 1.0
    if ranks and collective == "all_reduce":
        return 2 * (ranks - 1) / ranks
    if ranks and collective.removesuffix("_v") in (
        "all_gather",
        "reduce_scatter",
        "all_to_all",
        "gather",
        "scatter",
    ):
        return (ranks - 1) / ranks
    return None


@functools.lru_cache(maxsize=4096)
def _series(labels: tuple[str, ...], ranks: int, in_place: bool) -> Series:
    method, collective, dtype, op, memory, *mode = labels
    workload = Workload(collective, ranks, dtype, op, in_place)
    return Series(workload, Mode(*mode), method, "" if memory == "private" else memory)


class Timings:
    """A run's timing records, by series."""

    def __init__(self) -> None:
        self._records: dict[Series, list[tuple[int, bytes]]] = {}

    def add(self, record: Record) -> None:
        size, time_us = whole(record, "bytes"), positive(record, "time_us")
        if size is None or time_us is None:
            if size is not None and number(record, "time_us") == 0:
                return  # too short for the tool's clock or its decimals
            raise Malformed("a timing needs 'bytes' and a positive 'time_us'")
        series = _series(names(record, _LABELS), whole(record, "ranks") or 0, record.get("in_place") is True)
        busbw = record.get("busbw")
        if "busbw" not in record and (
            factor := bus_factor(series.workload.collective, series.workload.ranks)
        ):
            busbw = factor * size / time_us / 1e3
        verified = record.get("verified") is True or number(record, "wrong") == 0
        packed = marshal.dumps((time_us, busbw, verified, *map(record.get, _DETAILS)))
        self._records.setdefault(series, []).append((size, packed))

    def series(self) -> list[Series]:
        return list(self._records)

    def curve(self, series: Series) -> list[Point]:
        """In order of size."""
        by_size: dict[int, list[bytes]] = {}
        for size, packed in self._records[series]:
            by_size.setdefault(size, []).append(packed)
        return list(map(Point._make, sorted(by_size.items())))

    def has_sizes(self, series: Series) -> bool:
        """False for a barrier, which has no curve to draw."""
        return any(size for size, _ in self._records[series])

    def count_points(self) -> int:
        return sum(len(dict(records)) for records in self._records.values())
