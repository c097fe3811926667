"""The communicator over which this process trains."""

import contextlib
from collections.abc import Iterator

import torch.distributed as dist

import lockstep
from lockstep.torch.backend.rendezvous import connect

# None until it is first needed, and in an elastic job between generations.
current: lockstep.Communicator | None = None
is_elastic = False
# What DistributedOptimizer.backward() was told of the pass that is running.
pass_samples: int | None = None


def communicator() -> lockstep.Communicator:
    """Of this generation in an elastic job. In any other the first call, which every rank makes, joins the
    ranks of torch.distributed if that is initialized, and otherwise those of the launcher."""
    global current
    if current is None and is_elastic:
        raise lockstep.InvalidArgumentError(
            "an elastic job has ranks only inside ElasticState.run(); after it, ask the state if it is_keeper"
        )
    if current is None and dist.is_initialized():
        store = dist.PrefixStore("lockstep.torch", dist.group.WORLD.get_group_store())
        current = connect(
            store, dist.get_rank(), dist.get_world_size(), dist.default_pg_timeout.total_seconds()
        )
    elif current is None:
        current = lockstep.Communicator.from_environment()
    return current


def rank() -> int:
    return communicator().rank


def size() -> int:
    return communicator().size


def become_elastic() -> None:
    global is_elastic
    if is_elastic:
        raise lockstep.InvalidArgumentError("a process can run only one elastic job")
    if current is not None:
        raise lockstep.InvalidArgumentError(
            "ranks were used before ElasticState.run(), which a worker that joins later could not do; move "
            "rank(), size() and all communication into the function that it runs"
        )
    is_elastic = True


@contextlib.contextmanager
def generation(comm: lockstep.Communicator) -> Iterator[None]:
    global current
    current = comm
    try:
        yield
    finally:
        current = None
