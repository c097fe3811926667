"""A launcher that restarts its two workers after a loss, as torchrun does, and those workers.

Usage: restarting_job.py FAULT, which is none, replays (a restart repeats a batch) or gives_up.
Generation 0 waits at step 3, so that a drill cannot miss it.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

RANKS, STEPS, HOLD = 2, 6, 3


def has_made(generation: int, rank: int, step: int) -> bool:
    path = Path(f"job/history-g{generation}-r{rank}.jsonl")
    return path.exists() and f'"commit", "step": {step},' in path.read_text()


def work(fault: str, generation: int, rank: int) -> None:
    first = HOLD - 1 if generation else 1
    with open(f"job/history-g{generation}-r{rank}.jsonl", "w", buffering=1) as history:

        def write(kind: str, **fields: object) -> None:
            history.write(json.dumps({"kind": kind, **fields}) + "\n")

        write("history", version=1, rank=rank, ranks=RANKS, generation=generation, first_step=first)
        if os.fork() == 0:  # a data loader, which holds the file too
            time.sleep(200)
        for step in range(first, STEPS + 1):
            if (generation, step) == (0, HOLD):
                time.sleep(200)
            while step > first and not all(has_made(generation, peer, step - 1) for peer in range(RANKS)):
                time.sleep(0.01)
            batch = step - 1 if fault == "replays" and generation else step
            write("intent", step=step, epoch=0, samples=[RANKS * batch + rank])
            # Python writes a bare NaN, which is no JSON, and the drill must still see the step.
            write("commit", step=step, accuracy=float("nan"), weights={"w": str(step)})
        write("end")


def launch(fault: str) -> int:
    Path("job").mkdir()
    for generation in range(2):
        words = [sys.executable, __file__, fault, str(generation)]
        workers = [subprocess.Popen([*words, str(rank)], start_new_session=True) for rank in range(RANKS)]
        while not any(statuses := [worker.poll() for worker in workers]) and None in statuses:
            time.sleep(0.01)
        print("statuses", statuses, flush=True)
        if not any(statuses) or fault == "gives_up":
            break
        for worker in workers:
            worker.kill()
    return int(any(statuses))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        sys.exit(launch(sys.argv[1]))
    work(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
