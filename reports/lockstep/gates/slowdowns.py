"""Compares two curves of time against size: as a whole, by thirds, and size by size."""

import math
import statistics
from dataclasses import dataclass

from lockstep.gates.noise import BEYOND_DRIFT, Change, change_between, scatter
from lockstep.results.timings import Measurement
from lockstep.support.text import size

Curve = dict[int, list[Measurement]]

# The chance that noise alone passes for a slowdown, over all the curves of one comparison.
_RISK_OF_WHOLE = 0.05
_RISK_OF_PARTS = 0.005
_SIZES_FOR_THIRDS = 9
# Runs that did not take turns cannot show how far the machine drifted in between. So a slowdown must be
# gross: by BEYOND_DRIFT throughout, or by this factor where only a few figures show it.
_BEYOND_A_STALL = math.log(10)
_FIGURES_FOR_DRIFT = 5
# Or it is a cliff, by this factor above the sizes on both sides, which were timed in the same launches.
_CLIFF = math.log(1.5)


@dataclass(frozen=True)
class Criteria:
    """What a slowdown must pass to count."""

    threshold: float
    curves: int
    """How many share the risk of a false alarm."""
    sees_drift: bool
    """Whether the two sides' runs show how the machine's speed varies from one run to the next."""
    machine_change: float
    """The most that one of its measured limits slowed, as a logarithm."""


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
    """How one curve changed."""

    whole: Span
    slower: list[Span]
    """The widest spans that are slower beyond both the threshold and the noise."""
    worst: Span
    """The size that slowed most."""
    suspects: list[Span]
    """Spans that may be slower, as far as noise and drift let one see."""
    doubt: str
    """Why they are not known to be."""


def _samples(measurements: list[Measurement]) -> list[float]:
    """The launches of one run share the machine's state, so repeated runs tell the noise better."""
    first = measurements[0]
    if len(measurements) > 1 or not first.launches_us:
        return [math.log(each.time_us) for each in measurements]
    # The figure is time_us; the launches only say how far it may be off.
    offset = math.log(first.time_us / statistics.median(first.launches_us))
    return [math.log(time) + offset for time in first.launches_us]


def _by_launch(samples: dict[int, list[float]], sizes: list[int]) -> list[float]:
    return [statistics.fmean(times) for times in zip(*(samples[at] for at in sizes), strict=True)]


def _thirds(sizes: list[int]) -> list[list[int]]:
    return [sizes[len(sizes) * index // 3 : len(sizes) * (index + 1) // 3] for index in range(3)]


def _is_gross(each: dict[int, Change], figures: int, criteria: Criteria) -> bool:
    least = min(statistics.median(each[at].size for at in third) for third in _thirds(list(each)) if third)
    return least - criteria.machine_change > (
        BEYOND_DRIFT if figures >= _FIGURES_FOR_DRIFT else _BEYOND_A_STALL
    )


def _cliffs(each: dict[int, Change], criteria: Criteria) -> list[Span]:
    """One figure a size cannot tell a cliff from a stall, so it takes launches."""
    sizes, cliffs = list(each), []
    for below, at, above in zip(sizes, sizes[1:], sizes[2:], strict=False):
        neighbour = max(each[below], each[above])
        error = math.hypot(each[at].error, neighbour.error)
        excess = Change(each[at].size - max(neighbour.size, 0), error, each[at].degrees)
        if (
            excess.size > max(_CLIFF, math.log1p(criteria.threshold))
            and excess.degrees > 1
            and excess.is_beyond_noise(_RISK_OF_PARTS / criteria.curves / len(sizes))
        ):
            cliffs.append(Span([at], each[at]))
    return cliffs


def compare_curves(old_curve: Curve, new_curve: Curve, criteria: Criteria) -> CurveChange:
    """They must have a size in common."""
    sizes = sorted(old_curve.keys() & new_curve.keys())
    sizes = sizes[1:] if sizes[0] == 0 and len(sizes) > 1 else sizes  # an empty message times the clock
    old, new = ({at: _samples(curve[at]) for at in sizes} for curve in (old_curve, new_curve))
    each = {at: change_between(old[at], new[at]) for at in sizes}
    least_error, limit = scatter(list(each.values())), math.log1p(criteria.threshold)

    def span_of(part: list[int]) -> Span:
        """A launch is slow or fast at all its sizes together, so launches are the samples, not sizes."""
        if all(len({len(side[at]) for at in part}) == 1 for side in (old, new)):
            _, error, degrees = change_between(_by_launch(old, part), _by_launch(new, part))
        else:
            error = statistics.fmean(each[at].error for at in part)
            degrees = min(each[at].degrees for at in part)
        if (floor := least_error / math.sqrt(len(part))) > error:
            error, degrees = floor, max(degrees, len(each) - 1)
        return Span(part, Change(statistics.fmean(each[at].size for at in part), error, degrees))

    def slower(parts: list[list[int]], risk: float) -> list[Span]:
        suspects = [part for part in parts if statistics.fmean(each[at].size for at in part) > limit]
        spans = map(span_of, suspects)
        return [span for span in spans if span.change.is_beyond_noise(risk / criteria.curves / len(parts))]

    whole = span_of(sizes)
    found = (
        slower([sizes], _RISK_OF_WHOLE)
        or slower(_thirds(sizes) if len(sizes) >= _SIZES_FOR_THIRDS else [], _RISK_OF_PARTS)
        or slower([[at] for at in sizes], _RISK_OF_PARTS)
    )
    worst = span_of([max(sizes, key=lambda at: each[at].size)])
    suspects = found or ([whole] if whole.change.size > limit else [])
    # A curve may have been timed only once although others were repeated.
    sees_drift = criteria.sees_drift and any(
        len(side[at]) > 1 for side in (old_curve, new_curve) for at in sizes
    )
    if not sees_drift:
        is_whole = bool(found) and found[0].sizes == sizes
        is_gross = is_whole and _is_gross(each, sum(map(len, new.values())), criteria)
        found = found if is_gross else _cliffs(each, criteria)
    if suspects and not sees_drift:
        return CurveChange(whole, found, worst, suspects, "the machine may have changed")
    # Slower within the threshold is no regression only where noise could not hide twice the threshold.
    is_clear = whole.change._replace(size=2 * limit - whole.change.size).is_beyond_noise(_RISK_OF_WHOLE)
    return CurveChange(whole, found, worst, suspects or ([] if is_clear else [whole]), "too noisy to tell")
