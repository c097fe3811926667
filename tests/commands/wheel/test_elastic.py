"""elastic_job.py under real signals. Each run must end with an undisturbed one's bits, and pass the audit."""

import contextlib
import itertools
import json
import os
import random
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import Lockstep
from ranks import FORK, fork, on_process_group

import lockstep as ls
import lockstep.torch as lt

JOB = Path(__file__).with_name("elastic_job.py")


def command(ranks, *flags, **settings):
    return "run", "--ranks", ranks, *flags, "--", "python", JOB, json.dumps(settings)


def results_of(program):
    return [json.loads(path.read_text()) for path in sorted(program.folder.glob("worker*.json"))]


def outcome(result):
    return result["state"], result["steps"], result["epochs_ended"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with contextlib.closing(Lockstep(tmp_path_factory.mktemp("alone"))) as program:
        program(JOB, "{}", program="python")
        (result,) = results_of(program)
    assert outcome(result)[1:] == (15, [0, 1, 2])
    return outcome(result)


@pytest.fixture
def check(lockstep, undisturbed):
    """Gives the sizes of the generations that the longest-lived finisher saw."""

    def sizes():
        finished = [result for result in results_of(lockstep) if result["ending"] == "finished"]
        assert [outcome(result) for result in finished] == [undisturbed] * len(finished)
        assert sum(result["is_keeper"] for result in finished) == 1
        assert lockstep("audit", "histories").stdout.startswith("histories: pass")
        return max((result["sizes"] for result in finished), key=len)

    return sizes


def test_torchft_309_a_death_at_each_moment_of_a_step_with_loaders_alive(lockstep, check):
    faults = [["kill", 0, 2, "pass"], ["kill", 3, 4, "reduced"], ["kill", 1, 7, "updated"]]
    faults.append(["kill", 2, 12, "committed"])
    lockstep(*command(5, "--min-ranks", 1, faults=faults, loader_workers=1))
    assert check() == [5, 4, 3, 2, 1]


def test_horovod_2289_3399_3014_resets_at_an_epochs_end_a_leaver_and_a_death_in_a_reset(lockstep, check):
    faults = [["kill", 1, 5, "committed"], ["kill", 0, None, "reset"], ["term", 2, 7, "pass"]]
    faults.append(["kill", 4, 15, "updated"])
    lockstep(*command(5, "--min-ranks", 1, "--method", "tcp", faults=faults))
    assert check()[-1] == 1
    assert [result["ending"] for result in results_of(lockstep)] == ["left", "finished"]


def join_once_marked(lockstep, job, mark):
    deadline = time.monotonic() + 100
    while not (lockstep.folder / mark).exists():
        assert job.poll() is None and time.monotonic() < deadline, job.communicate(timeout=10)
        time.sleep(0.02)
    lockstep("join", "job.json", "--ranks", 1)
    stderr = job.communicate(timeout=100)[1]
    assert job.returncode == 0, stderr


def test_horovod_2652_2285_and_torchtitan_4598_a_joiner_gets_momentum_and_rate(lockstep, check):
    settings = {"faults": [["idle", 0, 6, "committed"]], "commit_every": 3}
    job = lockstep.start(*command(1, "--min-ranks", 1, "--job-file", "job.json", **settings))
    join_once_marked(lockstep, job, "fault0")
    assert check() == [1, 2] and len(results_of(lockstep)) == 2


def test_horovod_3494_and_pytorch_135712_it_waits_below_its_minimum_for_fresh_workers(lockstep, check):
    settings = {"faults": [["kill", 0, 5, "updated"], ["kill", 1, 11, "pass"]], "commit_every": 3}
    lockstep(*command(2, "--min-ranks", 2, "--replace", **settings))
    assert check() == [2, 2]  # No first worker is left.


def test_a_frozen_worker_is_dropped(lockstep, check):
    lockstep(*command(2, "--min-ranks", 1, "--timeout", 15, faults=[["stop", 0, 3, "pass"]], timeout=5))
    assert check() == [2, 1]


def test_open_mpi_6322_a_job_that_gives_up_keeps_its_last_commit_and_leaves_nothing(lockstep):
    before = set(os.listdir("/dev/shm"))
    settings = {"faults": [["kill", 0, 5, "updated"]], "commit_every": 3}
    lockstep(*command(2, "--min-ranks", 1, "--max-resets", 0, **settings), status=1)
    (result,) = results_of(lockstep)
    assert (result["ending"], result["is_keeper"], result["steps"]) == ("gave_up", True, 3)
    assert not [name for name in set(os.listdir("/dev/shm")) - before if "lockstep" in name]


def test_a_sigterm_that_also_ends_the_loaders_workers_loses_nothing(lockstep):
    faults = [["preempt", 1, 2, "pass"], ["preempt", 0, 7, "pass"]]
    lockstep(*command(2, "--min-ranks", 1, faults=faults, loader_workers=1), status=1)
    endings = [(it["ending"], it["is_keeper"], it["steps"]) for it in results_of(lockstep)]
    assert endings == [("gave_up", True, 6), ("left", False, 1)]


def test_the_drill_passes_it(lockstep):
    job = (lockstep.path, *command(3, "--min-ranks", 1, slow=True))
    assert "PASS" in lockstep("drill", "--fault", "kill:0@4,kill:1@8", "--", *job).stdout


@pytest.mark.parametrize(
    ("forgets", "finding"),
    [("sampler", "samples"), ("optimizer", "replicas|resets"), ("advance", "schedule")],
)
def test_the_audit_fails_a_state_that_lacks_a_part(lockstep, forgets, finding):
    settings = {"faults": [["kill", 0, 3, "updated"]], "forgets": forgets}
    lockstep(*command(2, "--min-ranks", 1, **settings))
    failed = [
        line.split()[0]
        for line in lockstep("audit", "histories", status=1).stdout.splitlines()
        if " fail " in line.lower()
    ]
    assert set(failed) & set(finding.split("|")), failed


def test_the_sampler_gives_each_sample_once_an_epoch_however_the_ranks_change(monkeypatch):
    choose = random.Random(1)
    for _ in range(200):
        samples, batch = choose.randint(1, 60), choose.randint(1, 20)
        settings = (range(samples), batch, choose.choice([None, 1, 3, 25]), choose.getrandbits(64))
        saved, steps = lt.ElasticSampler(*settings).state_dict(), []
        for _ in range(2 * len(lt.ElasticSampler(*settings))):
            size, taken = choose.randint(1, 6), []
            for rank in range(size):
                monkeypatch.setattr(
                    "lockstep.torch.job.current", type("Group", (), {"rank": rank, "size": size})
                )
                sampler = lt.ElasticSampler(*settings)
                sampler.load_state_dict(saved)
                if (share := next(iter(sampler), None)) is None:  # The epoch had ended.
                    share = next(iter(sampler))
                assert len(share) <= sampler.passes
                taken += [index for indices in share for index in indices]
            saved = sampler.state_dict()
            steps.append(taken)
        for epoch in (steps[: len(sampler)], steps[len(sampler) :]):
            assert sorted(index for step in epoch for index in step) == list(range(samples))
            assert all(len(step) == batch for step in epoch[:-1])


def test_a_loop_that_stops_at_the_last_step_has_ended_its_epoch():
    def body(_):
        sampler = lt.ElasticSampler(torch.arange(6), 2)
        return [len(list(itertools.islice(sampler.batches(), 3))) for _ in range(3)], sampler.steps

    assert fork(1, body) == [([3, 3, 3], 9)]


def test_synchronized_batch_norm_gets_a_pass_on_every_rank_of_a_short_step():
    def body(rank):
        torch.manual_seed(0)
        data, alone = torch.randn(14, 3), torch.nn.BatchNorm1d(3)
        model = lt.SyncBatchNorm.convert(torch.nn.BatchNorm1d(3))
        for batches in lt.ElasticSampler(data, 12, shuffle=False, equal_passes=True).batches():
            (batch,) = batches
            model(batch)
        alone(data[:12]), alone(data[12:])
        torch.testing.assert_close(model.state_dict(), alone.state_dict())
        return len(batch)

    assert sorted(on_process_group(3, body)) == [0, 0, 2]

    def chooses_it(_):
        state = fresh_state(norm=lt.SyncBatchNorm(3))
        state.run(print)
        return state.sampler.equal_passes

    assert fork(1, chooses_it) == [True]


def test_a_scripts_own_names_for_the_values_stay_good():
    def body(_):
        values = {"tensor": torch.zeros(2), "array": np.zeros(2), "table": {}, "meter": SimpleNamespace(n=0)}
        state = fresh_state(**values)
        state.load_state_dict(
            {**state.state_dict(), "tensor": torch.ones(2), "array": np.ones(2)}
            | {"table": {1: 1}, "meter": SimpleNamespace(n=1)}
        )
        state.run(print)
        assert all(getattr(state, name) is value for name, value in values.items())
        assert (values["tensor"][1], values["array"][1], values["table"][1], values["meter"].n) == (1,) * 4

    fork(1, body)


def test_sigterm_still_ends_a_child_that_was_forked_in_the_job():
    def train():
        child = FORK.Process(target=lambda: (os.kill(os.getpid(), signal.SIGTERM), os._exit(0)))
        child.start()
        child.join(60)
        assert child.exitcode == -signal.SIGTERM

    fork(1, lambda _: fresh_state().run(train))


def fresh_state(**values):
    model = torch.nn.Linear(1, 1)
    optimizer = lt.DistributedOptimizer(torch.optim.SGD(model.parameters()))
    return lt.ElasticState(model, optimizer, sampler=lt.ElasticSampler(range(4), 2), **values)


def commit_after_a_pass(state):
    state.model.weight.sum().backward()
    state.commit()


def step_after_the_commit(state, change):
    state.scheduler, state.seen = torch.optim.lr_scheduler.ExponentialLR(state.optimizer, 0.5), 0

    def train():
        for _ in state.sampler:
            state.optimizer.step()
            state.commit()
            change()

    state.run(train)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda state: state.commit(), "belongs in the function that run"),
        (lambda state: state.run(lambda: commit_after_a_pass(state)), "before optimizer.step"),
        (
            lambda state: state.run(lambda: (next(iter(state.sampler)), state.commit())),
            "before optimizer.step",
        ),
        (lambda it: step_after_the_commit(it, lambda: it.scheduler.step()), "scheduler changed after"),
        (lambda it: step_after_the_commit(it, lambda: setattr(it, "seen", 1)), "seen changed after"),
        (lambda state: (lt.rank(), state.run(print)), "used before ElasticState.run"),
        (lambda state: (state.run(print), lt.rank()), "only inside ElasticState.run"),
        (lambda state: state.load_state_dict({}), "has no"),
        (
            lambda state: state.sampler.load_state_dict(lt.ElasticSampler(range(5), 2).state_dict()),
            "samples=4",
        ),
    ],
)
def test_what_a_reset_would_get_wrong_is_refused(misuse, message):
    def body(_):
        with pytest.raises(ls.InvalidArgumentError, match=message):
            misuse(fresh_state())

    fork(1, body)


def test_the_scripts_own_error_comes_through_and_a_state_can_be_saved_and_loaded(tmp_path):
    def body(_):
        state = fresh_state(best=[1])
        torch.save(state.state_dict(), tmp_path / "state.pt")
        other = fresh_state(best=[])
        other.load_state_dict(torch.load(tmp_path / "state.pt"))
        assert other.best == [1] and other.model.weight == state.model.weight
        with pytest.raises(ZeroDivisionError):
            state.run(lambda: 1 / 0)

    fork(1, body)
