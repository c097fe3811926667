"""Finds the JSON documents in a log, whole or cut off, and bounds what parsing one takes."""

import json
import re
from typing import NamedTuple

from lockstep.logs.lines import Line
from lockstep.support.files import LONGEST_LINE

START = re.compile(r'\[?\s*\{\s*(?:"|$)|\[$')
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}\[\]]')
_PRINTF_NON_FINITE = re.compile(r'(?<=":) ?-?(?:inf|nan)(?=\s*[,}])')
_CLOSING = {"{": "}", "[": "]"}


_MOST_MARKS = 1_500_000
LIMIT = f"{LONGEST_LINE >> 20} MiB, or {_MOST_MARKS:,} values and lines"


class TooLarge(Exception):
    """A document is past the limit."""


class DocumentSize:
    """Bounds a JSON or XML document. Parsing one takes up to 200 bytes for each value and line."""

    def __init__(self) -> None:
        self._characters = self._marks = 0

    def add(self, line: Line) -> None:
        self._characters += max(len(line.raw), len(line.text))
        self._marks += 1 + sum(map(line.text.count, ",[{<=\\"))
        if self._characters > LONGEST_LINE or self._marks > _MOST_MARKS:
            raise TooLarge


class Document(NamedTuple):
    """A parsed JSON document, and the line where it starts."""

    value: object
    line: int
    is_whole: bool


def looks_like_json(line: Line) -> bool:
    return line.text.startswith(('"', "{", "}", "[", "]")) or line.text.endswith(",")


class DocumentText:
    """Gathers lines until the first bracket closes."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._size = DocumentSize()
        self._open: list[str] = []
        self._length = 0
        self._last_close = (0, "")

    def add(self, line: Line) -> int | None:
        """Where in the line's text the document ends, if it does. Raises TooLarge."""
        self.lines.append(line)
        self._size.add(line)
        for token in _STRING_OR_BRACKET.finditer(line.text):
            if token[0] in _CLOSING:
                self._open.append(_CLOSING[token[0]])
            elif token[0] in ("}", "]"):
                self._open.pop()
                # Deeper than this is inside a row, and half a row is no use.
                if len(self._open) <= 2:
                    self._last_close = (self._length + token.end(), "".join(reversed(self._open)))
                if not self._open:
                    return token.end()
        self._length += len(line.text) + 1
        return None

    def is_mostly_json(self) -> bool:
        """If not, a stray bracket opened it, and the rest is the log's text."""
        return 2 * sum(map(looks_like_json, self.lines)) >= len(self.lines)

    def parse(self) -> Document:
        """One that was cut off is read up to its last whole element. Raises ValueError if it is no JSON."""
        end, closing = self._last_close
        text = "\n".join(line.text for line in self.lines)[:end] + closing
        try:
            value = json.loads(_PRINTF_NON_FINITE.sub("null", text), strict=False)
        except RecursionError:
            raise ValueError("nested too deeply") from None
        return Document(value, self.lines[0].number, not self._open)
