"""Unusual jobs in one process. Each must end with the weights that it has without a recorder."""

import copy
import io
import json
import logging
import sys
import warnings
from pathlib import Path

import torch
from torch import nn

from lockstep.torch import record

INPUTS = torch.linspace(-1, 1, 24).reshape(6, 4)
STEPS = 5


def train(model, optimizer, loss=None, after_step=None):
    for _ in range(STEPS):
        optimizer.zero_grad()
        (loss() if loss else model(INPUTS).square().mean()).backward()
        optimizer.step()
        if after_step:
            after_step()
    return model


def linear(follow):
    model = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))
    optimizer = torch.optim.Adam(model.parameters())
    follow(model, optimizer)
    return model, optimizer


def closure(follow):
    model = nn.Linear(4, 2)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
    follow(model, optimizer)

    def evaluate():
        optimizer.zero_grad()
        loss = model(INPUTS).cos().mean()
        loss.backward()
        return loss

    for _ in range(STEPS):
        assert optimizer.step(evaluate) is not None
    return model


def sparse(follow):
    model = nn.Embedding(1000, 4, sparse=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    follow(model, optimizer)
    return train(model, optimizer, lambda: model(torch.tensor([1, 2, 2])).sum())


def odd_tensors(follow):
    tensors = [torch.randn(40, 30).t(), torch.randn(9).bfloat16()[::2], torch.randn(1, 2).half()[:, 0]]
    tensors += [
        torch.randn(3, dtype=torch.complex64),
        torch.randn(()),
        torch.zeros(0),
        torch.randn(2).double(),
    ]
    model = nn.ParameterList(tensors)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    follow(model, optimizer)
    return train(model, optimizer, lambda: sum(weight.abs().sum() for weight in model))


def lazy(follow):
    model = nn.LazyLinear(2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    follow(model, optimizer)
    return train(model, optimizer)


def growing(follow):
    model, scale = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2)), nn.Parameter(torch.ones(1))
    optimizer = torch.optim.SGD(model[1].parameters(), lr=0.1, momentum=0.9)
    follow(model, optimizer)
    later = [[*model[0].parameters()], [scale]]

    def grow():
        model[1].requires_grad_(False)
        if later:
            optimizer.add_param_group({"params": later.pop(0)})

    return train(model, optimizer, lambda: (model(INPUTS) * scale).square().mean(), grow)


def copied_and_saved(follow):
    model, optimizer = linear(follow)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)

    def save():
        scheduler.step()
        torch.save((model, optimizer, copy.deepcopy((model, optimizer))), io.BytesIO())
        optimizer.load_state_dict(optimizer.state_dict())

    return train(model, optimizer, after_step=save)


def recorded_twice(follow):
    model, optimizer = linear(follow)
    follow(model, optimizer)
    return train(model, optimizer)


def gradient_penalty(follow):
    model, optimizer = linear(follow)

    def loss():
        gradients = torch.autograd.grad(model(INPUTS).square().mean(), model.parameters(), create_graph=True)
        return sum(gradient.square().sum() for gradient in gradients)

    return train(model, optimizer, loss)


def weights_of(job, folder=None):
    torch.manual_seed(0)
    model = job(lambda model, optimizer: folder and record(model, optimizer, folder))
    return [*model.parameters()], torch.rand(1)


log = io.StringIO()
logging.basicConfig(stream=log)
torch.optim.SGD([torch.zeros(1)], lr=1)  # What it imports may warn.
warnings.simplefilter("error", UserWarning)
warnings.filterwarnings("ignore", "Lazy modules")
for job in (closure, sparse, odd_tensors, lazy, growing, copied_and_saved, recorded_twice, gradient_penalty):
    folder = Path("jobs", job.__name__)
    torch.testing.assert_close(weights_of(job, folder), weights_of(job), rtol=0, atol=0)
    lines = [json.loads(line) for line in (folder / "history-g0-r0.jsonl").read_text().splitlines()]
    assert [line["updates"] for line in lines if line["kind"] == "commit"] == [1, 2, 3, 4, 5], job
    assert not log.getvalue(), log.getvalue()

torch.testing.assert_close(weights_of(lazy, "/dev/null/job"), weights_of(lazy), rtol=0, atol=0)
assert "recording stops here" in log.getvalue()
assert "matplotlib" not in sys.modules
