"""matplotlib figures as inline SVG, and each method's colour."""

import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from lockstep.results.stacks import Stack
from lockstep.support.text import evenly_spaced, figure, size

# Okabe and Ito's colours but yellow, then Paul Tol's muted ones: both sets are safe for colour-blind readers.
_ENGINE_COLOURS = {
    "shm": "#0072b2",
    "tcp": "#e69f00",
    "mpi": "#009e73",
    "mpich": "#cc79a7",
    "gloo": "#56b4e9",
    "nccl": "#d55e00",
}
_OTHER_COLOURS = ("#332288", "#882255", "#999933", "#44aa99", "#cc6677", "#117733", "#aa4499", "#000000")
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}
_DASHES = ((), (4, 2), (1, 1.5), (5, 1.5, 1, 1.5), (8, 2), (2, 3))
BLACK = "#000000"
GREY = "#5f6b76"
NO_LINE = (0, 99)
_SETTINGS = {
    "svg.fonttype": "none",
    "savefig.transparent": True,
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e9ec",
}


@dataclass(frozen=True)
class Pen:
    """How a line is drawn."""

    colour: str
    marker: str = ""
    dashes: tuple[float, ...] = ()

    @property
    def symbol(self) -> str:
        return {**_MARKERS, "x": "×"}.get(self.marker, "")


class Palette:
    """A method keeps its colour and marker throughout. Dashes tell runs and variants apart."""

    def __init__(self, stacks: Iterable[Stack] = ()) -> None:
        pairs = zip(_ENGINE_COLOURS.items(), itertools.cycle(_MARKERS))
        self._of_engines = {engine: (colour, marker) for (engine, colour), marker in pairs}
        self._unused = zip(itertools.cycle(_OTHER_COLOURS), itertools.cycle(reversed(_MARKERS)))
        self._pens: dict[str, tuple[str, str]] = {}
        for stack in stacks:
            self._pens[stack.label] = self._take(stack.identity.base_method)

    def _take(self, engine: str) -> tuple[str, str]:
        return self._of_engines.pop(engine, None) or next(self._unused)

    def pen(self, method: str, variant: int = 0) -> Pen:
        if method not in self._pens:
            self._pens[method] = self._take(method)
        return Pen(*self._pens[method], _DASHES[variant % len(_DASHES)])


@dataclass(frozen=True)
class Chart:
    """A finished figure."""

    title: str
    svg: Markup
    legend: list[tuple[str, Pen]]
    caption: str


class Plot:
    """One pair of axes. The title and legend are HTML, so that they wrap on a phone."""

    def __init__(self, title: str, x_label: str, y_label: str) -> None:
        self.title = title
        self.legend: dict[str, Pen] = {}
        matplotlib.rcdefaults()  # a user's own matplotlibrc must not change the page
        matplotlib.rcParams.update(_SETTINGS)
        self._figure = Figure(figsize=(4.8, 3.2))
        self.axes: Any = self._figure.add_axes((0.18, 0.15, 0.765, 0.82))
        self.axes.set(xlabel=x_label, ylabel=y_label)

    def line(self, label: str, pen: Pen, xs: Sequence[float], ys: Sequence[float], **style: object) -> None:
        self.legend[label] = pen
        dashes = (0, pen.dashes) if pen.dashes else "-"
        every = math.ceil(len(xs) / 30) or 1
        self.axes.plot(
            xs,
            ys,
            color=pen.colour,
            marker=pen.marker,
            markersize=3.5,
            markevery=every,
            linestyle=dashes,
            **style,
        )

    def marks(self, label: str, pen: Pen, xs: object, ys: object, area: int = 36, **style: object) -> None:
        """Points without a line."""
        self.legend[label] = Pen(pen.colour, pen.marker, NO_LINE)
        self.axes.scatter(xs, ys, area, color=pen.colour, marker=pen.marker, **style)

    def band(self, pen: Pen, xs: Sequence[float], lows: Sequence[float], highs: Sequence[float]) -> None:
        if len(xs) == 1:
            self.axes.vlines(xs, lows, highs, color=pen.colour, alpha=0.16, linewidth=8)
        elif lows != highs:
            self.axes.fill_between(xs, lows, highs, color=pen.colour, alpha=0.16, linewidth=0)

    def sizes_on_x(self) -> None:
        self.axes.set_xscale("log", base=2)
        first, last = (math.log2(limit) for limit in self.axes.get_xlim())
        stride = next((stride for stride in (1, 2, 5, 10) if (last - first) / stride < 6), 50)
        powers = range(max(0, math.ceil(first / stride)) * stride, math.floor(last) + 1, stride)
        self.axes.set_xticks([2.0**power for power in powers] or [2 ** ((first + last) / 2)])
        self.axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: size(value)))
        self.axes.xaxis.set_minor_locator(NullLocator())

    def values_on_x(self, label: Callable[[float], str]) -> None:
        """A logarithmic axis, with ticks where something was measured."""
        self.axes.set_xscale("log", base=2)
        xs = sorted({float(x) for line in self.axes.lines for x in line.get_xdata()})
        ticks = evenly_spaced(xs, 6)
        self.axes.set_xticks(ticks, list(map(label, ticks)))
        self.axes.xaxis.set_minor_locator(NullLocator())

    def from_zero(self, label: Callable[[float], str] = figure) -> None:
        self.axes.set_ylim(0, 1.1 * self.axes.dataLim.ymax or 1)
        self.axes.yaxis.set_major_locator(MaxNLocator(5))
        self.axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))

    def whole_numbers_on(self, axis: Any) -> None:
        axis.set_major_locator(MaxNLocator(5, integer=True))
        axis.set_major_formatter(FuncFormatter(lambda value, _: figure(value)))

    def logarithmic_y(self, label: Callable[[float], str] = figure) -> None:
        self.axes.set_yscale("log")
        low, high = self.axes.get_ylim()
        if high / low < 4:
            self.axes.yaxis.set_major_locator(MaxNLocator(5))
        elif high / low < 200:
            self.axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        self.axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: label(value)))
        self.axes.yaxis.set_minor_locator(NullLocator())

    def finish(self, *sentences: str) -> Chart:
        """The sentences that are not empty make the caption."""
        caption = " ".join(filter(None, sentences))
        text = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
            self._figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        svg = text.getvalue()
        # Group ids restart in each figure, and a page may not repeat an id.
        svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
        return Chart(self.title, Markup(re.sub(r"\n\s*", " ", svg)), list(self.legend.items()), caption)
