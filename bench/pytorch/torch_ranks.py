"""Two ranks of torch.distributed, with the settings under which Gloo is fastest."""

import contextlib
import functools
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 2
PATIENCE_SECONDS = 600

# By default glibc gives each large activation back to the kernel, then faults it in again on small pages.
MALLOC_SETTINGS = ("mmap_max=0", f"trim_threshold={1 << 32}", "hugetlb=1")
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in MALLOC_SETTINGS),
}


class PyTorchRanks:
    """Kept between rounds, because importing PyTorch takes longer than a round."""

    def __init__(self, scratch: Path) -> None:
        before = dict(os.environ)
        os.environ.update(ENVIRONMENT)
        context = multiprocessing.get_context("spawn")
        self._pipes = []
        for rank in range(RANKS):
            ours, theirs = context.Pipe()
            context.Process(target=serve, args=(rank, scratch / "store", theirs), daemon=True).start()
            self._pipes.append(ours)
        os.environ.clear()
        os.environ.update(before)

    def run(self, backend: str, measure: Callable[..., float], *arguments: object) -> list[float]:
        """Each rank's measure(group, *arguments), on a process group of that back end."""
        for pipe in self._pipes:
            pipe.send((backend, measure, arguments))
        if not all(pipe.poll(PATIENCE_SECONDS) for pipe in self._pipes):
            sys.exit(f"PyTorch gave no answer in {PATIENCE_SECONDS} s")
        return [float(pipe.recv()) for pipe in self._pipes]


def let_gloo_preempt(may_preempt: bool) -> None:
    """Gloo's I/O thread spins out its time slice if it preempts the holder of a connection's lock."""
    policy = os.SCHED_OTHER if may_preempt else os.SCHED_BATCH
    dist.barrier()  # By its end the thread has its name.
    for thread in Path("/proc/self/task").iterdir():
        if (thread / "comm").read_text().strip() == "gloo_tcp_loop":
            os.sched_setscheduler(int(thread.name), policy, os.sched_param(0))


@functools.cache
def group_of(backend: str) -> dist.ProcessGroup:
    return dist.group.WORLD if backend == "gloo" else dist.new_group(backend=backend)


def serve(rank: int, store: Path, driver: Connection) -> None:
    """One rank. It sleeps between the driver's requests."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == RANKS:  # With more, Gloo's threads are better off on the spare ones.
        os.sched_setaffinity(0, {cores[rank]})
    torch.manual_seed(rank)
    dist.init_process_group("gloo", store=dist.FileStore(str(store), RANKS), rank=rank, world_size=RANKS)
    let_gloo_preempt(False)
    with contextlib.suppress(EOFError):
        while True:
            backend, measure, arguments = driver.recv()
            driver.send(measure(group_of(backend), *arguments))
