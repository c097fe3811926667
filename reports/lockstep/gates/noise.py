"""Whether a change in time is larger than the noise. Everything is a logarithm, so noise is relative."""

import math
import statistics
from typing import NamedTuple

BEYOND_DRIFT = math.log(2.5)
"""More than a machine's speed is taken to change between two runs that did not take turns."""

_MOST_DEGREES = 200
_SIZES_FOR_SCATTER = 5


class Change(NamedTuple):
    """How much a time changed, and how sure that is."""

    size: float
    """log(new / old)"""
    error: float
    """Its standard error; 0 where nothing measured it."""
    degrees: int

    def is_beyond_noise(self, risk: float) -> bool:
        """Whether noise alone gives so large a change, in that direction, less often than `risk`."""
        return self.error == 0 or student_tail(abs(self.size) / self.error, self.degrees) < risk


def student_tail(t: float, degrees: int) -> float:
    """P(T > t), by the finite series for whole degrees of freedom."""
    degrees = max(1, min(degrees, _MOST_DEGREES))
    angle = math.atan(t / math.sqrt(degrees))
    is_odd = degrees % 2
    total, term = 0.0, math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total
    return (1 - inside) / 2


def _trimmed(samples: list[float]) -> tuple[float, float, int]:
    """The mean without the outer fifths, which ignores a stalled launch; its variance; and its degrees."""
    ordered, cut = sorted(samples), len(samples) // 5
    kept = ordered[cut : len(ordered) - cut]
    if len(kept) < 2:
        return kept[0], 0, 0
    clamped = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = statistics.fmean(clamped)
    squares = math.fsum((value - centre) ** 2 for value in clamped)
    return statistics.fmean(kept), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1


def change_between(old: list[float], new: list[float]) -> Change:
    """Yuen's test. Equally many samples are taken in pairs, which cancels drift if the sides took turns."""
    if len(old) == len(new):
        mean, variance, degrees = _trimmed([after - before for before, after in zip(old, new, strict=True)])
        return Change(mean, math.sqrt(variance), degrees)
    return unpaired_change(old, new)


def unpaired_change(old: list[float], new: list[float]) -> Change:
    """A side with one sample is taken to be as noisy as the other."""
    old_mean, old_variance, old_degrees = _trimmed(old)
    new_mean, new_variance, new_degrees = _trimmed(new)
    if not (old_variance and new_variance):
        variance = old_variance * (1 + len(old) / len(new)) + new_variance * (1 + len(new) / len(old))
        return Change(new_mean - old_mean, math.sqrt(variance), max(old_degrees, new_degrees))
    variance = old_variance + new_variance
    mixed = 1 / ((old_variance / variance) ** 2 / old_degrees + (new_variance / variance) ** 2 / new_degrees)
    return Change(new_mean - old_mean, math.sqrt(variance), round(mixed))


def scatter(changes: list[Change]) -> float:
    """How far neighbouring sizes disagree about the change: noise that one run's launches do not show."""
    if len(changes) < _SIZES_FOR_SCATTER:
        return 0
    steps = [abs(after.size - before.size) for before, after in zip(changes, changes[1:], strict=False)]
    return statistics.median(steps) / (math.sqrt(2) * statistics.NormalDist().inv_cdf(0.75))
