"""Takes off what terminals, launchers and log collectors add to a program's lines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_CTIME = rf"(?:[A-Z][a-z]{{2}} )?[A-Z][a-z]{{2}} +\d\d? {_CLOCK}(?: [A-Z]{{3,4}})?(?: \d{{4}}(?=\s*[\[<:]))?"
_COLOURS = re.compile(
    r"(?:\x1b|\^\[)\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\(B|[\x00\x0c\x1a\u200b\ufeff]"
)
# Open MPI and Hydra tag each write, so their tags also stand in the middle of a row.
_OPEN_MPI_TAG = re.compile(rf"(?:\[?{_CTIME}\]?)?(?:\[[^\]\s]{{1,80}}\]){{0,3}}<std(?:out|err)>:")
_HYDRA_TAG = re.compile(r"\[\d+\] (?=\s*[-\dN])(?!NCCL)")
_PREFIX = re.compile(
    r"(?:\s{0,40}(?:"
    rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?(?: std(?:out|err) [FP])?(?::? ?- |:|(?=\s|$))"
    rf"|(?:{_CTIME}|{_CLOCK})(?::|(?=\s|$))"
    r"|\d{10}\.\d{3,9}(?=\s|$)"  # seconds since 1970
    r'|\[[^\]"{]{1,120}\]:?'  # Hydra, torchrun, kubectl
    r"|[\w.@/-]{1,120}(?:\[\d+\])?:(?=\s|#|$)"  # srun, pdsh, syslog
    r"|[\w.-]{1,120} +\|(?=\s|$)"  # docker compose
    r"|(?:INFO|DEBUG)(?: -)?(?=\s)"
    r"|>(?=\s|$)"  # a quotation
    r")){1,8}"
)
_HEADING = re.compile(
    r"#\s*(?:OSU |Size |nThread |nccl-tests v|Collective test s|Using devices"
    r"|size +count|Benchmarking:? |Intel ?\(R\)|bytes )"
)
_HEADING_WITHOUT_HASH = re.compile(
    r"Count +Size +Time,|size\(B\) +count|-+ Performance of |Size \(Bytes\) +Desc"
)
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2007\u2212\u2013", "   --")


class Line(NamedTuple):
    """One line of a log, before and after cleaning."""

    number: int
    raw: str
    """With its prefixes, which may be part of an error message."""
    text: str
    is_whole: bool
    """False for a last line without its end."""


def _shape_of(prefix: str) -> re.Pattern[str]:
    """Matches the prefix with other numbers and padding."""
    words = [re.sub(r"\d+", r"\\d+", re.escape(word)) for word in prefix.split()]
    return re.compile(r"\s*" + r"\s+".join(words))


def _find_heading(text: str) -> re.Match[str] | None:
    if "#" in text:
        return _HEADING.search(text, 0, 300)
    return _HEADING_WITHOUT_HASH.search(text, 0, 300) if "ize" in text or "- Perf" in text else None


def clean_lines(lines: Iterable[str]) -> Iterator[Line]:
    """A prefix of an unknown form is learnt from what stands before a tool's heading."""
    learnt: re.Pattern[str] | None = None
    for number, line in enumerate(lines, 1):
        raw = _COLOURS.sub("", line if line.isascii() else line.translate(_TYPOGRAPHY))
        raw = (_OPEN_MPI_TAG.sub("", raw) if "<std" in raw else raw).rstrip()
        text = raw[found.end() :] if (found := _PREFIX.match(raw)) else raw
        if heading := _find_heading(text):
            before = text[: heading.start()].strip()
            if before and not re.search(r'#|"|^Group$', before):
                learnt = _shape_of(before)
            elif not before:
                learnt = None
        if learnt and (found := learnt.match(text)):
            text = text[found.end() :]
        yield Line(
            number, raw, (_HYDRA_TAG.sub("", text) if "] " in text else text).strip(), line.endswith("\n")
        )
