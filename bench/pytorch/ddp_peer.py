"""PyTorch's DistributedDataParallel over Gloo, in eager mode, with its settings for speed."""

import contextlib
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path

import torch
import torch.distributed as dist
import torch_models
from torch_data import FASHION_MNIST, first_samples

RANKS = 2
SAMPLES_PER_RANK = 64
WARM_UP_STEPS = 3
SAMPLES_IN_MEMORY = 8192

# By default glibc gives each large activation back to the kernel, then faults it in again on small pages.
MALLOC_SETTINGS = ("mmap_max=0", f"trim_threshold={1 << 32}", "hugetlb=1")
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in MALLOC_SETTINGS),
}


def samples_per_second(name: str, steps: int, images: torch.Tensor, labels: torch.Tensor) -> float:
    model = torch.nn.parallel.DistributedDataParallel(
        torch_models.build(name).to(memory_format=torch.channels_last),
        forward_sync_buffers=False,
        gradient_as_bucket_view=True,
        static_graph=True,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, fused=True)
    batches = torch.randint(len(labels), (WARM_UP_STEPS + steps, SAMPLES_PER_RANK))

    def train(part: torch.Tensor) -> None:
        for batch in part:
            optimizer.zero_grad()
            logits = model(images[batch].to(memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimizer.step()

    train(batches[:WARM_UP_STEPS])
    dist.barrier()
    start = time.perf_counter()
    train(batches[WARM_UP_STEPS:])
    return steps * RANKS * SAMPLES_PER_RANK / (time.perf_counter() - start)


def keep_gloo_from_preempting() -> None:
    """Gloo's I/O thread spins out its time slice if it preempts the holder of a connection's lock."""
    dist.barrier()  # By its end the thread has its name.
    for thread in Path("/proc/self/task").iterdir():
        if (thread / "comm").read_text().strip() == "gloo_tcp_loop":
            os.sched_setscheduler(int(thread.name), os.SCHED_BATCH, os.sched_param(0))


def serve(rank: int, store: Path, driver: Connection) -> None:
    """One rank. Answers each (model, steps) with its speed, and sleeps in between."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == RANKS:  # With more, Gloo's threads are better off on the spare ones.
        os.sched_setaffinity(0, {cores[rank]})
    torch.manual_seed(rank)
    dist.init_process_group("gloo", store=dist.FileStore(str(store), RANKS), rank=rank, world_size=RANKS)
    keep_gloo_from_preempting()
    images, labels = first_samples(FASHION_MNIST, SAMPLES_IN_MEMORY)
    with contextlib.suppress(EOFError):
        while True:
            name, steps = driver.recv()
            driver.send(samples_per_second(name, steps, images, labels))
