"""The table to choose from: a row for each stack, and columns that compare like with like."""

import itertools
import math
import textwrap
from collections.abc import Callable
from typing import NamedTuple

from lockstep.gates.noise import BEYOND_DRIFT, unpaired_change
from lockstep.report.allreduces import USUAL_DATA, Allreduces, allreduces
from lockstep.results.fields import child, names
from lockstep.results.method_verdict import OUT_OF_TIME, MethodVerdict
from lockstep.results.readings import (
    RESTART,
    Reading,
    Setting,
    accumulations,
    grouped,
    launches_of,
    median_of,
    recoveries,
    throughputs,
    too_few_cores,
)
from lockstep.results.run import Run
from lockstep.results.stacks import Stack
from lockstep.results.verdict import Verdict
from lockstep.support.text import clip, counted, figure, listed, passes, size, words_of

_MOST_ROWS = 100
_MOST_EXPLAINED = 4
_FEWEST_LAUNCHES = 3
_RISK = 0.025
"""Of marking a given one of two equal methods."""
_USUAL_PASSES = 4
_WIDTH = 110
_OUT_OF_TIME_MARK = "~"


class Cell(NamedTuple):
    """One stack's figure."""

    text: str = "-"
    note: str = ""
    mark: str = ""
    """ "*" for the best, or "?" if nothing verified the values."""


class Column(NamedTuple):
    """One figure of each stack, all at one setting."""

    title: str
    unit: str
    at: list[str]
    details: str
    cells: dict[str, Cell]


class Row(NamedTuple):
    """A stack, with whether it is right."""

    stack: Stack
    verdict: MethodVerdict
    ran_out_of_time: bool

    @property
    def tag(self) -> str:
        return f"{self.verdict.tag} {_OUT_OF_TIME_MARK}" if self.ran_out_of_time else self.verdict.tag

    @property
    def css_class(self) -> str:
        if self.verdict.is_failure:
            return "fail"
        return {MethodVerdict.RIGHT: "pass", MethodVerdict.ALLOWED: "known"}.get(self.verdict, "measured")


class _Measure(NamedTuple):
    """What a column is made from."""

    title: str
    unit: str
    readings: list[Reading]
    describe: Callable[[Setting], list[str]]
    more_is_better: bool


def _most_shared(readings: list[Reading], liking: Callable[[Setting], object]) -> list[Reading]:
    """Those at the setting that most stacks were measured at."""
    groups = grouped(readings, lambda reading: reading.setting).values()
    return max(groups, key=lambda its: (len({r.method for r in its}), liking(its[0].setting)), default=[])


def _measures(runs: list[Run], timed: Allreduces) -> list[_Measure]:
    accumulation = _most_shared(
        accumulations(runs), lambda at: (at.ranks, -abs(math.log(at.amount / _USUAL_PASSES)))
    )
    resnet = _most_shared(
        [each for each in throughputs(runs) if each.setting.subject.startswith("resnet")],
        lambda at: (not at.is_plain_training, at.ranks),
    )
    recovery = _most_shared(recoveries(runs), lambda at: (at.ranks, at.amount))

    def message(at: Setting) -> list[str]:
        return ["allreduce", size(at.amount), "" if at.subject == USUAL_DATA else at.subject]

    def window(at: Setting) -> list[str]:
        return [at.subject, passes(at.amount)]

    def batch(at: Setting) -> list[str]:
        return [at.subject, f"batch {at.amount:g}" if at.amount else ""]

    def state(at: Setting) -> list[str]:
        return ["from a kill", f"{size(at.amount)} state"]

    return [
        _Measure("latency", "µs", timed.latencies, message, more_is_better=False),
        _Measure("bandwidth", "bus GB/s", timed.bandwidths, message, more_is_better=True),
        _Measure("accumulation", "samples/s", accumulation, window, more_is_better=True),
        _Measure("ResNet", "samples/s", resnet, batch, more_is_better=True),
        _Measure("recovery", "ms", recovery, state, more_is_better=False),
    ]


def _leads(best: list[Reading], rival: list[Reading], sign: int) -> bool:
    ours, theirs = ([sign * math.log(value) for value in launches_of(side)] for side in (best, rival))
    if min(len(ours), len(theirs)) < _FEWEST_LAUNCHES:
        return False
    lead = unpaired_change(theirs, ours)
    # Launches show the noise within a run, and not how far the machine drifted between two.
    took_turns = {reading.run for reading in best} & {reading.run for reading in rival}
    return lead.size > (0 if took_turns else BEYOND_DRIFT) and lead.is_beyond_noise(_RISK)


def _digits(value: float) -> str:
    """With its trailing zeros, so that a column is equally precise throughout."""
    return figure(value) if value >= 99.95 else f"{value:#.3g}"


def _cells(measure: _Measure, rows: list[Row], may_mark: bool) -> dict[str, Cell]:
    sign = 1 if measure.more_is_better else -1
    by_method, trusted = grouped(measure.readings, lambda reading: reading.method), set()
    shown, cells = {}, {}
    for row in (row for row in rows if row.stack.label in by_method):
        label = row.stack.label
        note = min(reading.note for reading in by_method[label])  # the usual way, if it was measured
        its = shown[label] = [reading for reading in by_method[label] if reading.note == note]
        was_judged = row.verdict is not MethodVerdict.NOT_CHECKED
        is_verified = all(was_judged if each.verified is None else each.verified for each in its)
        cells[label] = Cell(_digits(median_of(its)), note, "" if is_verified else "?")
        if is_verified and row.verdict.is_trusted and its[0].setting.ranks != 1:
            trusted.add(label)
    if may_mark and len(shown) > 1:
        best = max(shown, key=lambda label: sign * median_of(shown[label]))
        if best in trusted and all(_leads(shown[best], shown[each], sign) for each in shown.keys() - {best}):
            cells[best] = cells[best]._replace(mark="*")
    return cells


def _column(measure: _Measure, cells: dict[str, Cell]) -> Column:
    setting, cores = measure.readings[0].setting, too_few_cores(measure.readings)
    parts = [
        *measure.describe(setting),
        counted(setting.ranks, "rank") if setting.ranks else "",
        f"on {counted(cores, 'core')}" if cores else "",
    ]
    return Column(
        measure.title, measure.unit, [clip(part, 14) for part in parts if part], setting.details, cells
    )


def _left_out(timed: Allreduces, stacks: int) -> list[str]:
    others = list(timed.timed_otherwise.items())
    lines = [
        f"Not shown, since it was timed otherwise: {method}'s allreduce ({how})."
        for method, how in others[:_MOST_EXPLAINED]
    ]
    if len(others) > _MOST_EXPLAINED:
        lines.append(f"The same goes for {counted(len(others) - _MOST_EXPLAINED, 'more method')}.")
    if stacks > _MOST_ROWS:
        lines.append(f"Not shown: {counted(stacks - _MOST_ROWS, 'more method')}.")
    return lines


def _obstacles_to_marks(runs: list[Run]) -> list[str]:
    """Why a lead of one run's method over another's would say nothing."""
    hardware = {names(run.environment, ("cpu", "cores", "gpu")) for run in runs if run.environment.get("cpu")}
    host_counts = {len(run.hosts) for run in runs} - {0}
    kinds = {"hardware": len(hardware), "numbers of hosts": len(host_counts)}
    return [
        f"The runs were made on different {what}, so nothing is marked."
        for what, count in kinds.items()
        if count > 1
    ]


def _cautions(runs: list[Run]) -> list[str]:
    """What else a reader should know of the runs whose figures are shown."""
    tuning = [child(run.environment, "variables") for run in runs if run.environment.get("cpu")]
    hosts = {run.hosts for run in runs if run.hosts}
    are_on_other_hosts = len(hosts) > len(set(map(len, hosts)))
    cautions = {
        "The runs had different tuning variables in their environment.": any(
            it != tuning[0] for it in tuning
        ),
        "Runs on equally many hosts count as repeats, though the hosts differ.": are_on_other_hosts,
    }
    return [text for text, applies in cautions.items() if applies]


class Choice:
    """What the page, the Markdown summary and the terminal all show."""

    def __init__(self, stacks: list[Stack], runs: list[Run], whole: Verdict) -> None:
        self.rows = [
            Row(stack, whole.methods[stack.label], whole.run.coverage.ran_out_of_time(stack.label))
            for stack in stacks[:_MOST_ROWS]
        ]
        self.unavailable = listed(list(whole.run.unavailable_methods), 12)
        timed = allreduces(runs)
        measures = _measures(runs, timed)
        readings = [reading for measure in measures for reading in measure.readings]
        measured = list(dict.fromkeys(reading.run for reading in readings))
        obstacles = _obstacles_to_marks(measured)
        self.columns = [
            _column(measure, cells)
            for measure in measures
            if (cells := _cells(measure, self.rows, not obstacles))
        ]
        self.warnings = obstacles + _cautions(measured)
        if too_few_cores(readings) or any(run.oversubscribed for run in measured):
            self.warnings.append(
                "Some timings had more ranks than cores, so they also measure the scheduler."
            )
        self.warnings += _left_out(timed, len(stacks))

    def cells(self, row: Row) -> list[Cell]:
        return [column.cells.get(row.stack.label, Cell()) for column in self.columns]

    @property
    def legend(self) -> list[str]:
        cells = [cell for row in self.rows for cell in self.cells(row)]
        entries = {
            "* best, beyond the noise": any(cell.mark == "*" for cell in cells),
            "? not verified": any(cell.mark == "?" for cell in cells),
            "- not measured at this setting": Cell() in cells,
            f"{RESTART}: from a checkpoint": any(RESTART in cell.note for cell in cells),
            f"{_OUT_OF_TIME_MARK} {OUT_OF_TIME}": any(row.ran_out_of_time for row in self.rows),
        }
        return [text for text, is_used in entries.items() if is_used]


def _legend_lines(entries: list[str]) -> list[str]:
    lines: list[str] = []
    for entry in entries:
        if lines and len(joined := f"{lines[-1]}   {entry}") <= _WIDTH:
            lines[-1] = joined
        else:
            lines.append(entry)
    return lines


def render_table(choice: Choice) -> str:
    """As aligned text. A name that is too long for its column goes on in the next line."""

    def plain(text: str, length: int) -> str:
        return clip(" ".join(text.split()), length)

    grid = [[["method"], ["verdict"]]] + [[[row.stack.title], [row.tag]] for row in choice.rows]
    for index, column in enumerate(choice.columns):
        heading = [column.title, column.unit.replace("µ", "u"), *(plain(part, 14) for part in column.at)]
        grid[0].append([f"{part} " for part in heading])
        for line, row in zip(grid[1:], choice.rows, strict=True):
            text, note, mark = choice.cells(row)[index]
            line.append([f"{words_of(plain(note, 15), text)}{mark or ' '}"])
    widths = [max(len(text) for cell in column for text in cell) for column in zip(*grid, strict=True)]
    widths[0] = min(widths[0], max(16, _WIDTH - 2 - sum(width + 1 for width in widths[1:])))
    for line in grid[1:]:
        line[0] = textwrap.wrap(plain(line[0][0], 300), widths[0], subsequent_indent="  ")
    # A figure's rule stops short of the place of its mark.
    grid.insert(
        1, [["-" * width] for width in widths[:2]] + [["-" * (width - 1) + " "] for width in widths[2:]]
    )
    lines = [
        " ".join(
            text.ljust(width + 1) if index < 2 else text.rjust(width)
            for index, (text, width) in enumerate(zip(texts, widths, strict=True))
        ).rstrip()
        for line in grid
        for texts in itertools.zip_longest(*line, fillvalue="")
    ]
    notes = [choice.unavailable and plain(f"Unavailable: {choice.unavailable}", _WIDTH)]
    notes += [line for warning in choice.warnings for line in textwrap.wrap(plain(warning, 600), _WIDTH)]
    lines = lines if choice.rows else ["No method was tested."]
    return "\n".join([*lines, *_legend_lines(choice.legend), *filter(None, notes)])
