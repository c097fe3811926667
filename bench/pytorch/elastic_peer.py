"""A peer for `lockstep bench reset`: an elastic job of lockstep.torch that trains the mlp.

It has recovered when it has made and committed a whole step. docs/guides/drills.md says what a peer writes.
"""

import json
import os
import signal
import time
from pathlib import Path

import torch
import torch_models
from ddp_peer import SAMPLES_PER_RANK, samples

import lockstep.torch as lt


def log(**entry: int) -> None:
    with Path(os.environ["LOCKSTEP_RESET_LOG"]).open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


def main() -> None:
    ranks, victim, last_step = (int(os.environ[f"LOCKSTEP_RESET_{it}"]) for it in ("RANKS", "VICTIM", "STEP"))
    images, labels = samples()
    model = torch_models.build("mlp")
    optimizer = lt.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, fused=True)
    )
    sampler = lt.ElasticSampler(labels, batch_size=ranks * SAMPLES_PER_RANK)
    state = lt.ElasticState(model, optimizer, sampler=sampler)

    def train() -> None:
        while True:
            for share in sampler:
                for batch in map(torch.tensor, share):
                    loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
                    optimizer.backward(loss, len(batch))
                optimizer.step()
                state.commit()
                if lt.size() < ranks:
                    log(ranks=lt.size(), resumed=time.monotonic_ns())
                    lt.communicator().barrier()  # An exit would take a core from a rank that is still timed.
                    return
                if lt.rank() == victim and sampler.steps == last_step:
                    log(killed=time.monotonic_ns())
                    os.kill(os.getpid(), signal.SIGKILL)

    state.run(train)


if __name__ == "__main__":
    main()
