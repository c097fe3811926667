"""Numbers, long lists and foreign text, made fit to show."""

from __future__ import annotations

import io
import json
import re
from typing import TextIO, TypeVar

Item = TypeVar("Item")

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def printable(text: str) -> str:
    """Without the characters that drive a terminal, reverse a line, or that XML and UTF-8 forbid."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


class PrintableStream(io.TextIOBase):
    """Stands for standard output or error, so that no path and no log's text can drive the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        # The bytes of a path that is not UTF-8 stay, since a script may open what is printed.
        parts = re.split("([\udc80-\udcff]+)", text) if self._stream.errors == "surrogateescape" else [text]
        self._stream.write(
            "".join(part if index % 2 else printable(part) for index, part in enumerate(parts))
        )
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        """The stream is not ours."""


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def show(value: object, length: int = 2000) -> str:
    """Any JSON value as bounded, printable text. Null is empty."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return figure(value)
    return printable(clip(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), length))


def figure(value: float | None) -> str:
    """Three significant digits, or all the digits before the point."""
    if value is None:
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def size(count: float) -> str:
    unit = 0
    while count >= 1024 and unit + 1 < len(_SIZE_UNITS):
        count /= 1024
        unit += 1
    return f"{count:.4g} {_SIZE_UNITS[unit]}"


def duration(microseconds: float) -> str:
    for unit, scale in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * scale:
            return f"{figure(microseconds / scale)} {unit}"
    return f"{figure(microseconds)} µs"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def passes(count: float) -> str:
    return f"{count:g} pass{'' if count == 1 else 'es'}"


def evenly_spaced(items: list[Item], most: int) -> list[Item]:
    """At most so many of them, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def words_of(*labels: str) -> str:
    """Labels such as a collective, a type and an op, without those that are empty or "none"."""
    return " ".join(label for label in labels if label not in ("", "none"))


def listed(names: list[str], most: int = 6) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
