"""Reads the state of a PyTorch model and its optimizer, and changes nothing in them."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable
from typing import Any

import torch

from lockstep.recording.digests import MARKED_ELEMENTS, Finiteness, StateReader
from lockstep.recording.files import Line
from lockstep.recording.guard import ErrorGuard

WRAPPERS = ("module.", "_orig_mod.")


def plain_name(name: str) -> str:
    """Without what DistributedDataParallel and torch.compile put before it."""
    while name.startswith(WRAPPERS):
        name = name.partition(".")[2]
    return name


def is_whole(tensor: torch.Tensor) -> bool:
    """Reading a DTensor would take a collective."""
    return not hasattr(tensor, "device_mesh")


def bytes_of(value: Any) -> Any:
    """In the order of the indices, whatever the strides, which a checkpoint need not keep."""
    if isinstance(value, (int, float)):
        return repr(float(value)).encode()
    if isinstance(value, (list, tuple)):
        return b"".join(bytes(bytes_of(item)) for item in value if item is not None)
    if not is_whole(value):
        raise TypeError("it is sharded")
    tensor = value.detach()
    if tensor.dim() == 0 and not tensor.is_complex():  # A count may come back from a checkpoint as a number.
        return bytes_of(tensor.item())
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.dtype == torch.float32:  # The common case, in fewer calls.
        return tensor.contiguous().cpu().numpy()
    flat = tensor.resolve_conj().reshape(-1).clone(memory_format=torch.contiguous_format)
    return flat.cpu().view(torch.uint8).numpy()


def excerpt_of(tensor: torch.Tensor) -> Any:
    if is_whole(tensor) and tensor.layout == torch.strided and tensor.numel() > MARKED_ELEMENTS:
        return bytes_of(tensor.detach().reshape(-1)[:: tensor.numel() // MARKED_ELEMENTS | 1])
    return bytes_of(tensor)


def norm_of(tensors: Iterable[torch.Tensor]) -> float | None:
    """None if there are no tensors, or if one is sharded."""
    by_device: dict[torch.device, list[torch.Tensor]] = {}
    with torch.no_grad():
        for tensor in tensors:
            if not is_whole(tensor):
                return None
            values = tensor.coalesce().values() if tensor.is_sparse else tensor
            wide = values.float() if values.element_size() < 4 else values
            by_device.setdefault(tensor.device, []).append(torch.linalg.vector_norm(wide))
        norms = [norm for part in by_device.values() for norm in torch.stack(part).tolist()]
    return math.hypot(*norms) if norms else None


def finiteness_of(tensor: torch.Tensor) -> Finiteness:
    """Of this rank's part, if it is sharded."""
    if torch.nn.parameter.is_lazy(tensor):
        return Finiteness.FINITE
    values = tensor.detach() if is_whole(tensor) else tensor.detach().to_local()
    if values.layout != torch.strided:
        values = values.to_dense()
    if values.element_size() == 1:  # float8 has no sum.
        values = values.float()
    # A sum is the quickest look at every element, but may overflow.
    if cmath.isfinite(values.sum().item()) or values.isfinite().all():
        return Finiteness.FINITE
    return Finiteness.NAN if values.isnan().any() else Finiteness.INFINITE


class Replica:
    """One rank's weights and optimizer state. Buffers are left out: BatchNorm's differ between ranks."""

    def __init__(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, guard: ErrorGuard) -> None:
        self._model = model
        self._optimizer = optimizer
        self._names: dict[torch.Tensor, str] = {}
        self.reader = StateReader(guard, bytes_of, excerpt_of, finiteness_of)

    def trained(self) -> list[torch.Tensor]:
        groups = self._optimizer.param_groups
        return [weight for group in groups for weight in group["params"] if weight.requires_grad]

    def gradients(self) -> list[torch.Tensor]:
        return [gradient for weight in self.trained() if (gradient := weight.grad) is not None]

    def rate(self) -> float | None:
        rate = self._optimizer.param_groups[0].get("lr")
        return None if rate is None else float(rate)

    def mark(self) -> Line:
        return self.reader.mark(self._named(self.trained()))

    def first_state(self) -> Line:
        weights = self._named([*self._model.parameters(), *self.trained()])
        state = self.reader.first_state(self._named(self.trained()), weights, self._moments())
        # ZeroRedundancyOptimizer keeps this rank's part of its state in an optimizer of its own.
        is_sharded = isinstance(getattr(self._optimizer, "optim", None), torch.optim.Optimizer)
        return {**state, "unread_optimizer": "optim.state" if is_sharded and not state["optimizer"] else None}

    def state(self) -> Line:
        return self.reader.state(self._named(self.trained()), self._moments())

    def _moments(self) -> dict[str, Any]:
        held = self._optimizer.state
        return {
            f"{name}.{key}": value
            for name, weight in self._named([key for key in held if torch.is_tensor(key)]).items()
            for key, value in held[weight].items()
            if value is not None
        }

    def _named(self, weights: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        try:
            return {self._names[weight]: weight for weight in weights}
        except KeyError:
            self._name_all()
            return {self._names[weight]: weight for weight in weights if weight in self._names}

    def _name_all(self) -> None:
        for g, group in enumerate(self._optimizer.param_groups):
            self._names.update({weight: f"group{g}.{i}" for i, weight in enumerate(group["params"])})
        in_model = {weight: plain_name(name) for name, weight in self._model.named_parameters()}
        if len(set(in_model.values())) < len(in_model):
            in_model = {weight: name for name, weight in self._model.named_parameters()}
        self._names.update(in_model)
