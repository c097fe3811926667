"""What went wrong, where, and how to see it again."""

import shlex
from dataclasses import dataclass, field

from lockstep.results.fields import Record, name, number
from lockstep.text import counted, show

HARMLESS = frozenset({"pass", "known", "skip", "note"})
"""Any other status fails the run, so that a status from a later version is never taken for a pass."""

_MOST_FINDINGS = 1000
_MOST_PLACES = 8


@dataclass
class Finding:
    """The records that share one cause."""

    suite: str
    status: str
    method: str
    detail: str
    repeat: str
    known_bug: str = ""
    places: list[str] = field(default_factory=list)
    count: int = 1

    @property
    def title(self) -> str:
        where = self.places[0] if self.places else ""
        title = ": ".join(part for part in (self.method, where) if part) or self.suite
        return title + (f" (and {counted(self.count - 1, 'more case')})" if self.count > 1 else "")


def _place(record: Record) -> str:
    words = [name(record, key) for key in ("name", "check", "model", "collective", "dtype", "op")]
    parts = [" ".join(word for word in words if word not in ("", "none"))]
    for key, noun in (("ranks", "rank"), ("count", "element"), ("bytes", "byte")):
        if (count := number(record, key)) is not None:
            parts.append(counted(int(count), noun))
    parts.append("in place" if record.get("in_place") is True else "")
    parts += [f"{key} {text}" for key in ("step", "rank", "host", "tensor") if (text := name(record, key))]
    parts.append(name(record, "source"))
    return ", ".join(part for part in parts if part)


def _repeat(record: Record) -> str:
    if record.get("repeat") or record["kind"] != "check" or "source" in record:
        return show(record.get("repeat"), 4000)
    words = ["lockstep", "check"]
    for key in ("method", "ranks", "collective", "dtype", "op"):
        if name(record, key) not in ("", "none"):
            words += [f"--{key}", name(record, key)]
    return shlex.join(words)


class Findings:
    """Keeps the first thousand causes and counts every record."""

    def __init__(self) -> None:
        self._by_cause: dict[tuple[str, ...], Finding] = {}
        self.count = 0

    def add(self, record: Record, suite: str, status: str, detail: str = "") -> None:
        self.count += 1
        method, known_bug = name(record, "method"), show(record.get("known_bug"), 300)
        cause = known_bug or name(record, "cause")
        is_full = len(self._by_cause) >= _MOST_FINDINGS
        if is_full and not cause:
            return
        detail = detail or show(record.get("detail") or record.get("message") or record.get("reason"))
        key = (suite, status, method, cause) if cause else (suite, status, method, _place(record), detail)
        if finding := self._by_cause.get(key):
            finding.count += 1
        elif is_full:
            return
        else:
            finding = self._by_cause[key] = Finding(suite, status, method, detail, _repeat(record), known_bug)
        if len(finding.places) < _MOST_PLACES and (place := _place(record)) and place not in finding.places:
            finding.places.append(place)

    def kept(self) -> list[Finding]:
        return list(self._by_cause.values())
