"""What PyTorch builds on a process group, each held to one process that has all the data."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from ranks import on_process_group
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(7, 12), nn.Tanh(), nn.Linear(12, 3))


def train(model, share=slice(None), make_optimizer=torch.optim.SGD):
    optimizer = make_optimizer(model.parameters(), lr=0.1, momentum=0.9)
    for step in range(4):
        batch = torch.randn(8, 7, generator=torch.Generator().manual_seed(step))
        optimizer.zero_grad()
        model(batch[share]).square().mean().backward()
        optimizer.step()
    return model


def assert_trained(model, **tolerances):
    weights = [it.full_tensor() if hasattr(it, "full_tensor") else it for it in model.parameters()]
    assert_close(weights, list(train(network()).parameters()), **tolerances)


train(network())  # Here once, and not in each fork, PyTorch imports what an optimizer needs.


@pytest.mark.parametrize("options", [{}, {"find_unused_parameters": True}, {"gradient_as_bucket_view": True}])
def test_ddp(options):
    def body(rank):
        model = network()
        model[0].weight.data += rank
        ddp = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.0001, **options)
        assert_trained(train(ddp, slice(rank, None, 2)))

    on_process_group(2, body)


def test_ddp_with_hooks_and_a_sharded_optimizer():
    def body(rank):
        ddp = nn.parallel.DistributedDataParallel(network())
        ddp.register_comm_hook(None, default_hooks.fp16_compress_hook)
        assert_trained(train(ddp, slice(rank, None, 2)), atol=1e-3, rtol=0)

        ddp = nn.parallel.DistributedDataParallel(network(), bucket_cap_mb=0.0001)
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
        ddp.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        weight = train(ddp, slice(rank, None, 2)).module[0].weight.detach()
        dist.broadcast(first := weight.clone(), 0)
        assert torch.equal(first, weight)

        def sharded(weights, **settings):
            return ZeroRedundancyOptimizer(weights, torch.optim.SGD, **settings)

        assert_trained(train(nn.parallel.DistributedDataParallel(network()), slice(rank, None, 2), sharded))

    on_process_group(2, body)


@pytest.mark.parametrize(("shape", "divide_by"), [((4,), None), ((2, 2), None), ((4,), 8)])
def test_fsdp2(shape, divide_by):
    def body(rank):
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
        model = network()
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh)
            if divide_by:  # It then asks for PREMUL_SUM.
                module.set_gradient_divide_factor(divide_by)

        def optimizer(weights, lr, momentum):
            return torch.optim.SGD(weights, lr=lr * (divide_by or 4) / 4, momentum=momentum)

        assert_trained(train(model, slice(rank, None, 4), optimizer))

    on_process_group(4, body)


def test_dtensor_and_tensor_parallelism():
    def body(rank):
        mesh = init_device_mesh("cpu", (2,))
        whole = torch.arange(35.0).reshape(5, 7)
        tensor = distribute_tensor(whole + rank, mesh, [Shard(0)])
        for placement in (Shard(1), Replicate(), Shard(0)):
            tensor = tensor.redistribute(mesh, [placement])
            assert torch.equal(tensor.full_tensor(), whole)
        partial = type(tensor).from_local(whole * (rank + 1), mesh, [Partial("avg")])
        assert torch.equal(partial.redistribute(mesh, [Shard(1)]).full_tensor(), 1.5 * whole)
        assert_trained(
            train(parallelize_module(network(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()}))
        )

    on_process_group(2, body)


def test_functional_collectives():
    def body(rank):
        group, own = dist.group.WORLD, torch.tensor([1.0, 2.0]) + 10 * rank
        assert functional.all_reduce(own, "avg", group).tolist() == [6, 7]
        assert functional.broadcast(own, 1, group).tolist() == [11, 12]
        assert functional.all_gather_single(own, 0, group).tolist() == [1, 2, 11, 12]
        assert functional.reduce_scatter_single(own, "sum", 0, group).tolist() == [12 + 2 * rank]
        assert functional.all_to_all_single(own, None, None, group).tolist() == [1 + rank, 11 + rank]
        assert functional.permute_tensor(own, [1, 0], group).tolist() == [11 - 10 * rank, 12 - 10 * rank]
        results = functional.all_reduce_coalesced([own, own[:1]], "max", group)
        assert [it.tolist() for it in results] == [[11, 12], [11]]

    on_process_group(2, body)


def test_a_distributed_checkpoint_loads_on_other_ranks(tmp_path):
    def save(rank):
        state = train(
            fully_shard(network(), mesh=init_device_mesh("cpu", (2,))), slice(rank, None, 2)
        ).state_dict()
        checkpoint.save(state, checkpoint_id=tmp_path / "blocking")
        checkpoint.async_save(copy.copy(state), checkpoint_id=tmp_path / "background").result()

    def load(rank):
        for name in ("blocking", "background"):
            model = fully_shard(network(), mesh=init_device_mesh("cpu", (3,)))
            checkpoint.load(model.state_dict(), checkpoint_id=tmp_path / name)
            assert_trained(model)

    on_process_group(2, save)
    on_process_group(3, load)
