"""Says when a job is about to clip its gradients, since their norm afterwards hides a wrong scale."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

_listeners: list[weakref.WeakMethod[Callable[[], None]]] = []


def call_before_clipping(method: Callable[[], None]) -> None:
    """For as long as the method's object lives. It may be called more than once for one clipping."""
    _wrap_functions()
    _listeners[:] = [listener for listener in _listeners if listener()] + [weakref.WeakMethod(method)]


@functools.cache
def _wrap_functions() -> None:
    """PyTorch has no hook for it."""
    utils = torch.nn.utils
    places = [(utils, name) for name in ("clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_")]
    # From PyTorch 2.6 clip_grad_norm_ calls this, and so is seen even if the script imported it by name.
    places.append((utils.clip_grad, "_clip_grads_with_norm_"))
    for module, name in places:
        if hasattr(module, name):
            setattr(module, name, _announced(getattr(module, name)))


def _announced(clip: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(clip)
    def function(*arguments: Any, **keywords: Any) -> Any:
        for listener in _listeners:
            if method := listener():
                method()
        return clip(*arguments, **keywords)

    return function
