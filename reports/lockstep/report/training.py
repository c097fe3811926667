"""Charts of training: loss, and a job's recovery from lost ranks."""

import dataclasses
import math
import statistics

from lockstep.report.plot import BLACK, GREY, NO_LINE, Chart, Palette, Pen, Plot
from lockstep.results.fields import Record, name, number, positive
from lockstep.results.readings import RESTART, is_benchmarks
from lockstep.results.run import Run, Step
from lockstep.support.text import evenly_spaced

_MOST_CHARTS = 4
_MOST_CURVES = 16
_MOST_POINTS = 300
_MOST_RESETS = 40
_CHANGES = {-1: ("ranks lost", "v"), 1: ("ranks joined", "^"), 0: ("reset at the same size", "D")}
"""By the sign of a reset's change in ranks: its label and marker."""
_PHASES = {"detect_ms": "#332288", "reform_ms": "#44aa99", "transfer_ms": "#999933"}


def _label(method: str, run: Run) -> str:
    return run.title(run.named(method) or "unknown method")


def loss_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    models = dict.fromkeys(model for run in runs for _, model in run.steps)
    return [_loss_chart(model, runs, palette) for model in list(models)[:_MOST_CHARTS]]


def _loss_chart(model: str, runs: list[Run], palette: Palette) -> Chart:
    plot = Plot(f"Loss of {model}" if model else "Loss", "Step", "Loss (mean over the batch)")
    jobs = [(run, method) for run in runs for method, its in run.steps if its == model]
    curves = [(run, method, run.steps[method, model]) for run, method in jobs[:_MOST_CURVES]]
    window = math.ceil(max(len(steps) for _, _, steps in curves) / _MOST_POINTS)
    lost = 0
    drawn: list[str] = []
    for order, (run, method, steps) in enumerate(curves):
        finite = sorted((step.step, step.loss) for step in steps if step.loss is not None)
        lost += len(steps) - len(finite)
        windows = [finite[start : start + window] for start in range(0, len(finite), window)]
        xs = [float(part[-1][0]) for part in windows]
        ys = [statistics.fmean(loss for _, loss in part) for part in windows]
        pen = palette.pen(run.named(method), drawn.count(run.named(method)))
        drawn.append(run.named(method))
        if len(xs) >= 30:
            pen = dataclasses.replace(pen, marker="")
        # Methods that agree draw the same curve, so each is thinner than the one under it.
        width = 1.1 + 5 * (len(curves) - 1 - order) / len(curves)
        plot.line(_label(method, run), pen, xs, ys, linewidth=width)
    plot.whole_numbers_on(plot.axes.xaxis)
    return plot.finish(
        f"Each point is the mean of {window:,} steps." if window > 1 else "",
        "Methods that agree lie on top of each other." if len(curves) > 1 else "",
        f"Steps whose loss is not finite are left out: {lost:,}." if lost else "",
    )


def reset_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    jobs: dict[tuple[Run, str], list[Record]] = {}
    for run in runs:
        for reset in run.of_kind("reset"):
            if "round" not in reset and not is_benchmarks(reset):  # those have charts of their own
                jobs.setdefault((run, name(reset, "method")), []).append(reset)
    charts = []
    for (run, method), resets in list(jobs.items())[:_MOST_CHARTS]:
        where = f": {_label(method, run)}" if method else f": {run.label}"
        steps = [step for (its, _), found in run.steps.items() if method in ("", its) for step in found]
        pen = palette.pen(run.named(method)) if method else Pen(GREY)
        charts += [
            _timeline(f"Ranks over the run{where}", pen, resets, steps),
            _phases(f"Recovery time{where}", resets),
        ]
    return charts


def _timeline(title: str, pen: Pen, resets: list[Record], steps: list[Step]) -> Chart:
    key = next(
        (key for key in ("time", "step") if all(number(reset, key) is not None for reset in resets)), ""
    )
    plot = Plot(title, {"time": "Time since the start (s)", "step": "Step", "": "Reset"}[key], "Ranks")
    events = sorted(
        (
            float(number(reset, key) or 0) if key else order,
            number(reset, "ranks_before") or 0,
            number(reset, "ranks_after") or 0,
        )
        for order, reset in enumerate(resets, 1)
    )
    last = events[-1][0]
    end = max([last * 1.1 + 0.5, *(step.step for step in steps if key == "step")])
    xs, ys = (
        [0, *(at for at, _, _ in events), end],
        [events[0][1], *(after for _, _, after in events), events[-1][2]],
    )
    plot.line("ranks", Pen(pen.colour), xs, ys, drawstyle="steps-post")
    for sign, (label, marker) in _CHANGES.items():
        marks = [(at, after) for at, before, after in events if (after > before) - (after < before) == sign]
        if marks:
            moments, ranks = zip(*evenly_spaced(marks, _MOST_POINTS), strict=True)
            plot.marks(label, Pen(BLACK, marker), moments, ranks, zorder=3)
    plot.axes.set_ylim(0, max(ys) * 1.15 + 0.2)
    plot.whole_numbers_on(plot.axes.yaxis)
    if key != "time":
        plot.whole_numbers_on(plot.axes.xaxis)
    return plot.finish()


def _phases(title: str, resets: list[Record]) -> Chart:
    plot = Plot(title, "Reset", "Time (ms)")
    shown = resets[:_MOST_RESETS]
    xs, bottoms = range(1, len(shown) + 1), [0.0] * len(shown)
    for key, colour in {**_PHASES, "recovery_ms": "#b8c0c8"}.items():
        heights = [float(positive(reset, key) or 0) for reset in shown]
        label = key.removesuffix("_ms")
        if key == "recovery_ms":
            heights = [max(0.0, total - parts) for total, parts in zip(heights, bottoms, strict=True)]
            label = "the rest" if any(bottoms) else "recovery, not split up"
        if any(heights):
            plot.axes.bar(xs, heights, 0.6, bottoms, color=colour)
            plot.legend[label] = Pen(colour, "s", NO_LINE)
            bottoms = [bottom + height for bottom, height in zip(bottoms, heights, strict=True)]
    plot.axes.set(xlim=(0.3, len(shown) + 0.7), xticks=evenly_spaced(list(xs), 10))
    return plot.finish(
        f"The first {len(shown)} of {len(resets):,} resets." if len(shown) < len(resets) else "",
        "The job restarted from a checkpoint." * any(reset.get("recovery") == RESTART for reset in shown),
    )
