"""Latency, bandwidth and ratio charts: one group for each workload and timing mode."""

import itertools
import statistics
from collections import Counter
from dataclasses import dataclass

from lockstep.report.plot import GREY, Chart, Palette, Pen, Plot
from lockstep.results.fields import Record, name, positive
from lockstep.results.readings import grouped
from lockstep.results.run import Run
from lockstep.results.timings import Mode, Point, Series, Workload
from lockstep.support.text import duration, evenly_spaced, size

_MOST_GROUPS = 12
_MOST_CURVES = 16
_MOST_POINTS = 100
_MOST_RATIOS = 2000
_LIMIT_DASHES = ((1, 2), (6, 3), (6, 2, 1, 2))


@dataclass(frozen=True)
class Curve:
    """One method's times, as a chart draws them."""

    label: str
    pen: Pen
    series: Series
    side: str
    points: list[Point]


def _pooled(members: list[tuple[Run, Series]]) -> list[Point]:
    points = (point for run, series in members for point in run.timings.curve(series) if point.bytes)
    if len(members) == 1:
        return list(points)
    by_size = sorted(grouped(points, lambda point: point.bytes).items())
    return [Point(at, [each for point in its for each in point.packed]) for at, its in by_size]


class SpeedGroup:
    """The charts of one workload in one timing mode."""

    def __init__(self, members: list[tuple[Run, Series]], palette: Palette) -> None:
        self.workload, self.mode, *_ = members[0][1]
        # The runs of one side of a comparison are repeats. Other runs are drawn side by side.
        lines = grouped(members, lambda each: (Run.named_series(*each), each[0].side or each[0].label))
        self.curves_left_out = max(0, len(lines) - _MOST_CURVES)
        runs_of = Counter(series for series, _ in lines)
        curves: list[Curve] = []
        for (series, where), its in list(lines.items())[:_MOST_CURVES]:
            pen = palette.pen(series.method, sum(curve.series.method == series.method for curve in curves))
            side = its[0][0].side
            label = f"{series.label} in {where}" if side or runs_of[series] > 1 else series.label
            curves.append(Curve(label, pen, series, side, _pooled(its)))
        limits = [limit for run in dict(members) for limit in run.of_kind("limit")]
        self.charts = [_latency(curves, limits)]
        self.ratios: list[str] = []
        if any(point.busbw for curve in curves for point in evenly_spaced(curve.points, _MOST_POINTS)):
            self.charts.append(_bandwidth(curves, limits))
        mpis = (run.named_series(each) for run, each in members if each.method.partition("@")[0] == "mpi")
        if compared := _ratios(curves, next(mpis, None)):
            chart, self.ratios = compared
            self.charts.append(chart)


def speed_groups(runs: list[Run], palette: Palette) -> tuple[list[SpeedGroup], int]:
    """The groups to draw, and how many more there are."""
    members: dict[tuple[Workload, Mode], list[tuple[Run, Series]]] = {}
    # Where not all fit, the first of each collective comes before anyone's second.
    firsts: dict[str, tuple[Workload, Mode]] = {}
    for run in runs:
        for series in filter(run.timings.has_sizes, run.timings.series()):
            key = (series.workload, series.mode)
            members.setdefault(key, []).append((run, series))
            firsts.setdefault(series.workload.collective, key)
    chosen = set(itertools.islice(dict.fromkeys([*firsts.values(), *members]), _MOST_GROUPS))
    groups = [SpeedGroup(found, palette) for key, found in members.items() if key in chosen]
    return groups, len(members) - len(groups)


def _draw_limits(plot: Plot, limits: list[Record], key: str) -> None:
    """A limit with sizes is a curve; one without is a level."""
    by_name: dict[str, dict[float, float]] = {}
    for limit in limits:
        if value := positive(limit, key):
            by_name.setdefault(name(limit, "name"), {})[positive(limit, "bytes") or 0] = value
    for (title, values), dashes in zip(by_name.items(), _LIMIT_DASHES, strict=False):
        sizes = evenly_spaced(sorted(filter(None, values)), _MOST_POINTS)
        xs = sizes if len(sizes) > 1 else list(plot.axes.dataLim.intervalx)
        ys = [values[x] for x in sizes] if len(sizes) > 1 else [values[max(values)]] * 2
        plot.line(f"limit: {title}", Pen(GREY, dashes=dashes), xs, ys, linewidth=1.1)


def _latency(curves: list[Curve], limits: list[Record]) -> Chart:
    plot = Plot("Latency", "Message size", "Time per call")
    has_spread = False
    for curve in curves:
        points = evenly_spaced(curve.points, _MOST_POINTS)
        sizes = [float(point.bytes) for point in points]
        lows, highs = zip(*(point.spread_us for point in points), strict=True)
        plot.line(curve.label, curve.pen, sizes, [point.time_us for point in points])
        plot.band(curve.pen, sizes, lows, highs)
        has_spread |= lows != highs
    _draw_limits(plot, limits, "time_us")
    plot.sizes_on_x()
    plot.logarithmic_y(duration)
    return plot.finish(
        "Lower is better.", "Bands show the spread." if has_spread else "No spread was recorded."
    )


def _bandwidth(curves: list[Curve], limits: list[Record]) -> Chart:
    plot = Plot("Bus bandwidth", "Message size", "Bus bandwidth (GB/s)")
    for curve in curves:
        known = [(point, point.busbw) for point in evenly_spaced(curve.points, _MOST_POINTS)]
        rows = [
            (float(point.bytes), busbw, *point.busbw_spread) for point, busbw in known if busbw is not None
        ]
        if rows:
            sizes, bandwidths, lows, highs = zip(*rows, strict=True)
            plot.line(curve.label, curve.pen, sizes, bandwidths)
            plot.band(curve.pen, sizes, lows, highs)
    # A copy within the cache is many times any collective, and would flatten the curves.
    ceiling = 2.5 * plot.axes.dataLim.ymax
    _draw_limits(plot, limits, "busbw")
    plot.sizes_on_x()
    is_clipped = plot.axes.dataLim.ymax > ceiling > 0
    plot.axes.set_ylim(0, ceiling if is_clipped else None)
    return plot.finish("Higher is better.", "The limit leaves the chart at the top." if is_clipped else "")


def _ratios(curves: list[Curve], mpi: Series | None) -> tuple[Chart, list[str]] | None:
    """Against MPI, the usual yardstick, or else the first curve. In a comparison, against the old side."""
    if len(curves) < 2:
        return None
    base = next((curve for curve in curves if curve.series == mpi), curves[0])
    old = {curve.series: curve for curve in curves if curve.side == "old"}
    plot = Plot(f"Speed relative to {'old' if old else base.label}", "Message size", "Times as fast")
    sentences = []
    for curve in curves:
        base = old.get(curve.series, curve) if curve.side else base
        base_points = {point.bytes: point for point in base.points}
        common = evenly_spaced([point for point in curve.points if point.bytes in base_points], _MOST_RATIOS)
        pairs = [(float(point.bytes), base_points[point.bytes].time_us / point.time_us) for point in common]
        if pairs:
            sizes, ratios = zip(*evenly_spaced(pairs, _MOST_POINTS), strict=True)
            plot.line(curve.label, curve.pen, sizes, ratios)
        if pairs and curve is not base:
            span = size(sizes[0]) + (f" to {size(sizes[-1])}" if len(sizes) > 1 else "")
            mean = statistics.geometric_mean(ratio for _, ratio in pairs)
            sentences.append(f"{curve.label} is {mean:.2f} times as fast as {base.label} ({span}).")
    if not sentences:
        return None
    plot.sizes_on_x()
    plot.logarithmic_y()
    return plot.finish("Above 1 is faster."), sentences
