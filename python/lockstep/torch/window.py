"""Takes the gradients of each backward pass to the library's Accumulator, and its result back."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.hooks import unserializable_hook

import lockstep
from lockstep import InvalidArgumentError, _native
from lockstep.torch import job
from lockstep.torch.start import require_equal_start

TYPES = (torch.float32, torch.float16, torch.bfloat16)


class Window:
    """The passes of one optimizer between two of its steps.

    A pass ends in the Accumulator only when the next begins or the window closes. So a backward pass never
    waits for a peer, and the last one's buckets travel for as long as can be.

    Plain passes, which have no count of samples, add up as in PyTorch. The Accumulator gets their sum as one
    sample in the last of them.
    """

    def __init__(
        self, optimizer: torch.optim.Optimizer, most_passes: int, overlap: bool, **options: Any
    ) -> None:
        self.most_passes = most_passes
        self.passes = 0
        self.closed = 0  # How many windows it has closed.
        self.outcome: str | None = None  # Of a window that is closed, until the next begins.
        self.norm = 0.0  # Of the last result, before clipping.
        self.options = options
        self.on_pass: Callable[[], None] | None = None  # For the recorder.
        self._optimizer = optimizer
        self._overlap = overlap
        self._hooks: dict[torch.Tensor, list[Any]] = {}
        weakref.finalize(self, _remove_all, self._hooks)

        self._accumulator: _native.Accumulator | None = None
        self._built_for: tuple[lockstep.Communicator, int, list[int]] | None = None
        # For each weight that is trained, its place in the Accumulator's list and the float32 tensor there.
        self._places: dict[torch.Tensor, tuple[int, torch.Tensor]] = {}
        self._is_in_pass = False
        self._is_weighted = False
        self._in_pass: set[torch.Tensor] = set()  # The weights that the last pass reached.
        self._in_window: set[torch.Tensor] = set()
        self._marks: dict[torch.Tensor, object] = {}
        self.watch()

    @property
    def is_mid_step(self) -> bool:
        return self.passes > 0 or self.outcome is not None

    def watch(self) -> list[torch.Tensor]:
        """Hooks the optimizer's weights, and returns those that are trained, in a backward pass's order."""
        weights = [weight for group in self._optimizer.param_groups for weight in group["params"]]
        for weight in weights:
            if weight not in self._hooks and (weight.requires_grad or weight.is_floating_point()):
                self._hooks[weight] = _hook(weight, weakref.ref(self))
        return [weight for weight in reversed(weights) if weight.requires_grad]

    def begin_pass(self) -> None:
        samples = job.pass_samples
        if self.outcome == "update":
            raise InvalidArgumentError("a backward pass came between synchronize() and step()")
        if self.passes == 0:
            self._prepare()
            self._is_weighted, self.outcome = samples is not None, None
        elif self.passes == self.most_passes:
            raise InvalidArgumentError(
                f"this is backward pass {self.passes + 1} since the optimizer's last step, but "
                f"backward_passes_per_step is {self.most_passes}"
            )
        elif self._is_weighted != (samples is not None):
            raise InvalidArgumentError("make all of a step's passes with optimizer.backward(), or none")
        else:
            self._library().end_pass()
        self.passes += 1
        self._library().begin_pass(int(self._is_read()) if samples is None else samples)
        self._is_in_pass, self._in_pass = True, set()
        if self.on_pass:
            self.on_pass()

    def take(self, weight: torch.Tensor) -> None:
        """Called when a pass has given the weight its gradient."""
        if not self._is_in_pass:
            self.begin_pass()
            torch.autograd.Variable._execution_engine.queue_callback(self.end_pass)
        if weight.grad is None:
            return
        if weight not in self._places:
            raise InvalidArgumentError("a weight began to be trained between two passes of one step")
        place, tensor = self._places[weight]
        gradient = weight.grad.detach().to_dense()
        goes_at_once = self._overlap and self._is_read()
        if not self._holds_gradient(weight):
            tensor.copy_(gradient)
        elif goes_at_once and weight in self._in_pass:
            raise InvalidArgumentError(
                "a weight got a second gradient in one pass, as under reentrant checkpointing; checkpoint "
                "with use_reentrant=False, or give the optimizer overlap=False"
            )
        else:
            tensor.add_(gradient)
        self._in_pass.add(weight)
        if goes_at_once:
            self._library().ready(place)

    def end_pass(self) -> None:
        for weight, (place, tensor) in self._places.items():
            if not self._holds_gradient(weight):
                tensor.zero_()
            if weight not in self._in_pass and self._overlap and self._is_read():
                self._library().ready(place)
        self._in_window |= self._in_pass
        self._is_in_pass = False
        self.note_gradients()

    def close(self, is_joining: bool = False) -> bool:
        """Collective. Gives each weight the window's gradient. False if all ranks are only joining."""
        if self.passes == 0:
            self._prepare()
        self._require_gradients_untouched()
        flags = bytearray(weight in self._in_window for weight in self._places)
        flags.append(self.passes > 0 or not is_joining)
        job.communicator().all_reduce(flags, "max")
        if not flags.pop():
            return False
        outcome = self._library().end_pass() if self.passes else "open"
        if self.passes and not self._is_read():  # The window is short.
            self._library().begin_pass(1)
            outcome = self._library().end_pass()
        self.outcome = self._library().flush() if outcome == "open" else outcome
        self.norm = self._library().norm
        for (weight, (_, tensor)), is_used in zip(self._places.items(), flags, strict=True):
            self._deliver(weight, tensor if is_used else None)
        for frozen in self._hooks.keys() - self._places.keys():
            frozen.grad = None
        self.passes, self._in_pass, self._in_window = 0, set(), set()
        self.closed += 1
        self.note_gradients()
        return True

    def abandon(self) -> None:
        """Drops the passes so far and the communicator, as at a reset."""
        self._accumulator = self._built_for = self.outcome = None
        self.passes, self._is_in_pass, self._in_pass, self._in_window = 0, False, set(), set()
        for weight in self._hooks:
            weight.grad = None

    def note_gradients(self) -> None:
        self._marks = {weight: self._mark(weight) for weight in self._places}

    def _mark(self, weight: torch.Tensor) -> object:
        """It changes if the gradient is replaced or written."""
        gradient = weight.grad
        if gradient is None:
            return None
        # A GradScaler, or a write through `data`, leaves the version as it was.
        total = gradient.detach().float().sum().item().hex() if weight in self._in_pass else None
        return id(gradient), gradient._version, total

    def _is_read(self) -> bool:
        """Whether the Accumulator reads the tensors in this pass."""
        return self._is_weighted or self.passes == self.most_passes

    def _holds_gradient(self, weight: torch.Tensor) -> bool:
        """Whether its tensor has a gradient that the next must be added to."""
        return weight in self._in_pass or (not self._is_weighted and weight in self._in_window)

    def _library(self) -> _native.Accumulator:
        assert self._accumulator
        return self._accumulator

    def _prepare(self) -> None:
        """Collective if the communicator, the passes or the trained weights are not the last window's."""
        weights, comm = self.watch(), job.communicator()
        wanted = (comm, self.most_passes, list(map(id, weights)))
        if wanted == self._built_for:
            return
        earlier = self._places
        self._places = {
            weight: (place, earlier[weight][1] if weight in earlier else _tensor_for(weight))
            for place, weight in enumerate(weights)
        }
        tensors = [tensor for _, tensor in self._places.values()]
        self._accumulator = _native.Accumulator(comm, tensors, passes=self.most_passes, **self.options)
        if not job.is_elastic:  # There the state is the same by construction.
            require_equal_start(weights, self._optimizer)
        self._built_for = wanted

    def _require_gradients_untouched(self) -> None:
        """A change would be lost, since the Accumulator has its own copy."""
        if self._is_in_pass:
            raise InvalidArgumentError("the last backward pass did not finish, so this step cannot be made")
        for weight in self._places:
            if self._mark(weight) == self._marks.get(weight):
                continue
            if weight in self._in_pass or (weight.grad is not None and weight.grad.to_dense().any()):
                raise InvalidArgumentError(
                    "a gradient was changed before it was reduced; call optimizer.synchronize() before you "
                    "clip or unscale, and before a GradScaler's step()"
                )

    def _deliver(self, weight: torch.Tensor, tensor: torch.Tensor | None) -> None:
        # As in one process, the optimizer passes over a weight that no pass reached.
        if tensor is None or (self.outcome != "update" and self.norm == 0):
            weight.grad = None
            return
        if self.outcome == "skipped":
            tensor.fill_(torch.nan)  # So that a GradScaler lowers its scale, on every rank.
        fits = weight.dtype == tensor.dtype and weight.stride() == tensor.stride()
        weight.grad = tensor if fits else torch.empty_like(weight).copy_(tensor)


def _hook(weight: torch.Tensor, window: Callable[[], Window | None]) -> list[Any]:
    """The hooks keep neither the window nor the weight alive."""
    weak_weight = weakref.ref(weight)

    def clear(_: torch.Tensor) -> None:
        if (living := weak_weight()) is not None and _will_accumulate(living):
            living.grad = None  # So that it gets this pass's gradient alone.

    def take(reached: torch.Tensor) -> None:
        if living := window():
            living.take(reached)

    # A frozen weight takes no hook, but may be thawed just before a pass.
    is_trained, weight.requires_grad = weight.requires_grad, True
    hooks = [
        weight.register_hook(unserializable_hook(clear)),
        weight.register_post_accumulate_grad_hook(unserializable_hook(take)),
    ]
    weight.requires_grad = is_trained
    return hooks


def _will_accumulate(weight: torch.Tensor) -> bool:
    """False under torch.autograd.grad(), which runs a weight's hooks but leaves its `grad` alone."""
    try:
        return bool(torch._C._will_engine_execute_node(torch.autograd.graph.get_gradient_edge(weight).node))
    except RuntimeError:
        return False


def _remove_all(hooks: dict[torch.Tensor, list[Any]]) -> None:
    for pair in hooks.values():
        for hook in pair:
            hook.remove()


def _tensor_for(weight: torch.Tensor) -> torch.Tensor:
    if weight.dtype not in TYPES or not weight.is_cpu or hasattr(weight, "device_mesh"):
        raise InvalidArgumentError(
            "DistributedOptimizer takes whole weights of float32, float16 or bfloat16 on the CPU, not a "
            f"{type(weight).__name__} of {weight.dtype} on {weight.device}"
        )
    return torch.zeros(weight.shape, dtype=torch.float32, device="cpu")
