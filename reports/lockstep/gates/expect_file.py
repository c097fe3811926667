"""A site's acceptance figures, as a TOML file."""

import json
import math
import os
import re
import sys
from dataclasses import dataclass
from typing import NoReturn

from lockstep.results.fields import Record, as_positive
from lockstep.support.errors import BadInput
from lockstep.support.files import TextFile
from lockstep.support.text import show

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 1
BOUNDS = ("min_busbw", "max_time_us")
_LARGEST_FILE = 4 << 20
_TEXTS = ("method", "collective", "dtype", "op", "pacing", "buffers", "memory")
_SELECTORS = dict.fromkeys(_TEXTS, str) | {"ranks": int, "in_place": bool}
_FORMS = {str: "a name in quotes", int: "a whole number", bool: "true or false"}
_SIZES = ("size", "min_size", "max_size")
_SIZE = re.compile(r"(\d{1,19}(?:\.\d+)?) ?(?:([KMGT])(?:iB)?|B)?", re.IGNORECASE)


@dataclass(frozen=True)
class TimingRule:
    """One [[timing]] table: bounds for the timings that it selects."""

    selection: Record
    """Values that a timing's fields must have for the rule to apply."""
    min_size: float
    max_size: float
    bounds: dict[str, float]


@dataclass(frozen=True)
class Expectations:
    """The contents of an expectations file."""

    methods: list[str]
    transports: dict[str, list[str]]
    timings: list[TimingRule]
    allow: list[str]
    """The ids of known vendor bugs that do not fail the run, or "known" for all."""


def _refuse(where: str, key: str, value: object, wanted: str) -> NoReturn:
    raise BadInput(f"{where}: '{key}' is {show(json.dumps(value, default=str), 60)}; give {wanted}")


def _require_keys(table: Record, valid: tuple[str, ...], where: str) -> None:
    for key in table:
        if key not in valid:
            raise BadInput(f"{where}: unknown key '{show(key, 60)}'; the keys are {', '.join(valid)}")


def _names(value: object, where: str, key: str) -> list[str]:
    found = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name.strip() for name in found):
        _refuse(where, key, value, "a name or a list of names, in quotes")
    return [str(name).strip() for name in found]


def _allowed(value: object, where: str) -> list[str]:
    """The `lockstep` program has the list of bugs, and passes their ids. An unknown id allows nothing."""
    ids = [name.lower() for name in _names(value, where, "allow")]
    if known := os.environ.get("LOCKSTEP_KNOWN_BUGS"):
        for each in ids:
            if each not in ("known", *known.split(",")):
                _refuse(where, "allow", each, f'"known" for all, or ids from {known.replace(",", ", ")}')
    return ids


def _size(value: object, where: str, key: str) -> float:
    found = _SIZE.fullmatch(str(value).strip())
    if not found:
        _refuse(where, key, value, 'bytes, or a size such as "64K" or "1 MiB" (powers of 1024)')
    return float(found[1]) * 1024.0 ** ("KMGT".index(found[2].upper()) + 1 if found[2] else 0)


def _rule(table: Record, where: str) -> TimingRule:
    _require_keys(table, (*_SELECTORS, *_SIZES, *BOUNDS), where)
    sizes = {key: _size(table[key], where, key) for key in _SIZES if key in table}
    low = sizes.get("size", sizes.get("min_size", 0))
    high = sizes.get("size", sizes.get("max_size", math.inf))
    if low > high or ("size" in sizes and len(sizes) > 1):
        raise BadInput(f"{where}: give either size, or a min_size that is not above max_size")
    bounds = {
        key: as_positive(table[key]) or _refuse(where, key, table[key], "a number above 0")
        for key in BOUNDS
        if key in table
    }
    if not bounds:
        raise BadInput(f"{where} expects nothing; give {' or '.join(BOUNDS)}")
    selection = {key: table[key] for key in _SELECTORS if key in table}
    for key, value in selection.items():
        if type(value) is not _SELECTORS[key]:
            _refuse(where, key, value, _FORMS[_SELECTORS[key]])
    return TimingRule(selection, low, high, bounds)


def _parse(path: str) -> Record:
    lines, length = [], 0
    for line in TextFile(path):
        lines.append(line.rstrip("\x1a"))
        if (length := length + len(line)) > _LARGEST_FILE:
            raise BadInput(f"'{path}' is larger than the limit of {_LARGEST_FILE >> 20} MiB")
    try:
        return dict(tomllib.loads("".join(lines)))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"'{path}' is not valid TOML: {error}") from None


def read_expectations(path: str) -> Expectations:
    top, where = _parse(path), f"'{path}'"
    if top.get("version", VERSION) != VERSION:
        _refuse(where, "version", top["version"], f"{VERSION}, or use a newer Lockstep for a newer file")
    _require_keys(top, ("version", "methods", "allow", "transport", "timing"), where)
    transports, timings = top.get("transport", {}), top.get("timing", [])
    if not isinstance(transports, dict):
        _refuse(where, "transport", transports, 'a table of methods, such as { nccl = "IB" }')
    if not isinstance(timings, list) or not all(isinstance(table, dict) for table in timings):
        _refuse(where, "timing", timings, "[[timing]] tables")
    expectations = Expectations(
        _names(top.get("methods", []), where, "methods"),
        {method: _names(value, where, f"transport.{method}") for method, value in transports.items()},
        [_rule(table, f"{where}, timing {index}") for index, table in enumerate(timings, 1)],
        _allowed(top.get("allow", []), where),
    )
    if not any(
        (expectations.methods, *expectations.transports.values(), expectations.timings, expectations.allow)
    ):
        raise BadInput(f"{where} expects nothing; give methods, allow, transport or [[timing]]")
    return expectations


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON's scalars and lists are TOML's too


def format_expectations(comment: str, expectations: Expectations) -> str:
    lines = [
        f"# {' '.join(comment.split())}",
        f"version = {VERSION}",
        f"methods = {_toml(expectations.methods)}",
    ]
    if expectations.allow:
        lines.append(f"allow = {_toml(expectations.allow)}")
    if expectations.transports:
        lines += [
            "",
            "[transport]",
            *(f"{_toml(method)} = {_toml(each)}" for method, each in expectations.transports.items()),
        ]
    for rule in expectations.timings:
        fields = {**rule.selection, "size": int(rule.min_size), **rule.bounds}
        lines += ["", "[[timing]]", *(f"{key} = {_toml(value)}" for key, value in fields.items())]
    return "\n".join(lines) + "\n"
