"""Usage: run_jobs.py ddp|horovod FOLDER [reference]

Runs every shape in these processes, since starting PyTorch takes longer than all of them together. A death is
an exception on all ranks: under DDP the job is then built anew from its checkpoint, and under Horovod its
elastic state is restored. A reference, for one process, runs the same shapes without faults and deaths.
"""

import contextlib
import copy
import dataclasses
import sys
import warnings
from pathlib import Path

import shapes
import torch
import torch.distributed as dist
from job import DEVICE, Job, make_model


class Death(Exception):
    """Stands for the loss of a worker."""


class Framework:
    """What a job leaves to DDP or Horovod."""

    def __init__(self, shape, rank, ranks):
        self.shape, self.fault, self.rank, self.ranks = shape, shape.fault, rank, ranks
        self.deaths = set()

    def die_once(self, step, job=None):
        if step not in self.deaths:
            self.deaths.add(step)
            if job:
                self.finish_reducing(job.optimizer)
            raise self.death

    def accumulating(self, model, more_to_come):
        return contextlib.nullcontext()

    def reduced(self, optimizer):
        return contextlib.nullcontext()

    def finish_reducing(self, optimizer):
        pass

    def clear_within_window(self, job):
        job.clear()


def summing_hook(_, bucket):
    return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])


class Ddp(Framework):
    death = Death

    def __init__(self, shape):
        super().__init__(shape, dist.get_rank(), dist.get_world_size())
        self.saved = None

    def wrap(self, module, optimizer):
        if self.fault == "never-wrapped":
            for weight in module.parameters():
                dist.broadcast(weight.data, 0)
            return module, optimizer
        model = torch.nn.parallel.DistributedDataParallel(module, init_sync=self.fault != "never-broadcast")
        if self.fault == "summed-over-ranks":
            model.register_comm_hook(None, summing_hook)
        return model, optimizer

    def accumulating(self, model, more_to_come):
        return model.no_sync() if more_to_come else contextlib.nullcontext()

    def reduce_without_a_batch(self, job):
        (job.model(torch.zeros(1, 8, device=DEVICE)).sum() * 0).backward()

    def save(self, job):
        self.saved = copy.deepcopy((job.module.state_dict(), job.optimizer.state_dict(), job.progress()))

    def run(self, folder):
        while True:
            job = Job(self.shape, self, folder)
            if self.saved:
                weights, moments, progress = copy.deepcopy(self.saved)
                if self.fault != "weights-dropped":
                    job.module.load_state_dict(weights)
                if self.fault != "optimizer-dropped":
                    job.optimizer.load_state_dict(moments)
                job.resume(progress)
            with contextlib.suppress(Death):
                return job.train()


class Horovod(Framework):
    def __init__(self, shape):
        super().__init__(shape, hvd.rank(), hvd.size())
        self.death = HorovodInternalError
        self.wrapped = self.fault != "never-wrapped"

    def wrap(self, module, optimizer):
        if not self.wrapped:
            return module, optimizer
        op = hvd.Sum if self.fault == "summed-over-ranks" else hvd.Average
        return module, hvd.DistributedOptimizer(
            optimizer, module.named_parameters(), backward_passes_per_step=self.shape.passes, op=op
        )

    def reduced(self, optimizer):
        optimizer.synchronize()
        return optimizer.skip_synchronize()

    def finish_reducing(self, optimizer):
        optimizer.synchronize()

    def clear_within_window(self, job):
        job.module.zero_grad()

    def reduce_without_a_batch(self, job):
        job.optimizer.synchronize()

    def save(self, job):
        self.state.progress = copy.deepcopy(job.progress())
        self.state.commit()

    def run(self, folder):
        job = Job(self.shape, self, folder)
        if self.fault == "never-broadcast":
            self.save = lambda job: None
            return job.train()
        hvd.broadcast_parameters(job.module.state_dict(), root_rank=0)
        hvd.broadcast_optimizer_state(job.optimizer, root_rank=0)
        self.state = hvd.elastic.TorchState(job.module, job.optimizer, progress=copy.deepcopy(job.progress()))

        def train(state):
            if self.deaths:
                job.resume(copy.deepcopy(state.progress))
                if self.fault == "optimizer-dropped":
                    job.optimizer.state.clear()
                if self.fault == "weights-dropped":
                    torch.manual_seed(0)
                    job.module.load_state_dict(make_model(self.shape.model).state_dict())
            job.train()

        # Horovod's own elastic loop, less the step that starts its library again: MPI cannot be.
        return run_fn(train, reset=lambda: None)(self.state)


name, folder, *reference = sys.argv[1:]
torch.set_num_threads(1)
warnings.simplefilter("ignore", UserWarning)
if name == "ddp":
    dist.init_process_group("gloo")
else:
    import horovod.torch as hvd
    from horovod.common.elastic import run_fn
    from horovod.common.exceptions import HorovodInternalError

    hvd.init()

faulty = {fault: dataclasses.replace(shape, fault=fault) for fault, (shape, _) in shapes.faults(name).items()}
for label, shape in {**shapes.correct(name), **faulty}.items():
    if reference:
        shape = dataclasses.replace(shape, fault="", dies_in=(), dies_after=())
    (Ddp if name == "ddp" else Horovod)(shape).run(Path(folder) / label)
if name == "ddp":
    dist.destroy_process_group()
