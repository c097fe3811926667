"""What a call can raise: one class for each of the library's error codes."""

from __future__ import annotations

import builtins


class Error(RuntimeError):
    """The base of them all. `peer` is the rank that caused it, if one is known."""

    def __init__(self, message: str, peer: int | None = None) -> None:
        super().__init__(message)
        self.peer = peer


class InvalidArgumentError(Error, ValueError):
    """This rank's arguments or settings are wrong."""


class UnsupportedError(Error):
    """The method cannot make this call, or is unavailable. The communicator can still be used."""


class MismatchError(Error):
    """Ranks made different calls."""


class TimeoutError(Error, builtins.TimeoutError):
    """A rank is stopped, or never made the call."""


class PeerLostError(Error):
    """A rank, or the store, has gone."""


class AbortedError(Error):
    """Some rank aborted or failed, or the system or a vendor's library did."""
