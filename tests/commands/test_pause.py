"""Ctrl-Z, and a scheduler's suspension, for longer than the timeout."""

import contextlib
import os
import random
import re
import select
import signal
import time
from pathlib import Path

import pytest
import training_runs
from built import has_method, need_method
from conftest import Lockstep
from etcd_servers import Etcd, until
from test_elastic import Job
from test_hosts import cluster  # noqa: F401

TIMEOUT = 3
# Agents and launchers wait at least 5 s for each other.
PAUSE = 6.5
HOSTS = ("--hosts", "a,b")


class Shell(Lockstep):
    """Starts a job as a shell does. In a session of its own it would ignore SIGTSTP."""

    def start(self, *arguments, **settings):
        return super().start(*arguments, **settings, start_new_session=False, preexec_fn=os.setpgrp)


@pytest.fixture
def lockstep(tmp_path):
    with contextlib.closing(Shell(tmp_path)) as program:
        yield program


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def signal_each(pids, number):
    for pid in pids:
        os.kill(pid, number)


@contextlib.contextmanager
def ctrl_z(launcher, ranks):
    os.killpg(launcher.pid, signal.SIGTSTP)
    until(lambda: all(map(is_stopped, [launcher.pid, *ranks])), "all to stop")
    yield
    os.killpg(launcher.pid, signal.SIGCONT)


@contextlib.contextmanager
def stopped(pids):
    signal_each(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_each(random.Random(1).sample(pids, len(pids)), signal.SIGCONT)


def suspension(launcher, _ranks):
    processes = [launcher.pid, *training_runs.descendants(launcher.pid)]
    return stopped([pid for pid in processes if not is_stopped(pid)])


def ranks_alone(_launcher, ranks):
    return stopped(ranks)


def start_sums(lockstep, start, *flags):
    """The launcher and its two ranks, once they are at work."""
    program = lockstep.build / "test-bin" / "guest_rank"
    launcher = start("run", "--timeout", TIMEOUT, *flags, "--", program, "sum")
    return launcher, [int(launcher.stdout.readline().split()[1]) for _ in range(2)]


@pytest.mark.parametrize("pause", [ctrl_z, suspension, ranks_alone])
def test_a_job_goes_on_after_a_pause(lockstep, cluster, pause):  # noqa: F811
    """All kinds of job share one pause, since that is what takes the time."""
    methods = ["shm", "tcp", "gloo", "gloo:ring", "mpi", "mpich"]
    kinds = [("--method", method) for method in methods] + [
        (*HOSTS, "--method", method) for method in ("tcp", "mpi")
    ]
    kinds = [kind for kind in kinds if has_method(kind[-1])]
    jobs = {}
    with contextlib.ExitStack() as pauses:
        for kind in kinds:
            launcher, ranks = start_sums(lockstep, lambda *words: cluster(*words, start=True), *kind)
            jobs[kind] = launcher
            pauses.enter_context(pause(launcher, ranks))
        time.sleep(PAUSE)
        (lockstep.folder / "stop").touch()
    endings = {kind: (job.communicate(timeout=100)[1], job.returncode) for kind, job in jobs.items()}
    failed = {
        kind: ending for kind, ending in endings.items() if (ending[0].count("done"), ending[1]) != (2, 0)
    }
    assert failed == {}


@pytest.mark.parametrize("pause", [ctrl_z, suspension, ranks_alone])
def test_an_elastic_job_loses_no_worker_to_a_pause(lockstep, pause):
    job = Job(lockstep, 3, "--min-ranks", 1, "--timeout", TIMEOUT)
    # One worker is the first to stop and the last to go on, so the others are caught waiting for it.
    with stopped(job.pids[:1]):
        time.sleep(0.2)
        with pause(job.launcher, job.pids[1:]):
            time.sleep(TIMEOUT + 1.5)
        time.sleep(0.2)
    assert_kept_its_workers(job)


def assert_kept_its_workers(job):
    os.kill(job.pids[2], signal.SIGKILL)
    lines = (line for line in job.launcher.stderr if "waiting up to" not in line)
    assert re.search("worker 2 .*was killed by SIGKILL", next(lines))
    assert "reset from 3 to 2 ranks" in next(line for line in lines if "reset" in line)
    job.stop()


def test_the_keys_in_etcd_outlast_ctrl_z(lockstep):
    with contextlib.closing(Etcd(lockstep.folder)) as etcd:
        job = Job(lockstep, 3, "--min-ranks", 1, "--timeout", TIMEOUT, "--store", f"{etcd.url}?ttl=4")
        with ctrl_z(job.launcher, job.pids):
            time.sleep(PAUSE)
        assert_kept_its_workers(job)


@pytest.mark.parametrize("method", ["tcp", "gloo", "gloo:ring"])
def test_a_rank_that_stays_frozen_after_a_pause_is_still_found(lockstep, method):
    need_method(method)
    launcher, ranks = start_sums(lockstep, lockstep.start, "--method", method)
    os.kill(ranks[0], signal.SIGSTOP)
    until(lambda: is_stopped(ranks[0]), "the stop")
    # The launcher is left stopped, so it is the peer that finds it.
    with stopped([launcher.pid]):
        with stopped([ranks[1]]):
            time.sleep(1)
        until(lambda: Path(f"/proc/{ranks[1]}/stat").read_text().split()[2] == "Z", "the peer to give up")
    errors = launcher.communicate(timeout=100)[1]
    assert launcher.returncode == 1
    assert "timed out" in errors.lower()


@pytest.mark.parametrize("flags", [("--method", "shm"), ("--method", "mpi"), ("--method", "mpich"), HOSTS])
def test_nothing_outlives_a_launcher_that_is_killed_in_a_pause(lockstep, cluster, flags):  # noqa: F811
    if flags != HOSTS:
        need_method(flags[1])
    launcher, ranks = start_sums(lockstep, lambda *words: cluster(*words, start=True), *flags)
    processes = [os.pidfd_open(pid) for pid in training_runs.descendants(launcher.pid)]
    with ctrl_z(launcher, ranks):
        launcher.kill()
    for handle in processes:
        assert select.select([handle], [], [], 60)[0]
        os.close(handle)
