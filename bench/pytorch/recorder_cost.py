"""What recording adds to a training step of resnet20, on one thread. bench/recorder-cost runs it.

A difference of 1% between two steps is lost in their noise. So the time inside the recorder is measured
directly, and whole steps, taken in turns with and without it, are shown beside that.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch_models

from lockstep.torch import record

# Past the first three steps, which copy the weights.
WARM_UP_STEPS = 4


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, owner: object, method: str) -> None:
        inner: Callable[..., Any] = getattr(owner, method)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = inner(*arguments, **keywords)
            self.seconds += time.perf_counter() - start
            return result

        setattr(owner, method, timed)


class Trainer:
    def __init__(self, batch: int, folder: str | None, every: int) -> None:
        torch.manual_seed(0)
        self.model = torch_models.build("resnet20").to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9, fused=True)
        self.images = torch.rand(batch, 1, 28, 28).to(memory_format=torch.channels_last)
        self.labels = torch.randint(10, (batch,))
        self.stopwatch = Stopwatch()
        self.recorder = record(self.model, self.optimizer, folder, every=every) if folder else None
        if self.recorder:
            for method in ("samples", "_before_step", "_after_step"):
                self.stopwatch.around(self.recorder, method)
            watcher = self.recorder._watcher
            for method in ("_arriving", "_added"):
                self.stopwatch.around(watcher, method)
            watcher.watch(list(self.model.parameters()))

    def step(self, epoch: int) -> float:
        start = time.perf_counter()
        if self.recorder:
            self.recorder.samples(torch.arange(len(self.labels)), epoch=epoch)
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.model(self.images), self.labels).backward()
        self.optimizer.step()
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/recorder-cost", description=__doc__)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        trainers = {f"every={n}": Trainer(options.batch, f"{folder}/{n}", n) for n in (1, 10)}
        trainers["no recorder"] = Trainer(options.batch, None, 1)
        times: dict[str, list[float]] = {name: [] for name in trainers}
        for step in range(-WARM_UP_STEPS, options.steps):
            for name, trainer in trainers.items():
                seconds = trainer.step(epoch=step + WARM_UP_STEPS)
                if step < 0:
                    trainer.stopwatch.seconds = 0
                else:
                    times[name].append(seconds)
    plain = statistics.median(times["no recorder"])
    print(f"resnet20, batch {options.batch}, PyTorch {torch.__version__}, {options.steps} steps")
    print(f"{'':12} {'median step':>12} {'in the recorder':>16} {'of a plain step':>16}")
    for name, trainer in trainers.items():
        own = trainer.stopwatch.seconds / options.steps
        median = statistics.median(times[name])
        print(f"{name:12} {median * 1e3:9.1f} ms {own * 1e3:13.2f} ms {own / plain:16.2%}")


if __name__ == "__main__":
    main()
