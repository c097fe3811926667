"""PyTorch's DistributedDataParallel in eager mode, with its settings for speed."""

import functools
import time

import torch
import torch.distributed as dist
import torch_models
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch_data import FASHION_MNIST, first_samples
from torch_ranks import RANKS

SAMPLES_PER_RANK = 64
WARM_UP_STEPS = 3
SAMPLES_IN_MEMORY = 8192


@functools.cache
def samples() -> tuple[torch.Tensor, torch.Tensor]:
    return first_samples(FASHION_MNIST, SAMPLES_IN_MEMORY)


def samples_per_second(group: dist.ProcessGroup, name: str, steps: int, reduces: bool = True) -> float:
    images, labels = samples()
    model = torch.nn.parallel.DistributedDataParallel(
        torch_models.build(name).to(memory_format=torch.channels_last),
        process_group=group,
        forward_sync_buffers=False,
        gradient_as_bucket_view=True,
        static_graph=True,
    )
    if not reduces:
        model.register_comm_hook(None, noop_hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, fused=True)
    batches = torch.randint(len(labels), (WARM_UP_STEPS + steps, SAMPLES_PER_RANK))

    def train(part: torch.Tensor) -> None:
        for batch in part:
            optimizer.zero_grad()
            logits = model(images[batch].to(memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimizer.step()

    train(batches[:WARM_UP_STEPS])
    dist.barrier(group)
    start = time.perf_counter()
    train(batches[WARM_UP_STEPS:])
    return steps * RANKS * SAMPLES_PER_RANK / (time.perf_counter() - start)
