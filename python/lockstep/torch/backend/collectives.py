"""The class that PyTorch calls. Its methods have PyTorch's names and arguments."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Backend

from lockstep import Communicator, InvalidArgumentError
from lockstep.torch.backend import messages
from lockstep.torch.backend.group import Group
from lockstep.torch.backend.reductions import Reduction
from lockstep.torch.backend.tensors import Output, counts_of, joined, readable, room_for, write, write_parts
from lockstep.torch.backend.work import Work

Tensors = list[Tensor]

# Under TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch keeps only the C++ half of a back end.
_in_use: set[LockstepBackend] = set()


class LockstepBackend(Backend):
    """Each collective checks its arguments at once, and gives the group a function that makes the call."""

    supports_splitting = True
    # In PyTorch 2.14, reading one of these that is left to the base class recurses without end.
    supports_coalescing = supports_time_estimate = supports_shrinking = False
    supports_reconfigure = supports_window = False

    def __init__(self, store: dist.Store, rank: int, job_ranks: list[int], timeout: timedelta) -> None:
        super().__init__(rank, len(job_ranks))
        self._group = Group(store, rank, job_ranks, timeout.total_seconds())
        _in_use.add(self)

    @classmethod
    def create(cls, settings: Any, _options: object) -> LockstepBackend:
        job_ranks = settings.global_ranks_in_group or list(range(settings.group_size))
        return cls(settings.store, settings.group_rank, job_ranks, settings.timeout)

    # Reductions

    def allreduce(self, tensors: Tensors, options: Any) -> Work | None:
        tensor, reduction = _only(tensors), Reduction(options)
        return self._group.run(lambda comm: reduction.all_reduce(comm, tensor), tensors, options)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: Tensors, options: Any) -> Work | None:
        reduction = Reduction(options)

        def call(comm: Communicator) -> None:
            for tensor in tensors:
                reduction.all_reduce(comm, tensor)

        return self._group.run(call, tensors, options)

    def reduce(self, tensors: Tensors, options: Any) -> Work | None:
        tensor, reduction, root = _only(tensors), Reduction(options), self._root(options)

        def call(comm: Communicator) -> None:
            if comm.rank != root:
                comm.reduce(reduction.input(tensor), root, reduction.op)
                return
            with Output(tensor) as out:
                comm.reduce(reduction.input(tensor), root, reduction.op, out=out)

        return self._group.run(call, tensors, options)

    def reduce_scatter(self, outputs: Tensors, input_lists: list[Tensors], options: Any) -> Work | None:
        output, reduction = _only(outputs), Reduction(options)
        inputs = self._blocks(_only(input_lists), output, self.rank())

        def call(comm: Communicator) -> None:
            whole, counts = joined(inputs), counts_of(inputs)
            if len(set(counts)) == 1:
                with Output(output) as out:
                    comm.reduce_scatter(reduction.input(whole), out, reduction.op)
            else:
                reduction.all_reduce(comm, whole)
                write(output, whole.split(counts)[comm.rank])

        return self._group.run(call, outputs, options)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [tensor], options)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, options: Any) -> Work | None:
        reduction = Reduction(options)
        self._check_wholes(inputs, outputs)

        def call(comm: Communicator) -> None:
            for output, tensor in zip(outputs, inputs, strict=True):
                with Output(output) as out:
                    comm.reduce_scatter(reduction.input(tensor), out, reduction.op)

        return self._group.run(call, outputs, options)

    # Movement

    def broadcast(self, tensors: Tensors, options: Any) -> Work | None:
        tensor, root = _only(tensors), self._root(options)

        def call(comm: Communicator) -> None:
            if comm.rank == root:
                comm.broadcast(readable(tensor), root)
                return
            with Output(tensor) as out:
                comm.broadcast(out, root)

        return self._group.run(call, tensors, options)

    def allgather(self, output_lists: list[Tensors], inputs: Tensors, options: Any) -> Work | None:
        tensor = _only(inputs)
        outputs = self._blocks(_only(output_lists), tensor, self.rank())
        return self._group.run(lambda comm: _all_gather(comm, outputs, tensor), outputs, options)

    def allgather_coalesced(self, output_lists: list[Tensors], inputs: Tensors, options: Any) -> Work | None:
        """`output_lists` has a list for each rank, with a tensor for each input."""
        if any(len(outputs) != len(inputs) for outputs in output_lists):
            raise InvalidArgumentError(
                f"each list of outputs needs a tensor for each of {len(inputs)} inputs"
            )
        columns = [
            self._blocks([outputs[index] for outputs in output_lists], tensor, self.rank())
            for index, tensor in enumerate(inputs)
        ]

        def call(comm: Communicator) -> None:
            for outputs, tensor in zip(columns, inputs, strict=True):
                _all_gather(comm, outputs, tensor)

        return self._group.run(call, [output for outputs in output_lists for output in outputs], options)

    def all_gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work | None:
        return self.all_gather_single_coalesced([output], [tensor], options)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, options: Any) -> Work | None:
        self._check_wholes(outputs, inputs)

        def call(comm: Communicator) -> None:
            for output, tensor in zip(outputs, inputs, strict=True):
                with Output(output) as out:
                    comm.all_gather(readable(tensor), out)

        return self._group.run(call, outputs, options)

    def gather(self, output_lists: list[Tensors], inputs: Tensors, options: Any) -> Work | None:
        tensor, root = _only(inputs), self._root(options)
        if self.rank() != root:
            return self._group.run(lambda comm: comm.gather(readable(tensor), None, root), [], options)
        outputs = self._blocks(_only(output_lists), tensor, *range(self.size()))

        def call(comm: Communicator) -> None:
            whole = room_for(outputs)
            comm.gather(readable(tensor), readable(whole), root)
            write_parts(outputs, whole)

        return self._group.run(call, outputs, options)

    def gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work | None:
        root = self._root(options)
        if self.rank() != root:
            return self.gather([], [tensor], options)
        self._check_wholes([output], [tensor])

        def call(comm: Communicator) -> None:
            with Output(output) as out:
                comm.gather(readable(tensor), out, root)

        return self._group.run(call, [output], options)

    def scatter(self, outputs: Tensors, input_lists: list[Tensors], options: Any) -> Work | None:
        output, root = _only(outputs), self._root(options)
        inputs = self._blocks(_only(input_lists), output, *range(self.size())) if self.rank() == root else []

        def call(comm: Communicator) -> None:
            with Output(output) as out:
                comm.scatter(readable(joined(inputs)) if inputs else None, out, root)

        return self._group.run(call, outputs, options)

    def alltoall(self, outputs: Tensors, inputs: Tensors, options: Any) -> Work | None:
        self._blocks(inputs, inputs[0])
        self._blocks(outputs, inputs[self.rank()], self.rank())

        def call(comm: Communicator) -> None:
            whole = room_for(outputs)
            comm.all_to_all_v(
                readable(joined(inputs)), counts_of(inputs), readable(whole), counts_of(outputs)
            )
            write_parts(outputs, whole)

        return self._group.run(call, outputs, options)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: list[int], input_rows: list[int], options: Any
    ) -> Work | None:
        in_counts, out_counts = self._counts(tensor, input_rows), self._counts(output, output_rows)

        def call(comm: Communicator) -> None:
            # Also for even blocks, since another rank's need not be.
            with Output(output) as out:
                comm.all_to_all_v(readable(tensor), in_counts, out, out_counts)

        return self._group.run(call, [output], options)

    def barrier(self, options: Any) -> Work | None:
        return self._group.run(Communicator.barrier, [], options)

    # Messages

    def send(self, tensors: Tensors, receiver: int, tag: int) -> Work:
        self._check_message(receiver, tag)
        return messages.send(self._group, _only(tensors), receiver, tag)

    def recv(self, tensors: Tensors, sender: int | None, tag: int) -> Work:
        self._check_message(sender, tag)
        return messages.receive(self._group, _only(tensors), sender, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, options: Any, _wait_all_ranks: bool) -> None:
        """It always names every rank that is absent."""
        messages.monitored_barrier(self._group, options.timeout.total_seconds())

    # The group's life

    def getBackendName(self) -> str:
        return "lockstep"

    @property
    def options(self) -> Any:
        options = Backend.Options("lockstep", timedelta(seconds=self._group.timeout))
        options.global_ranks_in_group = self._group.job_ranks
        return options

    def split(self, store: dist.Store, ranks: list[int], options: Any) -> LockstepBackend | None:
        """A device mesh asks for this when the group is also bound to a GPU."""
        if self.rank() not in ranks:
            return None
        job_ranks = [self._group.job_ranks[rank] for rank in ranks]
        return LockstepBackend(store, ranks.index(self.rank()), job_ranks, options._timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        self._group.set_timeout(timeout.total_seconds())

    def _get_sequence_number_for_group(self) -> int:
        return self._group.calls_made

    def _set_sequence_number_for_group(self) -> None:
        """All ranks count from 0."""

    def abort(self) -> None:
        self._group.abort()
        self.shutdown()

    def shutdown(self) -> None:
        self._group.close()
        _in_use.discard(self)

    # Checks. As with PyTorch's own back ends, a call that fails one leaves the group as it was.

    def _root(self, options: Any) -> int:
        if not 0 <= options.rootRank < self.size():
            raise InvalidArgumentError(f"invalid root rank {options.rootRank} of {self.size()} ranks")
        return int(options.rootRank)

    def _check_message(self, peer: int | None, tag: int) -> None:
        if peer is not None and (peer == self.rank() or not 0 <= peer < self.size()):
            raise InvalidArgumentError(
                f"rank {self.rank()} of {self.size()} cannot exchange with rank {peer}"
            )
        if tag < 0:
            raise InvalidArgumentError(f"the tag is {tag}, but must not be negative")

    def _blocks(self, blocks: Tensors, tensor: Tensor, *as_long: int) -> Tensors:
        """A block for each rank, of the tensor's type. Those of the ranks `as_long` have its length too."""
        if len(blocks) != self.size():
            raise InvalidArgumentError(f"a list has {len(blocks)} tensors, but there are {self.size()} ranks")
        for rank, block in enumerate(blocks):
            _check_like(block, tensor, tensor.numel() if rank in as_long else block.numel())
        return blocks

    def _check_wholes(self, wholes: Tensors, parts: Tensors) -> None:
        if len(wholes) != len(parts):
            raise InvalidArgumentError("there must be as many outputs as inputs")
        for whole, part in zip(wholes, parts, strict=True):
            _check_like(whole, part, self.size() * part.numel())

    def _counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        """The elements for each rank, from its rows. No rows mean equal shares."""
        length = len(tensor) if tensor.dim() else 1
        shares = rows or [length // self.size()] * self.size()
        if len(shares) != self.size() or sum(shares) != length or min(shares) < 0:
            how = f"as {rows}" if rows else "equally"
            raise InvalidArgumentError(f"cannot split {length} rows {how} among {self.size()} ranks")
        return [share * tensor.shape[1:].numel() for share in shares]


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise InvalidArgumentError(f"each rank takes part with one tensor, or one list, not {len(items)}")
    return items[0]


def _check_like(tensor: Tensor, other: Tensor, elements: int) -> None:
    if tensor.dtype != other.dtype or tensor.numel() != elements:
        raise InvalidArgumentError(
            f"a tensor has {tensor.numel()} elements of {tensor.dtype}, but needs {elements} of {other.dtype}"
        )


def _all_gather(comm: Communicator, outputs: Tensors, tensor: Tensor) -> None:
    whole, counts = room_for(outputs), counts_of(outputs)
    if len(set(counts)) == 1:
        comm.all_gather(readable(tensor), readable(whole))
    else:
        comm.all_gather_v(readable(tensor), readable(whole), counts)
    write_parts(outputs, whole)
