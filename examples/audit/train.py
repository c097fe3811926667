"""A small job under DistributedDataParallel, with a checkpoint each epoch, recorded for the audit.

torchrun --standalone --nproc-per-node 2 train.py DIR
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from lockstep.torch import record

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--forget-optimizer", action="store_true", help="a fault for the audit to find")
options = parser.parse_args()

# torchrun keeps one store over its restarts, so each takes keys of its own.
store, rank, ranks = next(dist.rendezvous("env://"))
store = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)

torch.manual_seed(0)
inputs = torch.randn(1001, 16)
data = TensorDataset(torch.arange(len(inputs)), inputs, inputs[:, :4].argmax(dim=1))
sampler = DistributedSampler(data)
loader = DataLoader(data, batch_size=48 // ranks, sampler=sampler)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

recorder = record(model, optimizer, options.folder)

checkpoint, first_epoch = options.folder / "checkpoint.pt", 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    if not options.forget_optimizer:
        optimizer.load_state_dict(saved["optimizer"])
    first_epoch = saved["epochs"]

for epoch in range(first_epoch, options.epochs):
    sampler.set_epoch(epoch)
    for indices, batch, labels in loader:
        recorder.samples(indices, epoch=epoch)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
    if rank == 0:
        print(f"epoch {epoch}: loss {loss.item():.3f}")
        saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}
        torch.save(saved, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)

dist.destroy_process_group()
