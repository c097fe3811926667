"""Whether a run moved any data between ranks, without which it says nothing of communication."""

from collections.abc import Callable

from lockstep.results.fields import Record, number

_ONE_RANK = "ONE RANK"
_EMPTY = "EMPTY CALLS"


def why_no_data(kind: str, record: Record) -> str:
    """Empty where data crossed, or the record does not say."""
    if number(record, "ranks") == 1:
        return _ONE_RANK
    if kind == "timing":
        return _EMPTY if number(record, "bytes") == 0 else ""
    return _EMPTY if record.get("crossed") is False or record.get("collective") == "barrier" else ""


class DataMovement:
    """Notes for each method whether any data crossed between ranks."""

    def __init__(self) -> None:
        self._reasons: dict[str, set[str]] = {}

    def add(self, kind: str, method: str, record: Record) -> None:
        """Takes a record of something that was tried."""
        # An imported check only sums up its timings, which know their sizes.
        if kind != "expectation" and not (kind == "check" and "source" in record):
            self._reasons.setdefault(method, set()).add(why_no_data(kind, record))

    def merge(self, other: "DataMovement", named: Callable[[str], str]) -> None:
        for method, reasons in other._reasons.items():
            self._reasons.setdefault(named(method), set()).update(reasons)

    def no_data_heading(self, method: str | None = None) -> str:
        """The heading of a method, or of the whole run, in which no data crossed. Otherwise empty."""
        sets = self._reasons.values() if method is None else [self._reasons.get(method, set())]
        found = set[str]().union(*sets)
        return f"{' AND '.join(sorted(found, reverse=True))} ONLY" if found and "" not in found else ""
