"""The rows of nccl-tests' table, in every layout since NCCL 1.

A row is its size, count and type, perhaps an op and a root, then a group of figures out of place and
another in place. After a group's time and bandwidths comes `res`, `delta` or `error` (the largest
difference) or `#wrong` (a count).
"""

import math
import re
from dataclasses import dataclass

from lockstep.logs import names
from lockstep.logs.storage import Row

ROW_START = re.compile(r"\d{1,19}\s+\d{1,19}\s+(?:char|half|double|b?float\w*|u?int\w*|b?fp?8\w*)(?=\s|$)")
CONTINUATION = re.compile(r"(?:-?\d|N/A)[-+.\de\s*:NA/]*$")
_DIFFERENCE = re.compile(r"\de[+-]\d+\*?|N/A|-?nan|inf")
_TIMES = ("time", "cputime")
_TOLERANCES = {"float16": 1e-2, "bfloat16": 1e-2, "float32": 1e-5, "float64": 1e-12}
_MICROSECONDS = {"(us)": 1.0, "(ms)": 1e3, "(s)": 1e6}


@dataclass
class Layout:
    """Which columns a table has."""

    labels: list[str]
    """The columns between the type and the first time."""
    figures: list[str]
    """The columns of one group."""
    in_place: list[bool]
    """For each group."""
    unit_us: float

    @property
    def width(self) -> int:
        return 3 + len(self.labels) + len(self.figures) * len(self.in_place)

    @property
    def counts_wrong_values(self) -> bool:
        return "#wrong" in self.figures

    def take_units(self, words: list[str]) -> None:
        self.unit_us = next((_MICROSECONDS[word] for word in words if word in _MICROSECONDS), self.unit_us)


def layout_of_heading(words: list[str], only_in_place: bool) -> Layout | None:
    starts = [index for index, word in enumerate(words) if word in _TIMES]
    if words[:3] not in (["size", "count", "type"], ["bytes", "N", "type"]) or not starts:
        return None
    figures = words[starts[0] : starts[1] if len(starts) > 1 else starts[0] + 4]
    if figures[1:3] != ["algbw", "busbw"]:
        return None
    in_place = [False, True] if len(starts) > 1 else [only_in_place]
    return Layout(words[3 : starts[0]], figures, in_place, 1e3 if words[0] == "bytes" else 1.0)


def layout_of_row(words: list[str]) -> Layout | None:
    """For an excerpt without its heading. Nothing while the row is too short to tell."""
    labels = ["redop"] if len(words) > 3 and words[3].isalpha() else []
    numbers = words[3 + len(labels) :]
    if len(numbers) > 3 and not _DIFFERENCE.fullmatch(numbers[3]):
        labels.append("root")
        numbers = numbers[1:]
    if len(numbers) < 8:
        return None
    # Only the layouts that give milliseconds print three decimals.
    unit_us = 1e3 if re.fullmatch(r"\d+\.\d{3}", numbers[0]) else 1.0
    is_count = numbers[3].isdigit() or (len(labels) == 2 and numbers[3] == "N/A")
    return Layout(
        labels, ["time", "algbw", "busbw", "#wrong" if is_count else "error"], [False, True], unit_us
    )


def _finite(word: str) -> float | None:
    return value if math.isfinite(value := float(word)) else None


def _judge(row: Row, word: str, layout: Layout, ranks: int | None) -> None:
    if word == "N/A":
        return
    value = float(word.rstrip("*"))
    if layout.counts_wrong_values and math.isfinite(value):
        row.wrong = math.ceil(abs(value))
        return
    # Rounding grows with the ranks that are added up; where their number is unknown, allow for many.
    tolerance = _TOLERANCES.get(row.dtype or "", 0) * max(1, (ranks or 64) - 1)
    row.wrong = int(word.endswith("*") or not value <= tolerance)
    if row.wrong:
        row.extra["detail"] = f"The largest error is {word}."


def read_row(words: list[str], layout: Layout, line: int, ranks: int | None) -> list[Row]:
    """Raises ValueError for a damaged row. Words past the last group, such as a timestamp, are ignored."""
    labels = dict(zip(layout.labels, words[3:], strict=False))
    op = labels.get("redop", labels.get("op", "none"))
    if not op.isalpha() or len(op) > 20 or ROW_START.search(" ".join(words[3:])):
        raise ValueError(op)
    rows = []
    for group, in_place in enumerate(layout.in_place):
        start = 3 + len(layout.labels) + group * len(layout.figures)
        time, algbw, busbw, *rest = words[start : start + len(layout.figures)]
        time_us = round(float(time) * layout.unit_us, 6)
        if not 0 <= time_us < 1e15:
            raise ValueError(time)
        row = Row(
            line, int(words[0]), time_us, in_place, names.dtype(words[2]), op, _finite(algbw), _finite(busbw)
        )
        row.extra["count"] = int(words[1])
        if int(labels.get("root", -1)) >= 0:
            row.extra["root"] = int(labels["root"])
        if "i_p99" in layout.figures:
            row.extra["p99_us"] = _finite(words[start + layout.figures.index("i_p99")])
        _judge(row, rest[0] if rest else "N/A", layout, ranks)
        rows.append(row)
    return rows
