"""Digests of a job's state, whichever framework holds it."""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from lockstep.recording.guard import ErrorGuard
from lockstep.support.text import evenly_spaced

MARKED_TENSORS = 8
MARKED_ELEMENTS = 512


def digest(data: Any) -> str:
    """Of a contiguous buffer. SHA-1 is the standard library's fastest hash, as CPUs have it built in."""
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:16]


def digests_of(tensors: Mapping[str, Any], read: Callable[[Any], Any], guard: ErrorGuard) -> dict[str, str]:
    """`read` gives a tensor's bytes. One that it cannot read is left out."""
    digests = {}
    for name, tensor in tensors.items():
        try:
            digests[name] = digest(read(tensor))
        except Exception as error:
            guard.warn("what cannot be read is left out", f"{name}: {error}")
    return digests


class Finiteness(enum.IntEnum):
    """The worst kind of value in a tensor."""

    FINITE = 0
    INFINITE = 1
    NAN = 2


class FiniteWeights:
    """Finds weights that are no longer finite. A mask, which starts with an infinity, may keep it."""

    def __init__(self, finiteness_of: Callable[[Any], Finiteness]) -> None:
        self.masks: set[str] = set()
        self._finiteness_of = finiteness_of

    def start(self, weights: Mapping[str, Any]) -> None:
        self.masks = {
            n for n, weight in weights.items() if self._finiteness_of(weight) == Finiteness.INFINITE
        }

    def first_that_is_not(self, weights: Mapping[str, Any]) -> str | None:
        for name, weight in weights.items():
            if self._finiteness_of(weight) > (
                Finiteness.INFINITE if name in self.masks else Finiteness.FINITE
            ):
                return name
        return None


def first_unread(weights: Mapping[str, Any], digests: Mapping[str, str]) -> str | None:
    return next((name for name in weights if name not in digests), None)


def mark_of(weights: Mapping[str, Any], excerpt: Callable[[Any], Any], guard: ErrorGuard) -> str:
    """A digest that is cheap enough for every step. `excerpt` gives about MARKED_ELEMENTS of a tensor."""
    marked = dict(evenly_spaced(list(weights.items()), MARKED_TENSORS))
    return digest("".join(digests_of(marked, excerpt, guard).values()).encode())
