"""A peer for `lockstep bench reset`: the least that a program under torchrun does to survive a death.

torchrun ends every worker and starts them all again. A real job would then read a checkpoint; this one only
broadcasts the state. docs/guides/drills.md says what a peer reads and writes.
"""

import itertools
import json
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist


def log(**entry: int) -> None:
    with Path(os.environ["LOCKSTEP_RESET_LOG"]).open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")


def count_ranks() -> int:
    ranks = torch.ones(1, dtype=torch.int32)
    dist.all_reduce(ranks)
    return int(ranks.item())


def connect(attempt: str) -> None:
    # The agent's store outlives the workers, and still holds the addresses of the last attempt's.
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=ranks)


def step_until_the_kill() -> None:
    victim, last_step = int(os.environ["LOCKSTEP_RESET_VICTIM"]), int(os.environ["LOCKSTEP_RESET_STEP"])
    for step in itertools.count(1):
        try:
            count_ranks()
        except RuntimeError:
            # Quicker than the interpreter's own way out, for which the agent would wait.
            os._exit(1)
        if dist.get_rank() == victim and step == last_step:
            log(killed=time.monotonic_ns())
            os.kill(os.getpid(), signal.SIGKILL)


def resume() -> None:
    formed = time.monotonic_ns()
    if size := int(os.environ["LOCKSTEP_RESET_BYTES"]):
        dist.broadcast(torch.empty(size, dtype=torch.uint8), 0)
    synced = time.monotonic_ns()
    ranks = count_ranks()
    resumed = time.monotonic_ns()
    dist.barrier()
    log(ranks=ranks, formed=formed, synced=synced, resumed=resumed)
    dist.destroy_process_group()


def main() -> None:
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    connect(attempt)
    if attempt == "0":
        step_until_the_kill()
    else:
        resume()


if __name__ == "__main__":
    main()
