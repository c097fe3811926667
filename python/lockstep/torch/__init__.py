"""Lockstep inside a PyTorch job: the recorder, gradient accumulation and elastic training.

The manual is docs/guides/pytorch.md, and for the recorder docs/reference/recorders.md.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from lockstep.torch.recorder import Recorder, record

__all__ = [
    "DistributedOptimizer",
    "ElasticSampler",
    "ElasticState",
    "Recorder",
    "SyncBatchNorm",
    "broadcast_optimizer_state",
    "broadcast_parameters",
    "communicator",
    "rank",
    "record",
    "size",
]

if TYPE_CHECKING:
    from lockstep.torch.batch_norm import SyncBatchNorm
    from lockstep.torch.elastic import ElasticState
    from lockstep.torch.job import communicator, rank, size
    from lockstep.torch.optimizer import DistributedOptimizer
    from lockstep.torch.sampler import ElasticSampler
    from lockstep.torch.start import broadcast_optimizer_state, broadcast_parameters
else:
    # These need the compiled library and a recent PyTorch, and the recorder needs neither.
    _MODULES = {
        "DistributedOptimizer": "optimizer",
        "ElasticSampler": "sampler",
        "ElasticState": "elastic",
        "SyncBatchNorm": "batch_norm",
        "broadcast_optimizer_state": "start",
        "broadcast_parameters": "start",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'lockstep.torch' has no attribute {name!r}")
        return getattr(importlib.import_module(f"lockstep.torch.{_MODULES.get(name, 'job')}"), name)
