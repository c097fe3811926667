"""Whether a run moved any data between ranks, without which it says nothing of communication."""

from lockstep.results.fields import Record, number

_ONE_RANK = "ONE RANK"
_EMPTY = "EMPTY CALLS"


def _shortfall(kind: str, record: Record) -> str:
    """Empty where data crossed, or the record does not say."""
    if number(record, "ranks") == 1:
        return _ONE_RANK
    if kind == "timing":
        return _EMPTY if number(record, "bytes") == 0 else ""
    return _EMPTY if record.get("crossed") is False or record.get("collective") == "barrier" else ""


class Reach:
    def __init__(self) -> None:
        self._shortfalls: dict[str, set[str]] = {}

    def add(self, kind: str, method: str, record: Record) -> None:
        """Takes a record of something that was tried."""
        # An imported check only sums up its timings, which know their sizes.
        if kind != "expectation" and not (kind == "check" and "source" in record):
            self._shortfalls.setdefault(method, set()).add(_shortfall(kind, record))

    def little_tried(self, method: str | None = None) -> str:
        """The heading of a method, or of the whole run, in which no data crossed. Otherwise empty."""
        sets = self._shortfalls.values() if method is None else [self._shortfalls.get(method, set())]
        found = set[str]().union(*sets)
        return f"{' AND '.join(sorted(found, reverse=True))} ONLY" if found and "" not in found else ""
