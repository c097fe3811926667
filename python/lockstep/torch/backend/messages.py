"""Sends and receives, and the barrier that is built on them."""

import contextlib
import threading
import time

import torch

import lockstep
from lockstep.torch.backend.group import Group
from lockstep.torch.backend.tensors import Output, readable
from lockstep.torch.backend.work import Work

# PyTorch's tags are not negative.
BARRIER_TAG = -1


class Message(Work):
    """The library's thread moves it. Whoever first sees that it has ended finishes this work."""

    def __init__(
        self, group: Group, request: lockstep.Request, tensor: torch.Tensor, output: Output | None = None
    ) -> None:
        super().__init__([tensor], group.abort)
        self._group = group
        self._request = request
        self._output = output
        self._claim = threading.Lock()

    def await_finish(self, seconds: float | None) -> bool:
        if super().await_finish(0):
            return True
        error: Exception | None = None
        try:
            if not self._request.wait(seconds):
                return False
        except lockstep.Error as failure:
            error = self._group.in_job_terms(failure)
        if self._claim.acquire(blocking=False):
            self.finish(error or self._deliver())
        return super().await_finish(None)

    def _deliver(self) -> Exception | None:
        try:
            if self._output:
                self._output.deliver()
        except Exception as error:
            return error
        return None

    def finish_unprompted(self) -> None:
        threading.Thread(target=self.await_finish, args=(None,), name="lockstep", daemon=True).start()

    def source_rank(self) -> int:
        self.wait()
        if self._request.sender is None:
            raise lockstep.InvalidArgumentError("only a receive has a source")
        return self._request.sender


def send(group: Group, tensor: torch.Tensor, receiver: int, tag: int) -> Message:
    return Message(group, group.messages.asynchronous.send(readable(tensor), receiver, tag), tensor)


def receive(group: Group, tensor: torch.Tensor, sender: int | None, tag: int) -> Message:
    output = Output(tensor)
    return Message(group, group.messages.asynchronous.receive(output.array(), sender, tag), tensor, output)


def monitored_barrier(group: Group, seconds: float) -> None:
    """Rank 0 waits for a word from each of the others, and then tells them all who gave none in time."""
    rank, size = group.messages.rank, group.messages.size
    is_absent = torch.zeros(size, dtype=torch.bool, device="cpu")
    if rank == 0:
        deadline = time.monotonic() + seconds
        words = {peer: receive(group, is_absent[:0], peer, BARRIER_TAG) for peer in range(1, size)}
        for peer, word in words.items():
            is_absent[peer] = not word.await_finish(max(deadline - time.monotonic(), 0)) or not word.wait()
        for answer in [send(group, is_absent, peer, BARRIER_TAG) for peer in words]:
            # An absent rank may have gone.
            with contextlib.suppress(lockstep.Error):
                answer.wait()
    else:
        send(group, is_absent[:0], 0, BARRIER_TAG).wait()
        receive(group, is_absent, 0, BARRIER_TAG).wait()
    if absent := [group.job_ranks[peer] for peer in is_absent.nonzero().flatten().tolist()]:
        names = f"rank {absent[0]}" if len(absent) == 1 else f"ranks {', '.join(map(str, absent))}"
        raise lockstep.TimeoutError(f"{names} did not reach the barrier within {seconds:g} s", absent[0])
