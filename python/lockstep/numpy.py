"""Records a job of any framework whose state NumPy can read, for `lockstep audit`.

    recorder = record(weights, "DIR", optimizer=moments)  # once the replicas are synchronised
    recorder.samples(indices, epoch=epoch)                # optional; for each pass
    recorder.step(gradients=gradients, rate=rate)         # after each update

The manual is docs/reference/recorders.md.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Union

import numpy as np

from lockstep.recording.digests import MARKED_ELEMENTS, Finiteness, StateReader
from lockstep.recording.history_writer import COUNT_LIMIT, HistoryWriter, Settings, whole_numbers
from lockstep.recording.world import World, current_world

__all__ = ["Recorder", "record"]

Arrays = Union[Mapping[Any, Any], Iterable[Any]]  # noqa: UP007
Source = Union[Arrays, Callable[[], Arrays]]  # noqa: UP007


def record(
    weights: Source,
    folder: str | os.PathLike[str],
    *,
    optimizer: Source = (),
    rank: int | None = None,
    ranks: int | None = None,
    every: int = 1,
    passes: int | None = None,
    epoch_samples: int | None = None,
    epoch_padding: int | None = None,
    generation: int | None = None,
    first_step: int | None = None,
) -> Recorder:
    """Call it on every rank, once the checkpoint is loaded and the replicas are synchronised.

    Only this call raises, for a wrong argument. Later trouble is logged, and the job goes on.

    weights, optimizer: a dict or list of arrays that the job keeps current, or a function that returns one.
    rank, ranks: by default the framework's or the launcher's.
    The others are those of `lockstep.torch.record`.
    """
    for source in (weights, optimizer):
        if not callable(source) and not hasattr(source, "__len__"):
            raise TypeError(f"record() takes a dict, a list or a function, not {type(source).__name__}")
    settings = Settings(every, passes, epoch_samples, epoch_padding, generation, first_step)
    world = _given_world(rank, ranks)
    return Recorder(weights, optimizer, HistoryWriter(folder, settings), world)


class Recorder:
    """Made by `record`."""

    def __init__(
        self, weights: Source, optimizer: Source, history: HistoryWriter, world: World | None
    ) -> None:
        self._weights = weights
        self._optimizer = optimizer
        self._history = history
        self._guard = history.guard
        self._before: dict[str, Any] = {}
        self._reader = StateReader(self._guard, _bytes, _excerpt, _finiteness)
        with self._guard.stopping_on_error():
            self._take_start(world)

    def samples(self, indices: Any, epoch: int | None = None) -> None:
        """The indices in the data set of this rank's samples in one pass."""
        self._history.samples(indices, epoch)
        if self._history.has_batch and not self._guard.stopped:
            with self._guard.stopping_on_error():
                self._begin()
                self._history.write_intent_per_batch()

    def step(
        self,
        *,
        gradients: Arrays = (),
        loss: float | None = None,
        rate: float | None = None,
        schedule: int | None = None,
        skipped: bool = False,
    ) -> None:
        """After each update, and after each that was `skipped`.

        gradients: as reduced over the ranks.
        loss: of the whole batch, or of this rank's share if all shares are equal.
        schedule: how often a schedule that moves with each update had advanced when it gave `rate`.
        """
        if self._guard.stopped:
            return
        with self._guard.stopping_on_error():
            self._begin()
            weights = _by_name(self._weights)
            if self._history.sampled:
                fields = self._reader.state(weights, _by_name(self._optimizer))
            else:
                fields = self._reader.mark(weights)
            if self._history.sampled or skipped:
                fields["gradient_norm"] = _norm(_numbers(_by_name(gradients)).values())
            # Infinity less infinity is NaN.
            if self._history.detailed and not skipped and not self._reader.masks:
                before, self._before = self._before, _numbers(weights)
                fields["update_norm"] = _norm(
                    self._before[n] - before[n] for n in before if n in self._before
                )
            self._history.commit(
                bool(skipped),
                loss=None if loss is None else float(loss),
                rate=None if rate is None else float(rate),
                schedule=None if schedule is None else whole_numbers(schedule, COUNT_LIMIT)[0],
                **fields,
            )
            if not self._history.detailed:
                self._before = {}

    def reset(self, *, rank: int | None = None, ranks: int | None = None) -> None:
        """Call it on every rank after an elastic reset, once the state is restored and synchronised."""
        if not self._guard.stopped:
            with self._guard.stopping_on_error():
                self._history.leave()
                self._take_start(_given_world(rank, ranks) or self._given_world)

    def close(self) -> None:
        """Says that this rank has run all its steps. The end of the script does the same."""
        self._history.close(finished=True)

    def _take_start(self, world: World | None) -> None:
        weights = _by_name(self._weights)
        self._given_world = world
        self._start = self._reader.first_state(weights, weights, _by_name(self._optimizer))
        self._before = _numbers(weights)

    def _begin(self) -> None:
        """Not sooner, since the first samples help to find the step that a restart goes on from."""
        if not self._history.world:
            world = self._given_world or current_world()
            self._history.begin(world, self._start, window_passes=self._history.settings.passes)


def _given_world(rank: int | None, ranks: int | None) -> World | None:
    if rank is None and ranks is None:
        return None
    if rank is None or ranks is None or not 0 <= rank < ranks:
        raise ValueError(f"give both rank and ranks, with 0 <= rank < ranks, not {rank} and {ranks}")
    return World(int(rank), int(ranks))


def _by_name(source: Source) -> dict[str, Any]:
    """Nested dicts and lists give names such as `layers.0.weight`."""
    arrays = source() if callable(source) else source
    named = {}
    for key, value in arrays.items() if isinstance(arrays, Mapping) else enumerate(arrays):
        if isinstance(value, (Mapping, list, tuple)):
            named.update({f"{key}.{name}": array for name, array in _by_name(value).items()})
        elif value is not None:
            named[str(key)] = value
    return named


def _bytes(value: Any) -> Any:
    array = np.ascontiguousarray(value)
    if array.dtype.hasobject:
        raise TypeError("it holds Python objects, not numbers")
    return array.reshape(-1).view(np.uint8)


def _excerpt(value: Any) -> Any:
    array = np.asarray(value)
    return _bytes(array.flat[:: array.size // MARKED_ELEMENTS | 1])


def _finiteness(value: Any) -> Finiteness:
    """What holds no numbers is finite."""
    try:
        if np.isfinite(value).all():
            return Finiteness.FINITE
        return Finiteness.NAN if np.isnan(value).any() else Finiteness.INFINITE
    except (TypeError, ValueError, RuntimeError):
        return Finiteness.FINITE


def _numbers(arrays: dict[str, Any]) -> dict[str, Any]:
    """Wide copies of those that hold numbers."""
    copies = {}
    for name, value in arrays.items():
        try:
            copies[name] = np.array(value, dtype=complex if np.iscomplexobj(value) else float)
        except (TypeError, ValueError):
            continue
    return copies


def _norm(arrays: Iterable[Any]) -> float | None:
    with np.errstate(all="ignore"):
        norms = [float(np.linalg.norm(array.reshape(-1))) for array in arrays]
    return math.hypot(*norms) if norms else None
