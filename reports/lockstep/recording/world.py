"""Which rank this process is, found without communicating."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("LOCKSTEP_RANK", "LOCKSTEP_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class World(NamedTuple):
    rank: int
    ranks: int


def current_world() -> World:
    """By the framework that the job has started, or else by its launcher."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return World(distributed.get_rank(), distributed.get_world_size())
    for name in ("horovod.torch", "horovod.tensorflow"):
        horovod = sys.modules.get(name)
        if horovod and horovod.is_initialized():
            return World(horovod.rank(), horovod.size())
    for rank, ranks in LAUNCHERS:
        if os.environ.get(rank) and os.environ.get(ranks):
            return World(int(os.environ[rank]), int(os.environ[ranks]))
    return World(0, 1)
