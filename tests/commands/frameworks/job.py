"""A training script, recorded with the two lines of the manual. Each `fault ==` is one planted fault."""

import itertools
import math
import os

import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from lockstep.torch import record

DEVICE = os.environ.get("LOCKSTEP_TEST_DEVICE", "cpu")


def make_model(kind):
    if kind == "channels-last":
        layers = nn.Unflatten(1, (2, 2, 2)), nn.Conv2d(2, 3, 2, padding=1), nn.Flatten(), nn.Linear(27, 3)
        return nn.Sequential(*layers).to(memory_format=torch.channels_last)
    middle = nn.BatchNorm1d(16) if kind == "batch-norm" else nn.Identity()
    model = nn.Sequential(nn.Linear(8, 16), middle, nn.Tanh(), nn.Linear(16, 3))
    model[0].weight.requires_grad_(kind != "frozen")
    return model.bfloat16() if kind == "bfloat16" else model


def make_optimizer(kind, model):
    if kind == "groups":
        groups = [{"params": model[0].parameters(), "lr": 0.01}, {"params": model[3].parameters()}]
        return torch.optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.01)
    if kind in ("adam", "fused"):
        return torch.optim.AdamW(model.parameters(), lr=0.01, fused=kind == "fused" or None)
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0 if kind == "stateless" else 0.9)


def make_scheduler(kind, optimizer):
    if kind == "warm-up":
        rising = lr_scheduler.LambdaLR(optimizer, lambda step: step / 3)
        return lr_scheduler.SequentialLR(optimizer, [rising, lr_scheduler.ExponentialLR(optimizer, 0.9)], [3])
    if kind == "cosine":
        return lr_scheduler.CosineAnnealingLR(optimizer, 60)
    if kind == "by-epoch":
        return lr_scheduler.StepLR(optimizer, 1, 0.5)
    return lr_scheduler.ReduceLROnPlateau(optimizer, patience=0) if kind == "plateau" else None


class Job:
    """`framework` wraps the model and the optimizer, keeps the checkpoint, and stands for a death."""

    def __init__(self, shape, framework, folder):
        self.shape, self.fault, self.framework = shape, shape.fault, framework
        self.rank, self.ranks = framework.rank, framework.ranks
        inputs = torch.randn(shape.samples, 8, generator=torch.Generator().manual_seed(1))
        self.data = TensorDataset(torch.arange(shape.samples), inputs, inputs[:, :3].argmax(dim=1))
        torch.manual_seed(self.rank)
        self.module = make_model(shape.model).to(DEVICE)
        self.model, self.optimizer = framework.wrap(self.module, make_optimizer(shape.optimizer, self.module))
        self.scheduler = make_scheduler(shape.schedule, self.optimizer)
        self.scaler = torch.amp.GradScaler(DEVICE) if shape.overflows else None
        self.epoch = self.window = self.steps = 0
        self.recorder = record(self.model, self.optimizer, folder, **shape.recording)

    def progress(self):
        schedule = self.scheduler and self.scheduler.state_dict()
        return {"epoch": self.epoch, "window": self.window, "steps": self.steps, "schedule": schedule}

    def resume(self, progress):
        self.epoch, self.window, self.steps = progress["epoch"], progress["window"], progress["steps"]
        if self.scheduler:
            self.scheduler.load_state_dict(progress["schedule"])
        if self.fault == "schedule-dropped":
            self.scheduler.last_epoch = 0
        if self.fault == "position-dropped":
            self.window = 0
        if self.fault.startswith("batch-lost"):
            self.window += 1

    def windows(self):
        shape = self.shape
        rank = 0 if self.fault == "not-sharded" else self.rank
        sampler = DistributedSampler(self.data, self.ranks, rank, shape.shuffle, drop_last=shape.drop_last)
        if self.fault != "epoch-never-set":
            sampler.set_epoch(self.epoch)
        size = shape.batch // self.ranks // shape.passes
        batches = list(DataLoader(self.data, size, sampler=sampler, drop_last=shape.drop_last))
        return [batches[first : first + shape.passes] for first in range(0, len(batches), shape.passes)]

    def train(self):
        while self.epoch < self.shape.epochs:
            windows = self.windows()
            if self.window == len(windows):
                self.end_epoch()
                continue
            for window in itertools.islice(windows, self.window, None):
                if self.steps == self.shape.most_steps:
                    return
                self.steps += 1
                self.window += 1
                self.run_window(window)
                if self.fault == "epoch-committed-early" and self.window == len(windows):
                    self.window = 0
                    self.save()
                    self.end_epoch()
                    break
                self.save()

    def end_epoch(self):
        self.epoch, self.window = self.epoch + 1, 0
        if self.shape.schedule == "by-epoch":
            self.scheduler.step()
        if self.shape.schedule == "plateau":
            self.scheduler.step(1.0)

    def save(self):
        if self.steps % self.shape.save_every == 0:
            self.framework.save(self)
        if self.steps in self.shape.dies_after:
            self.framework.die_once(self.steps)

    def clear(self):
        owner = self.optimizer if self.shape.clear == "optimizer" else self.model
        owner.zero_grad(**({"set_to_none": False} if self.shape.clear == "model-in-place" else {}))

    def run_window(self, window):
        self.clear()
        if self.fault == "no-batch" and (self.steps, self.rank) == (6, 1):
            self.framework.reduce_without_a_batch(self)
            return
        samples = sum(len(indices) for indices, _, _ in window)
        for number, batch in enumerate(window, 1):
            last = number == len(window)
            with self.framework.accumulating(self.model, not last):
                self.run_pass(*batch, samples)
            if self.steps in self.shape.dies_in:
                self.framework.die_once(self.steps, self)
            if last or self.fault == "update-per-pass":
                self.update()
            if not last and self.fault in ("update-per-pass", "cleared-per-pass"):
                self.framework.clear_within_window(self)
            if self.shape.schedule in ("cosine", "warm-up") and (last or self.fault == "schedule-per-pass"):
                self.scheduler.step()

    def run_pass(self, indices, inputs, labels, samples_in_window):
        indices, inputs, labels = indices.to(DEVICE), inputs.to(DEVICE), labels.to(DEVICE)
        if self.shape.lists_samples:
            self.recorder.samples(indices, epoch=self.epoch)
        with torch.autocast(DEVICE, enabled=bool(self.scaler)):
            loss = nn.functional.cross_entropy(self.model(inputs.to(self.module[-1].weight.dtype)), labels)
        if not self.fault.startswith("not-divided-by-passes"):
            loss = loss * len(indices) / samples_in_window
        if self.fault == "divided-by-ranks-twice":
            loss = loss / self.ranks
        if self.steps in self.shape.overflows and self.rank == 0:
            loss = loss * math.inf
        (self.scaler.scale(loss) if self.scaler else loss).backward()

    def update(self):
        missed = {"step-missed": (6, 0), "last-step-missed": (12, 1)}.get(self.fault)
        if missed == (self.steps, self.rank):
            self.framework.finish_reducing(self.optimizer)
        elif self.scaler:
            self.scaler.unscale_(self.optimizer)
            self.clip()
            self.scaler.step(self.optimizer)
            self.scaler.update()
        elif self.shape.clip:
            with self.framework.reduced(self.optimizer):
                self.clip()
                self.optimizer.step()
        else:
            self.optimizer.step()

    def clip(self):
        if self.shape.clip:
            nn.utils.clip_grad_norm_(self.module.parameters(), self.shape.clip)
