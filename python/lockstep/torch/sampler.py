"""Chooses each step's samples by the step and never by the rank, so a reset loses and repeats none."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, default_collate

from lockstep import InvalidArgumentError, _native
from lockstep.torch import job

# One rank's part of a step: the indices of the samples in each of its passes.
Share = list[list[int]]


class ElasticSampler:
    """Iterating gives this rank's share of each step that is left in the epoch, and then begins the next.

    batch_size: the samples of a step over all ranks. An epoch's last step may have fewer.
    micro_batch: the samples of one pass. By default each rank makes one pass. A share can be empty.
    equal_passes: fills shares up with empty passes, for a model whose passes communicate. An ElasticState
        sets it for a model with SyncBatchNorm.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        micro_batch: int | None = None,
        seed: int = 0,
        shuffle: bool = True,
        equal_passes: bool = False,
    ) -> None:
        if batch_size < 1 or (micro_batch is not None and micro_batch < 1) or not 0 <= seed < 1 << 64:
            raise InvalidArgumentError("batch_size and micro_batch count from 1, and the seed from 0")
        self.micro_batch = micro_batch
        self.equal_passes = equal_passes
        self.after_step: Callable[[], None] = lambda: None  # For an ElasticState.
        self.epoch = 0
        self.share: Share = []  # The one that was given last.
        self._position = 0  # The steps of this epoch that were given.
        self._gave_last_step = False
        self._dataset = dataset
        self._order = {"samples": len(dataset), "batch_size": batch_size, "seed": seed, "shuffle": shuffle}
        self._sampler = _native.Sampler(len(dataset), batch_size, seed, bool(shuffle))

    def __len__(self) -> int:
        """The steps of a whole epoch."""
        return self._sampler.steps_per_epoch

    @property
    def steps(self) -> int:
        """How many it has given, in all epochs."""
        return self.epoch * len(self) + self._position

    @property
    def passes(self) -> int:
        """The most that a rank makes in one step, with the ranks that there are now."""
        return math.ceil(self._order["batch_size"] / self._pass_size() / job.size())

    def __iter__(self) -> Iterator[Share]:
        for share in self._shares_left():
            self.share = share
            self._position += 1
            self._gave_last_step = self._position == len(self)
            yield share
            self.after_step()
        # Only now, so that after a reset at an epoch's last commit, what follows the loop still runs.
        self._begin_next_epoch()

    def batches(
        self, collate_fn: Callable[[list[Any]], Any] = default_collate, **options: Any
    ) -> Iterator[Any]:
        """The same with a loaded batch for each list of indices. The options are a DataLoader's."""
        shares = _LoadedShares(self._dataset, collate_fn)
        loader = DataLoader(shares, batch_size=None, sampler=self._shares_left(), collate_fn=list, **options)
        # The loader reads ahead, so the position moves with what is taken from it.
        for _, batches in zip(self, loader, strict=True):
            yield batches

    def state_dict(self) -> dict[str, int]:
        return {**self._order, "epoch": self.epoch, "position": self._position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        for name, own in self._order.items():
            if state[name] != own:
                raise InvalidArgumentError(f"this sampler has {name}={own}, but the saved one {state[name]}")
        self.epoch, self._position, self._gave_last_step = state["epoch"], state["position"], False

    def _pass_size(self) -> int:
        return self.micro_batch or math.ceil(self._order["batch_size"] / job.size())

    def _begin_next_epoch(self) -> None:
        self.epoch, self._position, self._gave_last_step = self.epoch + 1, 0, False

    def _shares_left(self) -> Iterator[Share]:
        if self._gave_last_step:  # The last loop was left there, as one over zip() or islice() is.
            self._begin_next_epoch()
        return map(self._deal, range(self.steps + 1, (self.epoch + 1) * len(self) + 1))

    def _deal(self, step: int) -> Share:
        share = self._sampler.deal(step, self._pass_size(), job.rank(), job.size())
        if self.equal_passes:
            passes = math.ceil(len(self._sampler.deal(step, self._pass_size(), 0, 1)) / job.size())
            share += [[] for _ in range(passes - len(share))]
        return share


class _LoadedShares:
    """A data set whose keys are shares."""

    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Any]) -> None:
        self._dataset = dataset
        self._collate = collate

    def __getitem__(self, share: Share) -> list[Any]:
        return [self._batch(indices) for indices in share]

    def _batch(self, indices: list[int]) -> Any:
        # No samples cannot be collated, so an empty batch takes its shapes from one.
        batch = self._collate([self._dataset[index] for index in indices or [0]])
        return batch if indices else tree_map_only(torch.Tensor, lambda tensor: tensor[:0], batch)
