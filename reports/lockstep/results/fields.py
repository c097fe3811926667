"""Typed access to a record's fields. Null and absent both mean unknown."""

import functools
from typing import Any

from lockstep.text import show

Record = dict[str, Any]

# Beyond any measurement, and small enough that no axis or ratio overflows.
_LARGEST = 1e60


class Malformed(Exception):
    """A record that cannot be believed."""


@functools.lru_cache(maxsize=4096)
def _shared_name(text: str) -> str:
    return show(text, 120)


def name(record: Record, key: str) -> str:
    """A short label. Equal labels share one string, which a million records need."""
    value = record.get(key)
    return _shared_name(value) if type(value) is str else show(value, 120)


def as_number(value: object) -> float | None:
    """Nothing for text, booleans, NaN and infinities."""
    if isinstance(value, (float, int)) and value is not True and value is not False and abs(value) < _LARGEST:
        return value
    return None


def as_positive(value: object) -> float | None:
    found = as_number(value)
    return found if found is not None and found > 1 / _LARGEST else None


def number(record: Record, key: str) -> float | None:
    return as_number(record.get(key))


def positive(record: Record, key: str) -> float | None:
    return as_positive(record.get(key))


def whole(record: Record, key: str) -> int | None:
    value = record.get(key)
    if value is None:
        return None
    found = as_number(value)
    if found is None or found < 0 or found != int(found):
        raise Malformed(f"'{key}' is {show(value, 40)}, not a whole number")
    return int(found)
