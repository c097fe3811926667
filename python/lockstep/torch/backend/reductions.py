"""PyTorch's reductions in the library's terms."""

from typing import Any

import torch
from torch.distributed import ReduceOp

import lockstep
from lockstep.torch.backend.tensors import Output, readable

_NAMES = {
    int(ReduceOp.SUM): "sum",
    int(ReduceOp.PREMUL_SUM): "sum",
    int(ReduceOp.AVG): "average",
    int(ReduceOp.PRODUCT): "product",
    int(ReduceOp.MIN): "min",
    int(ReduceOp.MAX): "max",
    int(ReduceOp.BAND): "bit_and",
    int(ReduceOp.BOR): "bit_or",
    int(ReduceOp.BXOR): "bit_xor",
}
_PREMUL_SUM = int(ReduceOp.PREMUL_SUM)


class Reduction:
    """It is made when the call is, since the caller may then change its options."""

    def __init__(self, options: Any) -> None:
        given = options.reduceOp
        kind = int(given.op)
        self.op: Any = _NAMES[kind]
        self._factor = given.factor if kind == _PREMUL_SUM else None

    def input(self, tensor: torch.Tensor) -> Any:
        # Not the library's prescale, since here each rank may have a factor of its own.
        if self._factor is None:
            return readable(tensor)
        if not tensor.is_floating_point() and not tensor.is_complex():
            raise lockstep.InvalidArgumentError(f"PREMUL_SUM takes floats, not {tensor.dtype}")
        return readable((tensor.detach() * self._factor).to(tensor.dtype))

    def all_reduce(self, comm: lockstep.Communicator, tensor: torch.Tensor) -> None:
        if tensor.is_sparse:
            self._all_reduce_sparse(comm, tensor)
        elif self._factor is None:
            with Output(tensor, is_also_read=True) as array:
                comm.all_reduce(array, self.op)
        else:
            with Output(tensor) as out:
                comm.all_reduce(self.input(tensor), self.op, out=out)

    def _all_reduce_sparse(self, comm: lockstep.Communicator, tensor: torch.Tensor) -> None:
        """Every rank gathers all the entries, and adds them in one order."""
        if self.op != "sum" or self._factor is not None:
            raise lockstep.InvalidArgumentError("sparse tensors take only SUM")
        own = tensor.detach().coalesce()
        shapes = torch.empty(comm.size, own.dim() + 2, dtype=torch.int64, device="cpu")
        comm.all_gather(shapes.new_tensor([own._nnz(), own.sparse_dim(), *own.shape]), shapes)
        for peer, shape in enumerate(shapes[:, 1:].tolist()):
            if shape != [own.sparse_dim(), *own.shape]:
                raise lockstep.MismatchError(f"rank {peer}'s sparse tensor has another shape", peer)
        entries = shapes[:, 0].tolist()

        def gathered(rows: torch.Tensor) -> torch.Tensor:
            result = rows.new_empty(sum(entries), *rows.shape[1:])
            row = rows.shape[1:].numel()
            comm.all_gather_v(readable(rows), readable(result), [count * row for count in entries])
            return result

        indices, values = gathered(own.indices().T).T, gathered(own.values())
        total = torch.sparse_coo_tensor(indices, values, own.shape, device="cpu", check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())
