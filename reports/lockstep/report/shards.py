"""How close each test shard came to its timeout."""

from lockstep.report.plot import GREY, NO_LINE, Chart, Palette, Pen, Plot
from lockstep.results.fields import name, positive
from lockstep.results.run import Run
from lockstep.support.text import clip

_MOST_CHARTS = 4
_MOST_SHARDS = 14


def shard_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    with_shards = [run for run in runs if run.of_kind("shard")][:_MOST_CHARTS]
    return [_chart(run, run.title("Duration against timeout", runs), palette) for run in with_shards]


def _chart(run: Run, title: str, palette: Palette) -> Chart:
    shards = [
        (
            float(positive(shard, "seconds") or 0),
            positive(shard, "timeout_seconds"),
            name(shard, "name"),
            name(shard, "method"),
        )
        for shard in run.of_kind("shard")
    ]
    shown = sorted(shards, key=lambda shard: (shard[0] / shard[1] if shard[1] else 0, shard[0]))[
        -_MOST_SHARDS:
    ]
    plot = Plot(title, "Time (s)", "")
    plot.axes.set_position((0.42, 0.15, 0.54, 0.82))
    for row, (seconds, timeout, _, method) in enumerate(shown):
        plot.axes.barh(row, seconds, 0.6, color=palette.pen(method).colour if method else GREY)
        if timeout:
            plot.axes.scatter(float(timeout), row, marker="D", color="#000000", s=14, zorder=3)
            plot.legend["timeout"] = Pen("#000000", "D", NO_LINE)
    plot.axes.set_ylim(min(0, len(shown) - 6) - 0.6, len(shown) - 0.4)
    plot.axes.set_yticks(range(len(shown)), [clip(shard[2], 26) for shard in shown], fontsize=9)
    return plot.finish(
        f"The {len(shown)} of {len(shards):,} shards nearest their timeouts."
        if len(shown) < len(shards)
        else ""
    )
