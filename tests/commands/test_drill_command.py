"""`lockstep drill -- COMMAND` on a job that is not ours."""

import sys
from pathlib import Path

import pytest

JOB = (sys.executable, "-B", Path(__file__).with_name("restarting_job.py"))


def drill(lockstep, script, fault, *flags, **settings):
    """It returns only when all who inherited the output have gone, the job's loaders included."""
    return lockstep(
        "drill", "--fault", script, *flags, "--out", "out", "--", *JOB, fault, timeout=100, **settings
    )


@pytest.mark.parametrize(("script", "statuses"), [("kill:1@3", "[None, -9]"), ("term:0@3", "[-15, None]")])
def test_the_named_worker_is_struck_and_the_recovery_measured(lockstep, script, statuses):
    assert f"statuses {statuses}" in drill(lockstep, script, "none").stdout
    (reset,) = lockstep.records("out", "reset")
    assert (reset["ranks_before"], reset["ranks_after"], reset["step"]) == (2, 2, 2)
    assert lockstep.records("out", "drill")[0]["status"] == "pass"


def test_a_restart_that_repeats_a_batch_is_caught(lockstep):
    assert "is used again in epoch 0" in drill(lockstep, "kill:1@3", "replays", status=1).stdout
    assert "lockstep drill --fault kill:1@3 " in lockstep.records("out", "drill")[0]["repeat"]


def test_a_job_that_does_not_recover_fails(lockstep):
    assert "did not recover after kill:0@3" in drill(lockstep, "kill:0@3", "gives_up", status=1).stdout


def test_a_silent_job_is_ended_at_the_timeout(lockstep):
    assert (
        "opened no history for 0.2 s"
        in lockstep("drill", "--timeout", 0.2, "--", "sleep", 200, status=1).stdout
    )


def test_a_job_that_is_not_the_commands_is_left_alone(lockstep):
    with open(lockstep.folder / "history-g0-r0.jsonl", "w", buffering=1) as history:
        history.write('{"kind":"history","version":1,"rank":0,"ranks":1}\n{"kind":"commit","step":1}\n')
        stranger = lockstep.start(200, program="sleep", stdout=history)
    assert "never struck" in lockstep("drill", "--fault", "kill:0@2", "--", "sleep", 0.3, status=1).stdout
    assert stranger.poll() is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--fault", "kill:1@5:update", "--", "true"), "shows only its steps"),
        (("--ranks", 3, "--", "true"), "is for Lockstep's own job"),
        (("--", "./no-such-launcher"), "no such file"),
        (("--reference", ".", "--", "true"), "holds no history"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(lockstep, words, cause):
    assert cause in lockstep("drill", "--out", "out", *words, status=2).stderr
    assert not (lockstep.folder / "out").exists()
