"""A peer for `lockstep bench reset` that trains the mlp, and has recovered when it has made a whole step.

Under torchrun it uses DistributedDataParallel over Gloo, and is spared writing and reading a checkpoint.
Otherwise it is an elastic job of lockstep.torch, which commits after every step.
"""

import itertools
import os
import signal
import time

import torch
import torch.distributed as dist
import torch_models
from ddp_peer import SAMPLES_PER_RANK, samples
from torchrun_peer import connect, log

import lockstep.torch as lt

RANKS, VICTIM, LAST_STEP = (int(os.environ[f"LOCKSTEP_RESET_{it}"]) for it in ("RANKS", "VICTIM", "STEP"))


def loss_of(model: torch.nn.Module, indices: list[int]) -> torch.Tensor:
    (images, labels), batch = samples(), torch.tensor(indices)
    return torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])


def die_if_due(rank: int, step: int) -> None:
    if (rank, step) == (VICTIM, LAST_STEP):
        log(killed=time.monotonic_ns())
        os.kill(os.getpid(), signal.SIGKILL)


def train_under_torchrun(model: torch.nn.Module, optimizer: torch.optim.Optimizer, attempt: str) -> None:
    connect(attempt)
    model = torch.nn.parallel.DistributedDataParallel(model)
    for step in itertools.count(1):
        optimizer.zero_grad()
        try:
            loss_of(model, list(range(SAMPLES_PER_RANK))).backward()
        except RuntimeError:
            os._exit(1)  # Quicker than the interpreter's own way out, for which torchrun would wait.
        optimizer.step()
        if attempt != "0":
            break
        die_if_due(dist.get_rank(), step)
    log(ranks=RANKS, resumed=time.monotonic_ns())
    dist.barrier()  # An exit would take a core from a rank that is still timed.
    dist.destroy_process_group()


def train_elastically(model: torch.nn.Module, optimizer: lt.DistributedOptimizer) -> None:
    sampler = lt.ElasticSampler(samples()[1], batch_size=RANKS * SAMPLES_PER_RANK)
    state = lt.ElasticState(model, optimizer, sampler=sampler)

    def train() -> None:
        for share in itertools.chain.from_iterable(itertools.repeat(sampler)):
            for indices in share:
                optimizer.backward(loss_of(model, indices), len(indices))
            optimizer.step()
            state.commit()
            if state.generation > 1:
                break
            die_if_due(lt.rank(), sampler.steps)
        log(ranks=lt.size(), resumed=time.monotonic_ns())
        lt.communicator().barrier()

    state.run(train)


def main() -> None:
    model = torch_models.build("mlp")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, fused=True)
    if attempt := os.environ.get("TORCHELASTIC_RESTART_COUNT"):
        train_under_torchrun(model, optimizer, attempt)
    else:
        train_elastically(model, lt.DistributedOptimizer(optimizer))


if __name__ == "__main__":
    main()
