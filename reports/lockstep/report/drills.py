"""Charts of drills: the ranks, signals and resets of each round, and how long recovery took."""

import statistics

from lockstep.report.plot import BLACK, Chart, Palette, Pen, Plot
from lockstep.results.fields import Record, name, number, positive
from lockstep.results.run import Run
from lockstep.support.text import evenly_spaced, figure

_MOST_METHODS = 8
_MOST_ROUNDS = 6
_MOST_EVENTS = 40
_MOST_POINTS = 300
_FAILED = "#f6d5d0"
_MARKS = {
    "kill": ("SIGKILL", Pen("#b3261e", "v")),
    "term": ("SIGTERM", Pen(BLACK, "D")),
    **dict.fromkeys(("stall", "freeze", "wake"), ("SIGSTOP", Pen("#332288", "s"))),
}


def drill_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    drilled = dict.fromkeys((run, name(drill, "method")) for run in runs for drill in run.of_kind("drill"))
    charts, times = [], Plot("Recovery in drills", "Round", "From the signal to the next step (ms)")
    medians = []
    for run, method in list(drilled)[:_MOST_METHODS]:
        label, pen = run.title(run.named(method)), palette.pen(run.named(method))
        charts.append(_timeline(f"Ranks in drills: {label}", pen, run, method))
        points = [
            (number(reset, "round") or 0, time)
            for reset in _of(run, "reset", method)
            if "round" in reset and (time := positive(reset, "recovery_ms"))
        ]
        if any(name(drill, "recovery") == "restart" for drill in _of(run, "drill", method)):
            label += ", restart from a checkpoint"
        if points:
            xs, ys = zip(*evenly_spaced(points, _MOST_POINTS), strict=True)
            times.marks(label, pen, xs, ys, 14)
            medians.append(f"{label} {figure(statistics.median(time for _, time in points))} ms")
    if medians:
        times.logarithmic_y()
        times.whole_numbers_on(times.axes.xaxis)
        charts.append(times.finish(f"Medians: {', '.join(medians)}. A frozen worker costs a timeout."))
    return charts


def _of(run: Run, kind: str, method: str) -> list[Record]:
    return [record for record in run.of_kind(kind) if name(record, "method") == method]


def _timeline(title: str, pen: Pen, run: Run, method: str) -> Chart:
    """Each round has one unit of the axis, over which its steps are spread."""
    rounds = _of(run, "drill", method)
    shown = sorted(rounds, key=lambda each: name(each, "status") == "pass")[:_MOST_ROUNDS]
    shown.sort(key=lambda each: number(each, "round") or 0)
    plot = Plot(title, "Round, from its first step to its last", "Ranks")
    for place, drill in enumerate(shown):
        resets, faults = (
            [r for r in _of(run, kind, method) if r.get("round") == drill.get("round")][:_MOST_EVENTS]
            for kind in ("reset", "fault")
        )
        _draw_round(plot, pen, place, drill, resets, faults)
    plot.axes.set(xlim=(0, len(shown)), ylim=(0, plot.axes.dataLim.ymax * 1.15 + 0.2))
    plot.axes.set_xticks([place + 0.5 for place in range(len(shown))], [name(r, "round")[:8] for r in shown])
    plot.axes.grid(visible=False, axis="x")
    plot.whole_numbers_on(plot.axes.yaxis)
    total = sum(
        count for (its, suite, _), count in run.status_counts.items() if (its, suite) == (method, "drill")
    )
    return plot.finish(
        f"{len(shown)} of {total:,} rounds." if len(shown) < len(rounds) else "",
        "Shaded rounds did not pass." if any(name(r, "status") != "pass" for r in shown) else "",
        "Each loss restarts the job from a checkpoint." if name(shown[0], "recovery") == "restart" else "",
    )


def _draw_round(
    plot: Plot, pen: Pen, place: int, drill: Record, resets: list[Record], faults: list[Record]
) -> None:
    steps = positive(drill, "steps") or 1

    def at(record: Record) -> float:
        step = number(record, "struck_step") or number(record, "step") or 0
        return place + 0.04 + 0.92 * min(1, max(0, step / steps))

    levels = [(place + 0.04, number(drill, "ranks") or 0)]
    for reset in resets:
        levels.append((max(at(reset), levels[-1][0]), number(reset, "ranks_after") or 0))
    xs, ys = zip(*levels, (place + 0.96, levels[-1][1]), strict=True)
    plot.line("ranks", Pen(pen.colour), xs, ys, drawstyle="steps-post")
    plot.axes.axvline(place + 1, color="#e6e9ec", linewidth=0.8)
    if name(drill, "status") != "pass":
        plot.axes.axvspan(place, place + 1, color=_FAILED, zorder=0)
    if resets:
        plot.marks("reset", Pen(BLACK, "o"), xs[1:-1], ys[1:-1], 12, zorder=3)
    for fault in faults:
        if mark := _MARKS.get(name(fault, "action")):
            before = [level for x, level in levels if x < at(fault)] or [levels[0][1]]
            plot.marks(*mark, at(fault), before[-1] + 0.15, 22, zorder=4)
