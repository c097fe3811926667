"""How a job on the back end "lockstep" meets, fails and ends."""

import os
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import FORK, die, fork, on_process_group

import lockstep as ls


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("odd", [torch.ones(5), torch.ones(4, dtype=torch.int32)])
def test_a_mismatch_names_the_rank_in_the_job(odd, is_async):
    def body(rank):
        pair = dist.new_group([1, 2])
        if rank:
            with pytest.raises(ls.MismatchError, match=f"rank {3 - rank} of the job") as caught:
                dist.all_reduce(odd if rank == 2 else torch.ones(4), group=pair, async_op=is_async).wait()
            assert caught.value.peer == 3 - rank
        dist.barrier()

    on_process_group(3, body, timeout=1000)


@pytest.mark.parametrize("method", ["shm", "tcp"])
@pytest.mark.parametrize("call", ["all_reduce", "recv", "backward"])
def test_a_death_names_the_rank_though_its_forked_children_live(method, call):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        dist.send(torch.ones(1), 0) if rank else dist.recv(torch.ones(1), 1)
        if rank:
            if os.fork() == 0:
                has_noticed.wait(100)
                os._exit(0)
            die()
        with pytest.raises(RuntimeError, match="rank 1 .* has died"):
            if call == "backward":
                model(torch.ones(2)).sum().backward()
            else:
                dist.all_reduce(torch.ones(1)) if call == "all_reduce" else dist.recv(torch.ones(1), 1)
        has_noticed.set()

    has_noticed = FORK.Event()
    start = time.monotonic()
    on_process_group(2, body, killed=[1], timeout=1000, method=method)
    assert time.monotonic() - start < 100, "it was noticed only when the child ended"


def test_timeouts_name_the_absent_ranks():
    def body(rank):
        if rank in (1, 3):
            return has_failed.wait(60)
        with pytest.raises(TimeoutError, match="ranks 1, 3 did not reach the barrier within 2 s"):
            dist.monitored_barrier(timeout=timedelta(seconds=2))
        with pytest.raises(TimeoutError, match="rank [13] .* has not made the call"):
            dist.barrier(timeout=timedelta(seconds=0.1))
        return has_failed.wait(60)

    has_failed = FORK.Barrier(4)
    on_process_group(4, body, timeout=1000)


@pytest.mark.parametrize("is_async", [False, True])
def test_ctrl_c_ends_a_wait_and_the_group_can_then_be_destroyed(is_async):
    def body(rank):
        if rank:
            return was_interrupted.wait(100)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            dist.barrier(async_op=is_async).wait()
        return was_interrupted.set()

    was_interrupted = FORK.Event()
    assert on_process_group(2, body, timeout=1000)[1]


def test_a_bad_argument_is_refused_and_leaves_the_group_usable():
    def body(rank):
        x = torch.ones(4)
        for call, message in [
            (lambda: dist.all_gather_single(torch.ones(7), x), "needs 8"),
            (lambda: dist.all_gather([x], x), "1 tensors, but there are 2 ranks"),
            (lambda: dist.all_to_all_single(x, x, [1, 1], [2, 2]), r"cannot split 4 rows as \[1, 1\]"),
            (lambda: dist.isend(x, rank), "cannot exchange with rank"),
            (lambda: dist.isend(x, 1 - rank, tag=-1), "must not be negative"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        dist.all_reduce(x)
        assert x[0] == 2

    on_process_group(2, body)


def test_a_restarted_job_reads_no_key_of_the_last(tmp_path):
    def start(ranks, timeout):
        def body(rank):
            store = dist.FileStore(str(tmp_path / "store"), -1)
            try:
                dist.init_process_group("lockstep", store=store, rank=rank, world_size=3, timeout=timeout)
            except ls.TimeoutError as error:
                return error.peer
            dist.all_reduce(x := torch.ones(1))
            return x.item()

        return fork(ranks, body)

    assert start(3, timedelta(seconds=60)) == [3, 3, 3]
    assert start(1, timedelta(seconds=0.1)) == [1]
    assert start(3, timedelta(seconds=60)) == [3, 3, 3]


ON_HOSTS = """
import os, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("lockstep", os.environ["MEETING"], rank=rank, world_size=3)
dist.all_reduce(x := torch.arange(100_000.0))
dist.send(x, 0) if rank else [dist.recv(x) for _ in range(2)]
print(x[-1].item(), dist.get_backend_impl()._group.messages.method)
dist.barrier()
"""


@pytest.mark.parametrize("meeting", ["tcp", "file"])
def test_ranks_on_several_hosts_need_no_setting(lockstep, network, tmp_path, meeting):
    """The store's host reaches it over loopback, as where a host's own name is 127.0.1.1."""
    first, second = network.add_hosts(2)
    processes = []
    for rank, host in enumerate([first, first, second]):
        url = (
            f"tcp://{'localhost' if host == first else first}:29500"
            if meeting == "tcp"
            else f"file://{tmp_path}/f"
        )
        env = {"RANK": str(rank), "MEETING": url, "GLOO_SOCKET_IFNAME": ""}
        processes.append(lockstep.start(host, sys.executable, "-c", ON_HOSTS, program=network.enter, env=env))
    for process in processes:
        out, errors = process.communicate(timeout=200)
        assert (process.returncode, out) == (0, "299997.0 tcp:hierarchical\n"), errors


def test_a_script_that_raises_with_calls_in_flight_ends_at_once(lockstep, tmp_path):
    script = f"""
import os, time, torch, torch.distributed as dist
rank = int(os.fork() == 0)
dist.init_process_group("lockstep", "file://{tmp_path}/store", rank=rank, world_size=2)
if rank:
    while not os.path.exists("ended"):
        time.sleep(0.02)
    os._exit(0)
works = dist.barrier(async_op=True), dist.irecv(torch.ones(1))
raise KeyError
"""
    process = lockstep.start("-c", script, program=sys.executable)
    try:
        assert process.wait(100) == 1
    finally:
        (tmp_path / "ended").touch()
    assert process.communicate(timeout=60)[1].endswith("KeyError\n")
