"""Makes ranks start from the same state, and refuses those that do not."""

import io
import zlib
from collections.abc import Iterable, Mapping

import torch

import lockstep
from lockstep.recording.tensors import bytes_of
from lockstep.torch import job
from lockstep.torch.backend.tensors import Output

Tensors = Mapping[str, torch.Tensor] | Iterable[tuple[str, torch.Tensor]]


def broadcast_parameters(model: torch.nn.Module | Tensors, root_rank: int = 0) -> None:
    """Gives every rank the root's tensors. It takes a module, its state_dict() or its named_parameters()."""
    named = dict(model.state_dict() if isinstance(model, torch.nn.Module) else model)
    if "param_groups" in named:
        raise TypeError("this is an optimizer's state; use broadcast_optimizer_state(optimizer)")
    for tensor in named.values():
        if isinstance(tensor, torch.Tensor):
            with Output(tensor, is_also_read=True) as array:
                job.communicator().broadcast(array, root_rank)


def broadcast_optimizer_state(optimizer: torch.optim.Optimizer, root_rank: int = 0) -> None:
    """Gives every rank the root's state and settings, as after it alone has read a checkpoint."""
    comm, file = job.communicator(), io.BytesIO()
    if comm.rank == root_rank:
        torch.save(optimizer.state_dict(), file)
    length = torch.tensor(file.tell(), device="cpu")
    comm.broadcast(length, root_rank)
    saved = bytearray(file.getvalue() or int(length))
    comm.broadcast(saved, root_rank)
    # It comes from a rank of this job, and may hold any of the script's objects.
    optimizer.load_state_dict(torch.load(io.BytesIO(saved), weights_only=False))


def require_equal_start(weights: list[torch.Tensor], optimizer: torch.optim.Optimizer) -> None:
    """Collective. Ranks that start apart would stay apart, while the loss falls all the same."""
    states = [value for weight in weights for value in optimizer.state.get(weight, {}).values()]
    _require_equal(weights, "weights", "broadcast_parameters(model)")
    _require_equal(
        filter(torch.is_tensor, states), "optimizer states", "broadcast_optimizer_state(optimizer)"
    )


def _require_equal(tensors: Iterable[torch.Tensor], what: str, remedy: str) -> None:
    comm, digest = job.communicator(), 0
    for tensor in tensors:
        digest = zlib.crc32(bytes_of(tensor), digest)
    digests = torch.empty(comm.size, dtype=torch.int64, device="cpu")
    comm.all_gather(digests.new_tensor([digest]), digests)
    if others := (digests != digests[0]).nonzero().flatten().tolist():
        raise lockstep.MismatchError(
            f"ranks 0 and {others[0]} start from different {what}; call lockstep.torch.{remedy} before the "
            "first pass",
            others[0],
        )
