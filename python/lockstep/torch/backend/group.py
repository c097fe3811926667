"""A process group's communicators, and the order in which its calls run."""

import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

import lockstep
from lockstep.torch.backend.rendezvous import connect
from lockstep.torch.backend.work import Work

Call = Callable[[lockstep.Communicator], object]


class Group:
    """Runs collectives in the order in which they were made: a blocking one on its caller's thread if no
    other is ahead of it, and the rest on a thread of its own.

    `job_ranks` has each rank's number in the whole job.
    """

    def __init__(self, store: dist.Store, rank: int, job_ranks: list[int], timeout: float) -> None:
        self.job_ranks = job_ranks
        self.timeout = timeout
        self.calls_made = 0
        try:
            self._collectives = connect(store, rank, len(job_ranks), timeout)
            # Sends and receives have their own, so that they never wait behind a collective.
            messages = self._collectives.split(0)
        except lockstep.Error as error:
            raise self.in_job_terms(error) from None
        assert messages
        self.messages = messages
        self._process = os.getpid()
        self._turn = threading.RLock()
        self._queue: queue.SimpleQueue[tuple[Call, Work] | None] = queue.SimpleQueue()
        self._unfinished: set[Work] = set()
        self._thread: threading.Thread | None = None
        self._is_closed = False
        atexit.register(self.close)

    def run(self, call: Call, result: list[torch.Tensor], options: Any) -> Work | None:
        """Makes the call as PyTorch's options say. A blocking one returns None."""
        self.calls_made += 1
        if options.timeout.days >= 0:  # It is negative if it was not given.
            call = self._with_timeout(call, options.timeout.total_seconds())
        if not options.asyncOp and not self._unfinished:
            self._perform(call)
            return None
        work = Work(result, self.abort)
        # A future's callback may wait for a call that it makes, as PowerSGD's does, so that call cannot queue
        # behind the callback. In a closed group or a forked child, the library refuses at once.
        if threading.current_thread() is self._thread or self._is_closed or os.getpid() != self._process:
            self._complete(call, work)
        else:
            self._enqueue(call, work)
        if options.asyncOp:
            return work
        work.wait()
        return None

    def set_timeout(self, seconds: float) -> None:
        self.timeout = seconds
        self.messages.set_timeout(seconds)
        self._enqueue(lambda comm: comm.set_timeout(seconds), Work([], self.abort))

    def in_job_terms(self, error: lockstep.Error) -> lockstep.Error:
        """The library numbers the ranks of a subgroup from 0."""
        if error.peer is None or self.job_ranks == list(range(len(self.job_ranks))):
            return error
        culprit = self.job_ranks[error.peer]
        text = f"rank {culprit} of the job is rank {error.peer} in a subgroup, where {error}"
        return type(error)(text, culprit)

    def abort(self) -> None:
        self._collectives.abort()
        self.messages.abort()

    def close(self) -> None:
        """Lets the queued collectives finish, unless the script is failing."""
        if self._is_closed or os.getpid() != self._process:
            return
        self._is_closed = True
        atexit.unregister(self.close)
        if self._thread:
            self._queue.put(None)
            if (sys.exc_info()[1] or hasattr(sys, "last_value")) and self._unfinished:
                self.abort()
        try:
            if self._thread and self._thread is not threading.current_thread():
                self._thread.join()  # Each call ends by its timeout.
        finally:
            self.messages.close()
            self._collectives.close()

    def _with_timeout(self, call: Call, seconds: float) -> Call:
        def limited(comm: lockstep.Communicator) -> None:
            comm.set_timeout(seconds or self.timeout)
            call(comm)
            comm.set_timeout(self.timeout)

        return limited

    def _perform(self, call: Call) -> None:
        try:
            with self._turn:
                call(self._collectives)
        except lockstep.Error as error:
            raise self.in_job_terms(error) from None

    def _complete(self, call: Call, work: Work) -> None:
        try:
            self._perform(call)
        except Exception as error:
            work.finish(error)
        else:
            work.finish(None)

    def _enqueue(self, call: Call, work: Work) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="lockstep", daemon=True)
            self._thread.start()
        self._unfinished.add(work)
        self._queue.put((call, work))

    def _serve(self) -> None:
        while queued := self._queue.get():
            self._complete(*queued)
            self._unfinished.remove(queued[1])
            del queued  # Its tensors should not live until the next call.
