"""DistributedOptimizer and SyncBatchNorm. A test that is named for a report has that report's scenario."""

import copy
import math

import pytest
import torch
from ranks import on_process_group
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lockstep as ls
import lockstep.torch as lt

torch.optim.SGD([nn.Parameter()])  # Here once, and not in each fork, PyTorch imports what it needs.


class Scalar:
    """One weight from 0, at a rate of 1, so that it moves by minus the gradient."""

    def __init__(self, k, fused=None, **options):
        self.weight = nn.Parameter(torch.zeros(()))
        inner = torch.optim.SGD([self.weight], lr=1, fused=fused)
        self.optimizer = lt.DistributedOptimizer(inner, backward_passes_per_step=k, **options)

    def passes(self, *gradients):
        for gradient in gradients:
            self.optimizer.backward(self.weight * gradient, samples=1)

    def step(self, *gradients):
        """Returns the gradient that was applied, or None."""
        self.passes(*gradients)
        before = self.weight.item()
        was_applied = self.optimizer.step()
        assert was_applied or self.weight == before
        return before - self.weight.item() if was_applied else None


def test_horovod_3496_nothing_moves_before_the_last_pass():
    def body(rank):
        model = Scalar(2)
        model.passes(1)
        assert model.weight == 0
        return model.step(3)

    assert on_process_group(2, body) == [2, 2]


def test_horovod_3504_and_2647_one_ranks_infinity_skips_one_step_on_all():
    def body(rank):
        model = Scalar(2)
        return model.step(1, math.inf if rank else 1), model.step(1, 3)

    assert on_process_group(2, body) == [(None, 2)] * 2


def test_horovod_3783_two_optimizers_each_keep_their_own_window():
    def body(rank):
        one, other = Scalar(2), Scalar(2)
        one.passes(1)
        other.passes(10)
        first = one.step(3), other.step(30)
        for _ in range(2 - rank):  # One loss reaches both, and only one rank fills its windows.
            (one.weight * 4 + other.weight * 7).backward()
        return first, (one.step(), other.step())

    assert on_process_group(2, body) == [((2, 20), (6, 10.5))] * 2


@pytest.mark.parametrize("overlap", [True, False])
def test_plain_passes_add_up_and_the_ranks_that_made_some_are_averaged(overlap):
    """As under Horovod and DDP, whose scripts divide the loss themselves."""

    def body(rank):
        weights = [nn.Parameter(torch.zeros(())) for _ in range(3)]
        inner = torch.optim.SGD(weights, lr=1)
        optimizer = lt.DistributedOptimizer(inner, backward_passes_per_step=3, overlap=overlap)
        for _ in range(2):
            for number in range([3, 2, 0][rank]):
                (weights[0] * (1 + number) + weights[1 + (number > 0)] * 4).backward()
            optimizer.step()
        return [weight.item() for weight in weights]

    assert on_process_group(3, body) == [[-9, -8, -12]] * 3


def test_autograd_grad_leaves_the_gradients_alone():
    def body(rank):
        model = Scalar(1)
        model.passes(3)
        torch.autograd.grad(model.weight * 5, model.weight)
        model.optimizer.synchronize()
        torch.autograd.grad(model.weight * 5, model.weight)
        return model.step(), model.step(2)

    assert on_process_group(2, body) == [(3, 2)] * 2


def test_a_checkpoint_that_one_rank_has_read_must_be_broadcast():
    def body(rank):
        model = nn.Linear(3, 3)
        adam = torch.optim.Adam(model.parameters(), lr=1 + rank)
        if rank == 0:
            model.weight.sum().backward()
            adam.step()
            adam.zero_grad()
        optimizer = lt.DistributedOptimizer(adam)
        lt.broadcast_parameters(model.named_parameters())
        with pytest.raises(TypeError, match="use broadcast_optimizer_state"):
            lt.broadcast_parameters(optimizer.state_dict())
        with pytest.raises(ls.MismatchError, match="different optimizer states"):
            optimizer.step()
        lt.broadcast_optimizer_state(optimizer)
        model.weight.square().sum().backward()
        optimizer.step()
        return model.weight.tolist()

    first, second = on_process_group(2, body)
    assert first == second


def test_transformers_34191_passes_count_by_their_samples():
    def body(rank):
        model = Scalar(2)
        model.optimizer.backward(model.weight * 4, samples=1)
        model.optimizer.backward(model.weight * 0, samples=torch.tensor(3))
        return model.step()

    assert on_process_group(2, body) == [1, 1]


def test_transformers_39659_and_22098_a_short_window_is_a_whole_mean_and_none_is_long():
    def body(rank):
        model = Scalar(2)
        assert [model.step(1, 1), model.step(1, 1), model.step(1), model.step(5, 5)] == [1, 1, 1, 5]
        with pytest.raises(ValueError, match="pass 3 since the optimizer's last step"):
            model.passes(1, 1, 1)

    on_process_group(2, body)


def test_accelerate_641_the_sum_is_clipped_and_not_its_terms():
    def body(rank):
        model = Scalar(2, average=False, clip_norm=1)
        by_option = model.step(10, -9) if rank else model.step()
        model = Scalar(2, average=False)
        model.passes(10, -9)
        model.optimizer.synchronize()
        nn.utils.clip_grad_norm_([model.weight], 1)
        return by_option, model.step(), model.optimizer.gradient_norm

    assert on_process_group(2, body) == [pytest.approx((1, 1, 2), abs=1e-5)] * 2


def test_accelerate_963_the_schedule_advances_once_a_window():
    def body(rank):
        model = Scalar(4)
        scheduler = torch.optim.lr_scheduler.StepLR(model.optimizer, 1, 0.5)
        moves = []
        for _ in range(2):
            moves.append(model.step(1, 1, 1, 1))
            scheduler.step()
        return moves, scheduler.last_epoch

    assert on_process_group(2, body) == [([1, 0.5], 2)] * 2


def test_deepspeed_7985_and_1800_the_last_pass_counts_and_sums_stay_wide():
    def body(rank):
        narrow = Scalar(512, average=False, compression="bfloat16")
        return Scalar(2).step(1, 1 + 4 * rank), narrow.step(*[1.0] * 512 * rank)

    assert on_process_group(2, body) == [(2, 512)] * 2


@pytest.mark.parametrize("k", [1, 2])
def test_pytorch_38174_and_44425_ranks_with_different_numbers_of_batches_end_alike(k):
    def body(rank):
        model = Scalar(k)
        scheduler = torch.optim.lr_scheduler.StepLR(model.optimizer, 1, 0.5)
        for _ in range(2):
            batches = [1] * (5 + rank * (3 if k == 2 else 1))
            while batches:
                model.step(*batches[:k])
                scheduler.step()
                del batches[:k]
            model.optimizer.join(scheduler)
        return model.weight.item(), scheduler.last_epoch

    steps = 8 if k == 2 else 12
    assert on_process_group(2, body) == [(-2 + 2 * 0.5**steps, steps)] * 2


def test_neoml_1110_a_rank_without_a_batch_steps_with_the_rest():
    def body(rank):
        model = Scalar(1)
        with torch.no_grad():
            model.weight * 5
        first = model.step(*[3] * rank)
        model.optimizer.backward(model.weight * (7 if rank else math.nan), samples=rank)
        return first, model.step(), model.step()

    assert on_process_group(2, body) == [(3, 7, None)] * 2


def test_analytics_zoo_3187_ranks_that_start_apart_are_refused():
    def body(rank):
        model = nn.Linear(3, 3)
        model.weight.data += rank
        with pytest.raises(ls.MismatchError, match="ranks 0 and 1 start from different weights"):
            lt.DistributedOptimizer(torch.optim.SGD(model.parameters())).step()
        lt.broadcast_parameters(model.state_dict(), root_rank=1)
        lt.DistributedOptimizer(torch.optim.SGD(model.parameters())).step()

    on_process_group(2, body)


@pytest.mark.parametrize("first", [2, 0])
def test_pytorch_22192_and_74944_batch_norm_sees_the_joined_batch(first):
    def body(rank):
        torch.manual_seed(0)
        alone = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3), nn.Tanh(), nn.Conv2d(3, 1, 1))
        model = lt.SyncBatchNorm.convert(copy.deepcopy(alone))
        batch = torch.randn(8, 2, 2, 2) + 3
        own = batch[first:] if rank else batch[:first]
        plain = torch.optim.SGD(alone.parameters(), lr=1)
        alone(batch).square().mean().backward()
        plain.step()
        optimizer = lt.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=1))
        optimizer.backward(model(own).square().mean(), len(own))
        optimizer.step()
        assert_close(model.state_dict(), alone.state_dict())
        assert_close(model.eval()(batch), alone.eval()(batch))

    on_process_group(2, body)


class Branching(nn.Module):
    """A convolution in channels-last, a sparse table, a layer that few samples reach, and an idle one."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolution = nn.Conv2d(2, 4, 2).to(memory_format=torch.channels_last)
        self.table = nn.Embedding(5, 4, sparse=True)
        self.late, self.rare, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.late.requires_grad_(False)

    def forward(self, sample):
        image = torch.randn(1, 2, 2, 2, generator=torch.Generator().manual_seed(sample))
        hidden = self.late(self.convolution(image).flatten(1) + self.table(torch.tensor([sample % 5])))
        return (self.rare(hidden) if sample % 7 == 0 else hidden).square().mean()


@pytest.mark.parametrize("options", [{}, {"overlap": False}, {"exact": True}])
def test_it_trains_as_one_process_with_all_samples_does(options):
    def adam(model):
        return torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.5, eps=1e-3, fused=True)

    def body(rank):
        alone, model = Branching(), Branching()
        plain, optimizer = (
            adam(alone),
            lt.DistributedOptimizer(adam(model), backward_passes_per_step=3, **options),
        )
        for step in range(6):
            for each in (alone, model):
                each.late.requires_grad_(step in (2, 3, 5))
            samples = range(5 * step, 5 * step + 5)
            plain.zero_grad()
            torch.stack([alone(sample) for sample in samples]).mean().backward()
            alone.table.weight.grad = alone.table.weight.grad.to_dense()
            plain.step()
            for part in [[samples[:1], samples[1:4]], [samples[4:]], []][(rank + step) % 3]:
                optimizer.backward(torch.stack([model(sample) for sample in part]).mean(), len(part))
            optimizer.step()
        assert_close(model.state_dict(), alone.state_dict())
        assert_close(optimizer.state_dict()["state"], plain.state_dict()["state"])

    on_process_group(3, body)


def test_a_weight_that_is_thawed_counts_from_the_next_step_on_and_not_within_one():
    def body(rank):
        first, last = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()), requires_grad=False)
        optimizer = lt.DistributedOptimizer(torch.optim.SGD([first, last], lr=1), backward_passes_per_step=2)
        optimizer.step()
        last.requires_grad_()
        (first.clone() + last * (1 + 2 * rank)).backward()  # It reaches the thawed weight first.
        optimizer.step()
        assert (first, last) == (0, -1)
        (first * last.requires_grad_(False)).backward()
        with pytest.raises(ValueError, match="began to be trained between two passes"):
            (first * last.requires_grad_()).backward()

    on_process_group(2, body)


def test_narrow_weights_and_a_gradient_scaler():
    def body(rank):
        weight = nn.Parameter(torch.zeros(2, dtype=torch.bfloat16))
        optimizer = lt.DistributedOptimizer(torch.optim.SGD([weight], lr=1), backward_passes_per_step=300)
        for _ in range(300):
            optimizer.backward(weight.sum(), 1)
        assert optimizer.step() and weight.tolist() == [-1, -1]

        model, scaler = Scalar(1, fused=True), torch.amp.GradScaler("cpu", init_scale=4)
        for gradient in (math.inf if rank else 1, 3):
            model.optimizer.zero_grad()
            scaler.scale(model.weight * gradient).backward()
            model.optimizer.synchronize()
            scaler.step(model.optimizer)
            scaler.update()
        assert (scaler.get_scale(), model.weight) == (2, -3)

    on_process_group(2, body)


def test_a_weight_under_two_reentrant_checkpoints_is_right_or_refused():
    def body(rank):
        def run(model):
            value = torch.ones((), requires_grad=True)
            parts = [
                checkpoint(lambda x, n=n: n * model.weight * x, value, use_reentrant=True) for n in (1, 2)
            ]
            model.optimizer.backward(sum(parts), 1)
            return model.step()

        assert run(Scalar(1, overlap=False)) == 3
        with pytest.raises(ValueError, match="second gradient in one pass"):
            run(Scalar(1))

    on_process_group(1, body)


def step_under_a_scaler(model):
    scaler = torch.amp.GradScaler("cpu")
    model.optimizer.backward(scaler.scale(model.weight * 1), 1)
    scaler.step(model.optimizer)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: nn.utils.clip_grad_norm_([model.weight], 1), r"call optimizer.synchronize\(\)"),
        (lambda model: setattr(model.weight, "grad", None), "changed before it was reduced"),
        (lambda model: model.optimizer.zero_grad(), "between a backward pass and step"),
        (lambda model: model.weight.grad.data.clamp_(max=1), "changed before it was reduced"),
        (step_under_a_scaler, "before a GradScaler's step"),
        (lambda model: (model.optimizer.synchronize(), model.passes(1)), "between synchronize"),
        (lambda model: (model.weight * 1).backward(), "all of a step's passes"),
        (lambda model: model.optimizer.backward(model.weight * 1, 0.5), "whole number"),
        (lambda model: model.optimizer.step(lambda: 0), "no closure"),
        (
            lambda model: lt.DistributedOptimizer(
                torch.optim.SGD(nn.Linear(1, 1).double().parameters())
            ).step(),
            "float64",
        ),
    ],
)
def test_what_would_be_lost_without_a_word_is_refused(misuse, message):
    def body(rank):
        model = Scalar(2)
        model.passes(5)
        with pytest.raises(ValueError, match=message):
            misuse(model)
            model.step()

    on_process_group(1, body)
