"""Finds a job's scheduler and its Horovod elastic state.

Both point to the optimizer, and nothing points back, so they are looked up among the process's objects, once
a generation.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

import torch
from torch.optim import lr_scheduler


def instances_of(base: type) -> list[Any]:
    # By exact type, since isinstance() wakes lazy proxies.
    kinds, unseen = set(), [base]
    while unseen:
        kind = unseen.pop()
        kinds.add(id(kind))
        unseen.extend(kind.__subclasses__())
    return [thing for thing in gc.get_objects() if id(type(thing)) in kinds]


def scheduler_of(optimizer: torch.optim.Optimizer) -> Any:
    """The one that counts the schedule's advances. None if there is none, or several apart."""
    if "initial_lr" not in optimizer.param_groups[0]:  # Every scheduler leaves this.
        return None
    found = [s for s in instances_of(lr_scheduler.LRScheduler) if getattr(s, "optimizer", None) is optimizer]
    parts = [part for scheduler in found for part in getattr(scheduler, "_schedulers", ())]
    outermost = [s for s in found if s not in parts and not isinstance(s, lr_scheduler.ReduceLROnPlateau)]
    if len(outermost) != 1:
        return None
    scheduler = outermost[0]
    while isinstance(scheduler, lr_scheduler.ChainedScheduler):
        scheduler = scheduler._schedulers[0]
    return scheduler


def position_of(scheduler: Any) -> int | None:
    position = getattr(scheduler, "last_epoch", None)
    return position if isinstance(position, int) and position >= 0 else None


def elastic_states() -> list[Any]:
    elastic = sys.modules.get("horovod.common.elastic")
    return instances_of(elastic.State) if elastic else []
