"""Training that goes on in the same processes when workers die, leave or join."""

import io
import logging
import signal
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import torch

import lockstep
from lockstep import InvalidArgumentError, _native
from lockstep.torch import job
from lockstep.torch.batch_norm import SyncBatchNorm
from lockstep.torch.copies import copy_of, refill
from lockstep.torch.optimizer import DistributedOptimizer
from lockstep.torch.sampler import ElasticSampler
from lockstep.torch.window import Window


class ElasticState:
    """All that a training loop changes. Each argument becomes an attribute.

    A further value is kept through its state_dict() if it has one, and otherwise as a copy. One that is given
    here is restored in place, so the script's own name for it stays good.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: DistributedOptimizer,
        scheduler: Any = None,
        sampler: ElasticSampler | None = None,
        **values: Any,
    ) -> None:
        if isinstance(model, torch.nn.parallel.DistributedDataParallel):
            raise TypeError("give the model without DistributedDataParallel, whose ranks cannot change")
        if not isinstance(optimizer, DistributedOptimizer):
            raise TypeError(f"the optimizer must be a DistributedOptimizer, not a {type(optimizer).__name__}")
        if sampler is not None and not isinstance(sampler, ElasticSampler):
            raise TypeError(f"the sampler must be an ElasticSampler, not a {type(sampler).__name__}")
        if taken := [name for name in values if name.startswith("_") or hasattr(type(self), name)]:
            raise TypeError(f"a value of the state cannot be called {taken[0]!r}")
        self.model, self.optimizer, self.scheduler, self.sampler = model, optimizer, scheduler, sampler
        vars(self).update(values)
        self._group: _native.ElasticGroup | None = None
        self._given = values
        self._committed: dict[str, Any] = {}
        self._committed_modes: list[bool] = []  # Of each module, whether it is in training mode.
        self._callbacks: list[Callable[[], None]] = []
        # How far the sampler was ahead of the optimizer at the last commit. More means a step without update.
        self._sampler_lead = 0

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def run(self, train: Callable[[], object], **options: Any) -> Literal["finished", "left", "gave_up"]:
        """Calls `train` until it returns: once at the start, and from the last commit after each reset.

        The job starts from its first worker's state. The options are those of a Communicator.
        """
        job.become_elastic()
        if self.sampler is not None:
            self.sampler.after_step = self._require_commit_came_last
            self.sampler.equal_passes |= any(isinstance(it, SyncBatchNorm) for it in self._modules())
        self._take_copy()
        # A script that handles SIGTERM itself can call leave().
        self._group = _native.ElasticGroup(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, **options)
        self._group.add("state", self._save, self._load)
        ending = self._group.run(lambda comm: self._run_generation(comm, train))
        if ending != "finished":
            self._restore()
        return ending

    def commit(self) -> None:
        """Copies the state, and lets workers join or leave. Every rank calls it, last in a step."""
        if self._group is None or job.current is None:
            raise InvalidArgumentError("commit() belongs in the function that run() calls")
        if any(it.is_mid_step for it in self._windows()) or self._measure_lead() > self._sampler_lead:
            raise InvalidArgumentError(
                "commit() came before optimizer.step(), so a reset would lose this step's samples"
            )
        self._take_copy()
        self._group.commit()

    def leave(self) -> None:
        """Makes this worker leave at its next commit."""
        if self._group is None:
            raise InvalidArgumentError("this worker has joined no job yet")
        self._group.leave()

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], None]]) -> None:
        """Each is called on every worker as a generation begins, the first too, when the state is in step."""
        self._callbacks.extend(callbacks)

    @property
    def generation(self) -> int:
        """From 1. Each reset begins the next."""
        return self._group.generation if self._group else 0

    @property
    def is_keeper(self) -> bool:
        """After run(), whether this worker is the one that should save the state."""
        return self._group is not None and self._group.is_keeper

    def state_dict(self) -> dict[str, Any]:
        parts = self._parts().items()
        return {name: part.state_dict() if hasattr(part, "state_dict") else part for name, part in parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        parts = self._parts()
        for name in parts.keys() - state.keys():
            if hasattr(parts[name], "state_dict"):
                raise InvalidArgumentError(f"the state that is loaded has no {name}")
            delattr(self, name)
        for name, saved in state.items():
            if hasattr(parts.get(name), "load_state_dict"):
                parts[name].load_state_dict(saved)
            elif name in self._given and parts.get(name) is self._given[name]:
                setattr(self, name, refill(parts[name], saved))
            else:
                setattr(self, name, saved)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if not name.startswith("_")}

    def _windows(self) -> list[Window]:
        return [part._window for part in self._parts().values() if isinstance(part, DistributedOptimizer)]

    def _modules(self) -> list[torch.nn.Module]:
        parts = [part for _, part in sorted(self._parts().items()) if isinstance(part, torch.nn.Module)]
        return [module for part in parts for module in part.modules()]

    def _measure_lead(self) -> int:
        return 0 if self.sampler is None else self.sampler.steps - self.optimizer._window.closed

    def _require_commit_came_last(self) -> None:
        """A reset goes on with the next step, so it would lose what this one changed after its commit."""
        if self.sampler is None or self._committed["sampler"] != self.sampler.state_dict():
            return
        for name, part in self._parts().items():
            committed = self._committed.get(name)
            if isinstance(part, torch.optim.lr_scheduler.LRScheduler) and committed:
                part, committed = part.state_dict().get("last_epoch"), committed.get("last_epoch")
            if isinstance(part, int | float) and repr(part) != repr(committed):  # A NaN equals nothing.
                raise InvalidArgumentError(
                    f"the state's {name} changed after this step's commit(), and a reset would lose that; "
                    "commit as the last thing in a step"
                )

    def _run_generation(self, comm: lockstep.Communicator, train: Callable[[], object]) -> None:
        with job.generation(comm):
            self._restore()
            if self.sampler is not None and self.sampler.micro_batch:
                for window in self._windows():
                    window.most_passes = self.sampler.passes
            try:
                for callback in self._callbacks:
                    callback()
                train()
            except Exception as error:
                if isinstance(error, lockstep.Error) or not (self._group and self._group.is_leaving):
                    raise
                # A SIGTERM often ends a DataLoader's workers too, and that must not cost the state.
                logging.getLogger("lockstep").warning("leaving from the last commit, after %r", error)
                raise lockstep.AbortedError("this worker is leaving") from error
            finally:
                for window in self._windows():
                    window.abandon()

    def _take_copy(self) -> None:
        self._committed = copy_of(self.state_dict())
        self._committed_modes = [module.training for module in self._modules()]
        self._sampler_lead = self._measure_lead()

    def _restore(self) -> None:
        # An optimizer keeps the tensors that it is given.
        self.load_state_dict(copy_of(self._committed))
        for module, is_training in zip(self._modules(), self._committed_modes, strict=True):
            module.training = is_training
        self._sampler_lead = self._measure_lead()

    def _save(self) -> bytes:
        file = io.BytesIO()
        torch.save((self._committed, self._committed_modes), file)
        return file.getvalue()

    def _load(self, saved: bytes) -> None:
        # It comes from a worker that has proved the job's token, and may hold any of the script's objects.
        self._committed, self._committed_modes = torch.load(io.BytesIO(saved), weights_only=False)
