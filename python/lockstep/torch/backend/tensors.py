"""Tensors of any strides, as the contiguous memory that the library takes.

Elements always travel in the order of their indices, so ranks need not agree on a layout.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

import lockstep


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its memory holds its values, in order."""
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def _empty_like(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def readable(tensor: torch.Tensor) -> Any:
    """An array for the library to read. A capsule is ten times as quick to make as by `__dlpack__`."""
    return to_dlpack(tensor if is_plain(tensor) else _empty_like(tensor).copy_(tensor.detach()))


class Output:
    """An array for the library to write, whose values end up in a tensor. `with` gives it, and delivers."""

    def __init__(self, tensor: torch.Tensor, *, is_also_read: bool = False) -> None:
        self._tensor = tensor
        self._plain = tensor if is_plain(tensor) else _empty_like(tensor)
        if is_also_read and self._plain is not tensor:
            self._plain.copy_(tensor.detach())

    def array(self) -> Any:
        return to_dlpack(self._plain)

    def deliver(self) -> None:
        if self._plain is not self._tensor:
            write(self._tensor, self._plain)

    def __enter__(self) -> Any:
        return self.array()

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.deliver()


def write(tensor: torch.Tensor, values: torch.Tensor) -> None:
    values = distinct = values.view(tensor.shape)
    # This mode lets us write to any tensor: one that needs a gradient, or one that was made in the mode.
    with torch.inference_mode():
        for dimension, (length, stride) in enumerate(zip(tensor.shape, tensor.stride(), strict=True)):
            if length > 1 and stride == 0:
                tensor, distinct = tensor.narrow(dimension, 0, 1), distinct.narrow(dimension, 0, 1)
        if distinct is not values and not torch.allclose(distinct, values, rtol=0, atol=0, equal_nan=True):
            raise lockstep.InvalidArgumentError(
                "an expanded tensor cannot hold a result that differs along the expanded dimension"
            )
        tensor.copy_(distinct)


def joined(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    """A new tensor with all their elements."""
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def room_for(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.empty(sum(counts_of(tensors)), dtype=tensors[0].dtype, device="cpu")


def write_parts(tensors: Sequence[torch.Tensor], values: torch.Tensor) -> None:
    for tensor, part in zip(tensors, values.split(counts_of(tensors)), strict=True):
        write(tensor, part)


def counts_of(tensors: Iterable[torch.Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]
