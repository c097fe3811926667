"""Matches the names in an expectations file with a run's, however people spell them."""

import re

from lockstep.logs import names

_ALIASES = {
    "method": {"openmpi": "mpi", "ompi": "mpi"},
    "dtype": {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"},
    "op": {"prod": "product", "avg": "average", "band": "and", "bor": "or", "bxor": "xor"},
}
_VENDORS_PREFIX = re.compile(r"^(mpi_|nccl(?=\w)|torch\.)")


def _plain(key: str, name: str) -> str:
    """Without case, and without what stands between words."""
    name = name.strip().casefold()
    if key in ("collective", "dtype", "op"):
        name = _VENDORS_PREFIX.sub("", name)
    if key == "dtype":
        name = names.dtype(name)
    if key == "collective" and names.collective(name) in names.COLLECTIVES:
        name = names.collective(name)
    name = re.sub(r"[\s_-]", "", name)
    return _ALIASES.get(key, {}).get(name, name.removeprefix("bit") if key == "op" else name)


def is_method(wanted: str, method: str) -> bool:
    """An engine's name covers all its algorithms."""
    return _plain("method", wanted) in (_plain("method", each) for each in (method, method.partition(":")[0]))


def matches(key: str, wanted: object, found: object) -> bool:
    if not isinstance(wanted, str) or not isinstance(found, str):
        return wanted == found
    return is_method(wanted, found) if key == "method" else _plain(key, wanted) == _plain(key, found)
