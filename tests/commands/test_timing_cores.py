"""Each library is timed on the cores that it needs."""

import contextlib
import os
import time
from pathlib import Path

import pytest
from built import need_method

CPUS = os.sched_getaffinity(0)
ENDLESS = ("-b", 8, "-e", 8, "-n", 999_999)
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="it needs two CPUs")


def threads_of(pid):
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def ranks_of(process, is_ready):
    """The two ranks that it has started, once `is_ready` holds for both."""
    deadline = time.monotonic() + 100
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            ranks = [
                int(pid) for pid in children if b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
            ]
            if len(ranks) == 2 and all(map(is_ready, ranks)):
                return ranks
        assert process.poll() is None and time.monotonic() < deadline, "its ranks never got ready"
        time.sleep(0.02)


def has_a_batch_thread(pid):
    return os.SCHED_BATCH in map(os.sched_getscheduler, threads_of(pid))


def test_our_own_engines_get_a_core_each(lockstep):
    process = lockstep.start("bench", "all_reduce", *ENDLESS, "--method", "tcp")
    first, second = map(os.sched_getaffinity, ranks_of(process, lambda pid: True))
    assert not first & second


@pytest.mark.parametrize("program", ["lockstep", "all_reduce_perf"])
def test_gloos_io_thread_has_every_core_and_does_not_preempt_its_caller(lockstep, program):
    need_method("gloo")
    words = ("bench", "all_reduce") if program == "lockstep" else ("-g", 2)
    process = lockstep.start(*words, *ENDLESS, "--method", "gloo", program=lockstep.build / "bin" / program)
    for rank in ranks_of(process, has_a_batch_thread):
        assert os.sched_getaffinity(rank) == CPUS
        assert os.sched_getscheduler(rank) == os.SCHED_OTHER


def test_the_heading_names_the_methods_that_are_not_pinned(lockstep):
    need_method("gloo")
    done = lockstep("bench", "all_reduce", "-b", 8, "-e", 8, "-n", 3, "-N", 1, "--method", "shm,gloo")
    assert "pinned except for gloo;" in done.stdout
