"""How close each test shard came to its timeout."""

from lockstep.report.plot import BLACK, GREY, Chart, Palette, Pen, Plot
from lockstep.results.fields import Record, name, positive
from lockstep.results.run import Run
from lockstep.support.text import clip

_MOST_CHARTS = 4
_MOST_SHARDS = 14


def shard_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    with_shards = [run for run in runs if run.of_kind("shard")][:_MOST_CHARTS]
    return [_chart(run, palette) for run in with_shards]


def _nearness(shard: Record) -> tuple[float, float]:
    seconds, timeout = positive(shard, "seconds") or 0, positive(shard, "timeout_seconds")
    return seconds / timeout if timeout else 0, seconds


def _chart(run: Run, palette: Palette) -> Chart:
    shards = run.of_kind("shard")
    shown = sorted(shards, key=_nearness)[-_MOST_SHARDS:]
    plot = Plot(run.title("Duration against timeout"), "Time (s)", "")
    plot.axes.set_position((0.42, 0.15, 0.54, 0.82))
    for row, shard in enumerate(shown):
        colour = palette.pen(run.named(method)).colour if (method := name(shard, "method")) else GREY
        plot.axes.barh(row, float(positive(shard, "seconds") or 0), 0.6, color=colour)
        if timeout := positive(shard, "timeout_seconds"):
            plot.marks("timeout", Pen(BLACK, "D"), float(timeout), row, 14, zorder=3)
    plot.axes.set_ylim(min(0, len(shown) - 6) - 0.6, len(shown) - 0.4)
    plot.axes.set_yticks(range(len(shown)), [clip(name(shard, "name"), 26) for shard in shown], fontsize=9)
    selection = f"The {len(shown)} of {len(shards):,} shards nearest their timeouts."
    return plot.finish(selection if len(shown) < len(shards) else "")
