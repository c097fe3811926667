"""Ranks as forks of the test, so that PyTorch is imported only once."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from datetime import timedelta
from pathlib import Path

import lockstep

FORK = multiprocessing.get_context("fork")


def fork(size, body, killed=()):
    """Runs body(rank) in each, and returns their results. Only the `killed` ranks may end by a signal."""

    def run(rank, pipe):
        try:
            pipe.send((None, body(rank)))
        except BaseException:
            pipe.send((traceback.format_exc(), None))

    processes, pipes = [], []
    try:
        for rank in range(size):
            ours, theirs = FORK.Pipe(duplex=False)
            processes.append(FORK.Process(target=run, args=(rank, theirs)))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)
        deadline = time.monotonic() + 120
        for rank, process in enumerate(processes):
            while process.is_alive() and not pipes[rank].poll(0.02):
                assert time.monotonic() < deadline, f"rank {rank} did not finish"
        answers = [(None, None) if rank in killed else pipe.recv() for rank, pipe in enumerate(pipes)]
        failures = [f"rank {rank}: {failure}" for rank, (failure, _) in enumerate(answers) if failure]
        assert not failures, "\n".join(failures)
        for process in processes:
            process.join(60)
        assert [p.exitcode for p in processes] == [-9 if rank in killed else 0 for rank in range(size)]
        return [result for _, result in answers]
    finally:
        for process in processes:
            process.kill()
            process.join()


def die():
    sys.stdout.flush()
    os.kill(os.getpid(), signal.SIGKILL)


class FolderStore:
    """A store of the caller's own. No two ranks swap the same key in these tests."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, key, value):
        draft = self.folder / f"draft{os.getpid()}"
        draft.write_bytes(value)
        draft.replace(self.folder / key.encode().hex())

    def wait(self, key, timeout):
        deadline = time.monotonic() + timeout
        while not (path := self.folder / key.encode().hex()).exists():
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.001)
        return path.read_bytes()

    def compare_and_swap(self, key, expected, desired):
        if (self.wait(key, 0) or b"") == expected:
            self.set(key, desired)
        return self.wait(key, 0) or b""


def on_communicators(size, body, killed=(), **options):
    def run(rank):
        with lockstep.Communicator(rank, size, FolderStore(folder), **options) as comm:
            return body(comm)

    with tempfile.TemporaryDirectory() as folder:
        return fork(size, run, killed)


def on_process_group(size, body, killed=(), backend="lockstep", timeout=60, method=""):
    import torch.distributed as dist

    def run(rank):
        os.environ["LOCKSTEP_METHOD"] = method
        store = dist.FileStore(f"{folder}/store", -1)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
        dist.set_timeout(timedelta(seconds=timeout))
        result = body(rank)
        dist.destroy_process_group()
        return result

    with tempfile.TemporaryDirectory() as folder:
        return fork(size, run, killed)
