"""Typed access to a record's fields. Null and absent both mean unknown."""

import functools
import sys
from typing import Any

from lockstep.support.text import show

Record = dict[str, Any]

# Beyond any measurement, and small enough that no axis or ratio overflows.
_LARGEST = 1e60
_LONGEST_NAME = 120


class Malformed(Exception):
    """A record that cannot be believed."""


@functools.lru_cache(maxsize=4096)
def _shared_names(values: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(sys.intern(show(value, _LONGEST_NAME)) for value in values)


def names(record: Record, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Short labels. A million records repeat a few of them, so they are cleaned once and shared."""
    values = tuple(map(record.get, keys))
    try:
        return _shared_names(values)
    except TypeError:  # a list or an object has no hash
        return tuple(show(value, _LONGEST_NAME) for value in values)


def name(record: Record, key: str) -> str:
    return show(record.get(key), _LONGEST_NAME)


def as_number(value: Any) -> float | None:
    """Nothing for text, booleans, NaN and infinities."""
    return value if type(value) in (float, int) and -_LARGEST < value < _LARGEST else None


def as_positive(value: object) -> float | None:
    found = as_number(value)
    return found if found is not None and found > 1 / _LARGEST else None


def number(record: Record, key: str) -> float | None:
    return as_number(record.get(key))


def positive(record: Record, key: str) -> float | None:
    return as_positive(record.get(key))


def whole(record: Record, key: str) -> int | None:
    value = record.get(key)
    if value is None or (type(value) is int and 0 <= value < _LARGEST):
        return value
    found = as_number(value)
    if found is None or found < 0 or found != int(found):
        raise Malformed(f"'{key}' is {show(value, 40)}, not a whole number")
    return int(found)


def child(record: Record, key: str) -> Record:
    """Empty where the field is no object."""
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def items(record: Record, key: str) -> list[Any]:
    """Empty where the field is no list."""
    value = record.get(key)
    return value if isinstance(value, list) else []


def children(record: Record, key: str) -> list[Record]:
    return [item for item in items(record, key) if isinstance(item, dict)]
