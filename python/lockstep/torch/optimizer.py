"""An optimizer that steps on the gradient of several backward passes on every rank."""

import operator
from typing import Any, Literal

import torch

from lockstep import InvalidArgumentError
from lockstep.torch import job
from lockstep.torch.window import Window


class DistributedOptimizer(torch.optim.Optimizer):
    """Wraps an optimizer, and is used in its place. The model needs no DistributedDataParallel.

    backward_passes_per_step: the most passes that a rank makes between two steps. It may make fewer, or none.
    average: False gives the sum of samples * gradient, where the default divides that by all the samples.
    clip_norm: scales the reduced gradient down to this norm if it is longer. 0 never does.
    exact: adds in fixed point, so the result does not depend on which rank made which pass.
    compression: the type in which gradients travel. Passes are still added in float32.
    overlap: sends gradients while a full step's last pass is still running.
    """

    # For a fused optimizer, a GradScaler would leave the scale on this wrapper, where nothing reads it.
    _step_supports_amp_scaling = False

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        *,
        backward_passes_per_step: int = 1,
        average: bool = True,
        clip_norm: float = 0.0,
        exact: bool = False,
        compression: Literal["none", "float16", "bfloat16"] = "none",
        overlap: bool = True,
    ) -> None:
        # The base class is not initialized: it is there for isinstance(), and the state is the inner one's.
        if not isinstance(optimizer, torch.optim.Optimizer) or isinstance(optimizer, DistributedOptimizer):
            raise TypeError(f"DistributedOptimizer wraps a plain optimizer, not a {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._window = Window(
            optimizer,
            operator.index(backward_passes_per_step),
            overlap,
            average=bool(average),
            clip_norm=float(clip_norm),
            exact=bool(exact),
            compression=compression,
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("optimizer"), name)

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("a DistributedOptimizer cannot be copied or pickled; use its state_dict()")

    @property
    def backward_passes_per_step(self) -> int:
        return self._window.most_passes

    @property
    def gradient_norm(self) -> float:
        """Of the last reduced gradient, before `clip_norm` was applied."""
        return self._window.norm

    def backward(self, loss: torch.Tensor, samples: int, **options: Any) -> None:
        """One pass, whose loss is the mean over that many samples or tokens. It counts by that number.

        A plain `loss.backward()` is a pass too. Those of a rank add up, and the ranks are averaged.
        """
        if not 0 <= samples == int(samples):
            raise InvalidArgumentError(f"samples is a whole number from 0 up, not {samples!r}")
        job.pass_samples = int(samples)
        try:
            self._window.begin_pass()
            loss.backward(**options)
            self._window.end_pass()
        finally:
            job.pass_samples = None

    def synchronize(self) -> None:
        """Collective. Puts the reduced gradient into each `grad`, for code that changes it before step()."""
        if self._window.outcome is None:
            self._window.close()

    def step(self, closure: None = None) -> bool:
        """Collective. Returns False, on every rank, if it changed nothing: some gradient was not finite, or
        no rank had a sample."""
        if closure is not None:
            raise InvalidArgumentError("DistributedOptimizer.step() takes no closure")
        self.synchronize()
        is_update, self._window.outcome = self._window.outcome == "update", None
        if is_update:
            self.optimizer.step()
        self._window.note_gradients()
        return is_update

    def join(self, scheduler: torch.optim.lr_scheduler.LRScheduler | None = None) -> None:
        """Collective, for ranks with different numbers of steps. One that is out of data takes the others'
        updates here until all have called it, and advances the scheduler after each."""
        while self._window.close(is_joining=True):
            self.step()
            if scheduler is not None:
                scheduler.step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """It is never needed, since each step starts from nothing."""
        if self._window.passes:
            raise InvalidArgumentError(
                "zero_grad() came between a backward pass and step(), and cannot undo it; freeze these "
                "weights for a pass that should not train them"
            )
        self._window.outcome = None
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> Any:
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: Any) -> None:
        self.optimizer.load_state_dict(state_dict)

    def add_param_group(self, param_group: Any) -> None:
        self.optimizer.add_param_group(param_group)
        self._window.watch()
