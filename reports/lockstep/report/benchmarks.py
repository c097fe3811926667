"""Charts of accumulation, recovery and goodput, with a line for each stack."""

from collections.abc import Callable

from lockstep.report.plot import GREY, Chart, Palette, Pen, Plot
from lockstep.results.readings import (
    RESTART,
    Reading,
    Setting,
    accumulations,
    goodputs,
    grouped,
    launches_of,
    median_of,
    recoveries,
    too_few_cores,
)
from lockstep.results.run import Run
from lockstep.support.text import counted, duration, evenly_spaced, figure, size

_MOST_CHARTS = 4
_MOST_CURVES = 16
_MOST_POINTS = 100
_PASSES = "Passes accumulated per step"
_BANDS = "Bands span the launches."


def _amount(setting: Setting) -> float:
    return setting.amount


def _subject(setting: Setting) -> str:
    return ", ".join(filter(None, (setting.subject, counted(setting.ranks, "rank") if setting.ranks else "")))


def _by_subject(readings: list[Reading]) -> dict[Setting, list[Reading]]:
    return grouped(readings, lambda reading: reading.setting._replace(amount=0))


def _left_out(subjects: int) -> str:
    return (
        f"Not drawn: {counted(subjects - _MOST_CHARTS, 'more setting')}." if subjects > _MOST_CHARTS else ""
    )


def _crowding(readings: list[Reading]) -> str:
    if cores := too_few_cores(readings):
        return f"With more ranks than cores ({cores:,}), this also measures the scheduler."
    return ""


def _line(plot: Plot, label: str, pen: Pen, readings: list[Reading], x: Callable[[Setting], float]) -> None:
    by_x = grouped(readings, lambda reading: x(reading.setting))
    xs = evenly_spaced(sorted(by_x), _MOST_POINTS)
    spreads = [launches_of(by_x[at]) for at in xs]
    plot.line(label, pen, xs, [median_of(by_x[at]) for at in xs])
    plot.band(pen, xs, list(map(min, spreads)), list(map(max, spreads)))


def _lines(
    plot: Plot, palette: Palette, readings: list[Reading], x: Callable[[Setting], float] = _amount
) -> None:
    lines = grouped(readings, lambda reading: (reading.method, reading.note, reading.run.side))
    drawn: list[str] = []
    for (method, note, side), its in list(lines.items())[:_MOST_CURVES]:
        way = note.replace(RESTART, "restart from a checkpoint")
        label = ", ".join(filter(None, ((method or "unknown method") + (side and f" in {side}"), way)))
        _line(plot, label, palette.pen(method, drawn.count(method)), its, x)
        drawn.append(method)


def accumulation_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    rates, alone, exposed = (
        _by_subject(accumulations(runs, key))
        for key in ("samples_per_second", "alone_samples_per_second", "exposed_us")
    )
    charts = []
    for subject, readings in list(rates.items())[:_MOST_CHARTS]:
        details = subject.details and f"With {subject.details}."
        plot = Plot(f"Throughput: {_subject(subject)}".rstrip(": "), _PASSES, "Samples per second")
        _lines(plot, palette, readings)
        sides = grouped(alone.get(subject, []), lambda reading: reading.run.side)
        for (side, its), dashes in zip(sides.items(), ((1, 2), (6, 3)), strict=False):
            _line(plot, "no communication" + (side and f" in {side}"), Pen(GREY, "x", dashes), its, _amount)
        plot.values_on_x(figure)
        plot.from_zero()
        charts.append(
            plot.finish("Higher is better.", _BANDS, details, _crowding(readings), _left_out(len(rates)))
        )
        if subject in exposed:
            plot = Plot(f"Exposed communication: {_subject(subject)}".rstrip(": "), _PASSES, "Wait per step")
            _lines(plot, palette, exposed[subject])
            plot.values_on_x(figure)
            plot.from_zero(lambda value: duration(value) if value else "0")
            caption = "The wait for a step's gradient, as a mean over the ranks. Lower is better."
            charts.append(plot.finish(caption, _crowding(exposed[subject])))
    return charts


def recovery_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    """Against ranks for each size of state, and the reverse. A lone setting is drawn too."""
    readings = recoveries(runs)
    by_state = grouped(readings, lambda reading: reading.setting.amount)
    by_ranks = grouped(readings, lambda reading: reading.setting.ranks)
    states = {ranks: its for ranks, its in by_ranks.items() if len({each.setting.amount for each in its}) > 1}
    ranks = {
        state: its
        for state, its in by_state.items()
        if len({each.setting.ranks for each in its}) > 1 or its[0].setting.ranks not in states
    }

    def chart(at: str, its: list[Reading], is_by_ranks: bool, subjects: int) -> Chart:
        x_label = "Ranks before the kill" if is_by_ranks else "Size of the state"
        plot = Plot(f"Recovery from a kill: {at}", x_label, "To the next allreduce")
        if is_by_ranks:
            _lines(plot, palette, its, lambda setting: max(1, setting.ranks))
            plot.values_on_x(figure)
        else:
            # A logarithmic axis has no 0, so an empty state stands to the left of the smallest.
            empty = min(each.setting.amount for each in its if each.setting.amount) / 16
            _lines(plot, palette, its, lambda setting: setting.amount or empty)
            plot.values_on_x(lambda x: size(0 if x == empty else x))
        plot.logarithmic_y(lambda milliseconds: duration(1000 * milliseconds))
        return plot.finish("Medians; lower is better.", _BANDS, _crowding(its), _left_out(subjects))

    return [
        *(chart(f"{size(at)} of state", ranks[at], True, len(ranks)) for at in sorted(ranks)[-_MOST_CHARTS:]),
        *(
            chart(counted(at, "rank"), states[at], False, len(states))
            for at in sorted(states)[-_MOST_CHARTS:]
        ),
    ]


def goodput_charts(runs: list[Run], palette: Palette) -> list[Chart]:
    subjects, charts = _by_subject(goodputs(runs)), []
    for subject, readings in list(subjects.items())[:_MOST_CHARTS]:
        plot = Plot(f"Goodput: {_subject(subject)}".rstrip(": "), "Kills a minute", "Throughput kept")
        _lines(plot, palette, readings)
        most = 1.1 * max(1, *(reading.setting.amount for reading in readings))
        plot.line("undisturbed", Pen(GREY, dashes=(1, 2)), [0, most], [1, 1], linewidth=1.1)
        plot.axes.set_xlim(0, most)
        plot.from_zero(lambda share: f"{share:.0%}")
        caption = "The share of the throughput without kills."
        noise = "Over 100% is noise." if any(reading.value > 1 for reading in readings) else ""
        charts.append(plot.finish(caption, noise, _crowding(readings), _left_out(len(subjects))))
    return charts
