"""Copies of a script's values, and the way back from one."""

import copy
from enum import Enum
from typing import Any

import numpy as np
import torch


def copy_of(value: Any) -> Any:
    """As copy.deepcopy(), which is several times as slow for tensors, and refuses one from a forward pass."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if isinstance(value, dict):
        result = copy.copy(value)  # A module's state_dict() also has an attribute.
        for key, item in value.items():
            result[key] = copy_of(item)
        return result
    if type(value) in (list, tuple):
        return type(value)(map(copy_of, value))
    return copy.deepcopy(value)


def refill(value: Any, saved: Any) -> Any:
    """Gives the value what was saved and returns it, or returns `saved` if it cannot change in place."""
    if isinstance(value, torch.Tensor | np.ndarray):
        if getattr(saved, "shape", None) != value.shape:
            return saved
        with torch.no_grad():
            value[...] = saved
    elif type(value) is not type(saved):
        return saved
    elif isinstance(value, list):
        value[:] = saved
    elif isinstance(value, dict | set):
        value.clear()
        value.update(saved)
    elif isinstance(getattr(value, "__dict__", None), dict) and not isinstance(value, Enum):
        refill(vars(value), dict(vars(saved)))
    else:
        return saved
    return value
