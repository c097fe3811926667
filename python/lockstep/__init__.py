"""Collectives on arrays. docs/reference/python.md is the manual.

The recorders and the reports need no compiled code, so that is loaded only when it is asked for.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from lockstep.errors import (
    AbortedError,
    Error,
    InvalidArgumentError,
    MismatchError,
    PeerLostError,
    TimeoutError,
    UnsupportedError,
)

__all__ = [
    "AbortedError",
    "Communicator",
    "Error",
    "InvalidArgumentError",
    "MismatchError",
    "PeerLostError",
    "Request",
    "TimeoutError",
    "UnsupportedError",
]

if TYPE_CHECKING:
    from lockstep._native import Communicator, Request
else:

    def __getattr__(name: str) -> object:
        if name not in ("Communicator", "Request", "_native"):
            raise AttributeError(f"module 'lockstep' has no attribute {name!r}")
        try:
            native = importlib.import_module("lockstep._native")
        except ModuleNotFoundError as error:
            raise ImportError(
                f"the copy of Lockstep in {__path__[0]} has only the recorders and the reports; run "
                "`pip install .` in Lockstep's source, and take that copy off PYTHONPATH"
            ) from error
        return native if name == "_native" else getattr(native, name)
