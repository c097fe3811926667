"""What an asynchronous call returns."""

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import lockstep


class Work(dist.Work):
    """A call that ends when somebody calls `finish`."""

    def __init__(self, result: list[torch.Tensor], abort: Callable[[], None]) -> None:
        super().__init__()
        self._result = result
        self._abort = abort
        self._error: Exception | None = None
        self._finished = threading.Event()
        self._lock = threading.Lock()
        self._future: Any = None
        self._trigger: Any = None  # Completes `_future`.

    def finish(self, error: Exception | None) -> None:
        """It also runs the future's callbacks."""
        with self._lock:
            self._error = error
            self._finished.set()
            trigger, self._trigger = self._trigger, None
        if trigger is not None:
            trigger.set_result(None)

    def await_finish(self, seconds: float | None) -> bool:
        """With None, the library's timeout is the limit."""
        return self._finished.wait(seconds)

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        seconds = timeout.total_seconds() if timeout > timedelta(0) else None
        try:
            has_finished = self.await_finish(seconds)
        except BaseException:
            self._abort()  # As a blocking call does on Ctrl-C.
            raise
        if not has_finished:
            raise lockstep.TimeoutError(f"the wait timed out after {seconds:g} s, and the call goes on")
        self.result()
        return True

    def is_completed(self) -> bool:
        return self.await_finish(0)

    def result(self) -> list[torch.Tensor]:
        if not self.is_completed():
            raise lockstep.InvalidArgumentError("this call has no result yet; wait for it first")
        if self._error is not None:
            raise self._error
        return self._result

    def get_future(self) -> Any:
        with self._lock:
            if self._future is None:
                # C++ code such as DDP's takes set_exception() for a result. Only a callback's error is one.
                trigger = torch.futures.Future()
                self._future = trigger.then(lambda _: self.result())
                if self._finished.is_set():
                    trigger.set_result(None)
                else:
                    self._trigger = trigger
                    self.finish_unprompted()
        return self._future

    def finish_unprompted(self) -> None:
        """Sees to it that `finish` is called even if nobody waits."""
