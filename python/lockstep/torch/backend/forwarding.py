"""What PyTorch before 2.16 does not pass on to a back end that is written in Python.

There the caller gets a wrapper of our Work that forwards only wait() and get_future(). Its is_completed()
would be false for ever, and a receive from any rank would raise. gather_single is not forwarded either. So
those methods of PyTorch's are replaced, by ones that do as before for every other back end.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from lockstep.torch.backend.collectives import LockstepBackend
from lockstep.torch.backend.work import Work

# What a wrapper gives as its kind of call. Gloo's and NCCL's works give theirs.
UNKNOWN_OP_TYPE = 100

_asking = threading.local()


def install() -> None:
    if torch.__version__ >= "2.16.0.dev0":
        return
    Work.get_future = _revealing(Work.get_future)  # type: ignore[method-assign, assignment]
    for theirs, ours in [
        ("is_completed", "is_completed"),
        ("result", "result"),
        ("_source_rank", "source_rank"),
    ]:
        setattr(dist.Work, theirs, _forwarding(getattr(dist.Work, theirs), ours))
    dist.ProcessGroup.gather_single = _gathering(dist.ProcessGroup.gather_single)


def _revealing(get_future: Callable[[Work], Any]) -> Callable[[Work], Any]:
    def method(work: Work) -> Any:
        if getattr(_asking, "found", None) != []:
            return get_future(work)
        _asking.found.append(work)
        return torch.futures.Future()

    return method


def _work_inside(wrapper: dist.Work) -> Work | None:
    """The one way to it is through get_future()."""
    if type(wrapper) is not dist.Work or wrapper._get_op_type() != UNKNOWN_OP_TYPE:
        return None
    found: list[Work] = []
    _asking.found = found
    with contextlib.suppress(RuntimeError):
        wrapper.get_future()
    _asking.found = None
    return found[0] if found else None


def _forwarding(original: Callable[[dist.Work], Any], name: str) -> Callable[[dist.Work], Any]:
    def method(wrapper: dist.Work) -> Any:
        work = _work_inside(wrapper)
        return original(wrapper) if work is None else getattr(work, name)()

    return method


def _gathering(original: Callable[..., Any]) -> Callable[..., Any]:
    def method(group: dist.ProcessGroup, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Any:
        opts = opts or dist.GatherOptions()
        backend = group._get_backend(input.device)
        if isinstance(backend, LockstepBackend):
            return backend.gather_single(output, input, opts)
        return original(group, output, input, opts)

    return method
