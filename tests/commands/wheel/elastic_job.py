"""A small elastic job whose result has the same bits on any ranks. Usage: elastic_job.py SETTINGS_AS_JSON

A fault is [action, worker, step, moment], where a worker is named by the number that it was started with.
"""

import json
import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import torch

import lockstep.torch as lt

EPOCHS = 3
SAMPLES = 50  # So an epoch is 5 steps, the last of them short.


def main(faults=(), commit_every=1, loader_workers=None, slow=False, timeout=60, forgets=None):
    worker = int(os.environ.get("LOCKSTEP_RANK", "0"))
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(SAMPLES, 5), torch.randn(SAMPLES, 2))
    torch.manual_seed(worker)  # Only the first worker's weights count.
    model = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    optimizer = lt.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), exact=True)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    sampler = lt.ElasticSampler(data, batch_size=12, micro_batch=2, seed=3)
    epochs_ended = []
    state = lt.ElasticState(model, optimizer, scheduler, sampler, epochs_ended=epochs_ended)
    recorder = lt.record(model, optimizer, "histories", epoch_samples=SAMPLES)
    sizes = []
    # Planted faults: a part does not go back at a reset, or the schedule goes back one step too far.
    if forgets == "advance":
        type(scheduler).load_state_dict = lambda _, it: vars(scheduler).update(
            it, last_epoch=max(it["last_epoch"] - 1, 0)
        )
    elif forgets:
        getattr(state, forgets).load_state_dict = lambda _: None

    def at(moment):
        for number, (action, *place) in enumerate(faults):
            is_due = place[0] in (worker, None) and place[1] in (sampler.steps, None) and place[2] == moment
            mark = Path(f"fault{number}")
            if is_due and not mark.exists() and (moment != "reset" or state.generation > 1):
                mark.touch()
                if action == "idle":  # Until a worker has joined, which ends it with a reset.
                    for _ in range(10_000):
                        time.sleep(0.01)
                        state.commit()
                if action == "preempt":  # As a scheduler does, to all of its processes.
                    subprocess.Popen(["bash", "-c", f"kill -TERM -- -{os.getpgrp()}"])
                    time.sleep(100)  # Until PyTorch notices that the loader's worker has died.
                os.kill(os.getpid(), getattr(signal, f"SIG{action.upper()}"))

    def train():
        sizes.append(lt.size())
        at("reset")
        for epoch in range(sampler.epoch, EPOCHS):
            for batches in sampler.batches(num_workers=loader_workers or 0):
                for indices, (inputs, targets) in zip(sampler.share, batches, strict=True):
                    recorder.samples(indices, epoch=epoch)
                    optimizer.backward((model(inputs) - targets).square().mean(), len(inputs))
                    at("pass")
                optimizer.synchronize()
                at("reduced")
                optimizer.step()
                scheduler.step()
                assert model.training
                model.eval()  # As a script that validates after the update.
                at("updated")
                lt.communicator().barrier()
                model.train()
                if sampler.steps % commit_every == 0:
                    state.commit()
                    at("committed")
                time.sleep(0.05 * slow)
            epochs_ended.append(epoch)
        at("end")

    ending = state.run(train, timeout=timeout)
    tensors = [*model.parameters(), *(it["momentum_buffer"] for it in optimizer.state.values())]
    result = {
        "ending": ending,
        "is_keeper": state.is_keeper,
        "sizes": sizes,
        "state": [
            zlib.crc32(b"".join(it.detach().numpy().tobytes() for it in tensors)),
            scheduler.get_last_lr(),
        ],
        "steps": sampler.steps,
        "epochs_ended": epochs_ended,
    }
    Path(f"worker{worker}.json").write_text(json.dumps(result))
    if ending == "finished":
        recorder.close()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
