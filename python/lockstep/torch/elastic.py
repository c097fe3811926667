"""Training that goes on in the same processes when workers die, leave or join."""

import copy
import io
import signal
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import torch

import lockstep
from lockstep import InvalidArgumentError, _native
from lockstep.torch import job
from lockstep.torch.optimizer import DistributedOptimizer
from lockstep.torch.sampler import ElasticSampler


class ElasticState:
    """All that a training loop changes. Each argument becomes an attribute.

    A further value is kept through its state_dict() if it has one, and otherwise as a copy.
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
        self._committed: dict[str, Any] = {}
        self._callbacks: list[Callable[[], None]] = []
        self._unstepped = 0

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def run(self, train: Callable[[], object], **options: Any) -> Literal["finished", "left", "gave_up"]:
        """Calls `train` until it returns: once at the start, and from the last commit after each reset.

        The job starts from its first worker's state. The options are those of a Communicator.
        """
        job.become_elastic()
        self._committed = _copy(self.state_dict())
        # A script that handles SIGTERM itself can call leave().
        self._group = _native.ElasticGroup(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, **options)
        self._group.add("state", self._save, self._load)
        ending = self._group.run(lambda comm: self._run_generation(comm, train))
        if ending != "finished":
            self._restore()
        return ending

    def commit(self) -> None:
        """Call it on every rank between two steps. It copies the state, and lets workers join or leave."""
        if self._group is None or job.current is None:
            raise InvalidArgumentError("commit() belongs in the function that run() calls")
        is_mid_step = any(it._window.passes or it._window.outcome for it in self._optimizers())
        if is_mid_step or self._count_unstepped() > self._unstepped:
            raise InvalidArgumentError(
                "commit() came before optimizer.step(), so a reset would lose this step's samples"
            )
        self._committed = _copy(self.state_dict())
        self._unstepped = self._count_unstepped()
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
            else:
                setattr(self, name, saved)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if not name.startswith("_")}

    def _optimizers(self) -> list[DistributedOptimizer]:
        return [part for part in self._parts().values() if isinstance(part, DistributedOptimizer)]

    def _count_unstepped(self) -> int:
        """It grows when the sampler gives a step, and shrinks when the optimizer makes one."""
        return 0 if self.sampler is None else self.sampler.steps - self.optimizer._window.closed

    def _run_generation(self, comm: lockstep.Communicator, train: Callable[[], object]) -> None:
        with job.generation(comm):
            self._restore()
            if self.sampler is not None and self.sampler.micro_batch:
                for optimizer in self._optimizers():
                    optimizer._window.most_passes = self.sampler.passes
            try:
                for callback in self._callbacks:
                    callback()
                train()
            finally:
                for optimizer in self._optimizers():
                    optimizer._window.abandon()

    def _restore(self) -> None:
        # An optimizer keeps the tensors that it is given.
        self.load_state_dict(_copy(self._committed))
        self._unstepped = self._count_unstepped()

    def _save(self) -> bytes:
        file = io.BytesIO()
        torch.save(self._committed, file)
        return file.getvalue()

    def _load(self, saved: bytes) -> None:
        # It comes from a worker that has proved the job's token, and may hold any of the script's objects.
        self._committed = torch.load(io.BytesIO(saved), weights_only=False)


def _copy(value: Any) -> Any:
    """As copy.deepcopy(), which is several times as slow for tensors, and refuses one from a forward pass."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, dict):
        result = copy.copy(value)  # A module's state_dict() also has an attribute.
        for key, item in value.items():
            result[key] = _copy(item)
        return result
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    return copy.deepcopy(value)
