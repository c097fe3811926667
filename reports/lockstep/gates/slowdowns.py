"""Compares two curves of time against size: as a whole, by thirds, and size by size."""

import math
import statistics
from dataclasses import dataclass

from lockstep.gates.noise import Change, change_between, scatter
from lockstep.results.timings import Measurement
from lockstep.text import size

Curve = dict[int, list[Measurement]]

# The chance that noise alone passes for a slowdown, over all the curves of one comparison.
_RISK_OF_WHOLE = 0.05
_RISK_OF_PARTS = 0.005
_SIZES_FOR_THIRDS = 9


@dataclass(frozen=True)
class Span:
    """The change over a range of sizes."""

    sizes: list[int]
    change: Change

    def __str__(self) -> str:
        where = size(self.sizes[0]) + (f" to {size(self.sizes[-1])}" if len(self.sizes) > 1 else "")
        noise = f"noise {math.expm1(self.change.error):.1%}" if self.change.error else "no noise measured"
        return f"{math.expm1(self.change.size):+.1%} time at {where} ({noise})"


@dataclass(frozen=True)
class CurveChange:
    whole: Span
    slower: list[Span]
    """The widest spans that are slower beyond both the threshold and the noise."""
    worst: Span
    """The size that slowed most."""
    is_doubtful: bool
    """The whole is slower beyond the threshold, but within the noise."""


def _samples(measurements: list[Measurement]) -> list[float]:
    """The launches of one run share the machine's state, so repeated runs tell the noise better."""
    first = measurements[0]
    if len(measurements) > 1 or not first.launches_us:
        return [math.log(each.time_us) for each in measurements]
    # The figure is time_us; the launches only say how far it may be off.
    offset = math.log(first.time_us / statistics.median(first.launches_us))
    return [math.log(time) + offset for time in first.launches_us]


def _span(
    sizes: list[int],
    old: dict[int, list[float]],
    new: dict[int, list[float]],
    each: dict[int, Change],
    least_error: float,
) -> Span:
    """A launch is slow or fast at all its sizes together, so launches are the samples, not sizes."""
    mean = statistics.fmean(each[at].size for at in sizes)
    if all(len({len(side[at]) for at in sizes}) == 1 for side in (old, new)):
        launches = (
            [statistics.fmean(times) for times in zip(*(side[at] for at in sizes), strict=True)]
            for side in (old, new)
        )
        _, error, degrees = change_between(*launches)
    else:
        error, degrees = (
            statistics.fmean(each[at].error for at in sizes),
            min(each[at].degrees for at in sizes),
        )
    if (floor := least_error / math.sqrt(len(sizes))) > error:
        error, degrees = floor, max(degrees, len(each) - 1)
    return Span(sizes, Change(mean, error, degrees))


def compare_curves(old_curve: Curve, new_curve: Curve, threshold: float, curves: int) -> CurveChange:
    """They must have a size in common. `curves` is how many share the risk of a false alarm."""
    sizes = sorted(old_curve.keys() & new_curve.keys())
    sizes = sizes[1:] if sizes[0] == 0 and len(sizes) > 1 else sizes  # an empty message times the clock
    old, new = ({at: _samples(curve[at]) for at in sizes} for curve in (old_curve, new_curve))
    each = {at: change_between(old[at], new[at]) for at in sizes}
    least_error, limit = scatter(list(each.values())), math.log1p(threshold)

    def slower(parts: list[list[int]], risk: float) -> list[Span]:
        suspects = [part for part in parts if statistics.fmean(each[at].size for at in part) > limit]
        spans = (_span(part, old, new, each, least_error) for part in suspects)
        return [span for span in spans if span.change.is_beyond_noise(risk / curves / len(parts))]

    whole = _span(sizes, old, new, each, least_error)
    thirds = [sizes[len(sizes) * index // 3 : len(sizes) * (index + 1) // 3] for index in range(3)]
    found = (
        slower([sizes], _RISK_OF_WHOLE)
        or slower(thirds if len(sizes) >= _SIZES_FOR_THIRDS else [], _RISK_OF_PARTS)
        or slower([[at] for at in sizes], _RISK_OF_PARTS)
    )
    worst = _span([max(sizes, key=lambda at: each[at].size)], old, new, each, least_error)
    return CurveChange(whole, found, worst, not found and whole.change.size > limit)
