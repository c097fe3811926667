"""`lockstep bench reset` and `lockstep bench goodput`."""

import json
import shlex

import pytest
from built import need_method, need_models

KILLED = {"killed": 1_000_000}
BACK = {"ranks": 2, "noticed": 3_000_000, "formed": 7_000_000, "synced": 15_000_000, "resumed": 16_000_000}


def with_peer(lockstep, *entries, status):
    """Beside shm, a peer that only writes these lines to the log."""
    lines = shlex.join(map(json.dumps, entries))
    peer = f'made-up=[ $LOCKSTEP_RESET_RANKS = 3 ] && printf "%s\\n" {lines} >>"$LOCKSTEP_RESET_LOG"'
    done = lockstep("bench", "reset", "--ranks", 3, "-N", 1, "--peer", peer, "--out", "out", status=status)
    return done.stdout + done.stderr


def test_each_kill_is_split_into_its_parts_and_repeats_at_most_one_step(lockstep):
    assert (
        "How many times as fast shm is"
        in lockstep("bench", "reset", "--method", "shm,tcp", "-N", 4, "--out", "out").stdout
    )
    resets = lockstep.records("out", "reset")
    assert sorted(reset["method"] for reset in resets) == ["shm"] * 4 + ["tcp"] * 4
    for reset in resets:
        assert (reset["ranks_before"], reset["ranks_after"]) == (4, 3)
        assert 0 < reset["detect_ms"] + reset["reform_ms"] + reset["transfer_ms"] <= reset["recovery_ms"]
        assert reset["repeated_steps"] <= 1
    lockstep("report", "out")
    assert "Recovery from a kill" in (lockstep.folder / "out" / "report.html").read_text()


def test_a_survivor_that_lags_gets_the_state(lockstep):
    lockstep("bench", "reset", "--state", "3M", "-N", 2, "--out", "out")
    assert [reset["state_bytes"] for reset in lockstep.records("out", "reset")] == [3 << 20] * 2


def test_each_number_of_ranks_meets_each_size_of_state(lockstep):
    lockstep("bench", "reset", "--ranks", "3,5", "--state", "0,64K", "-N", 1, "--out", "out")
    found = [(reset["ranks_before"], reset["state_bytes"]) for reset in lockstep.records("out", "reset")]
    assert found == [(3, 0), (3, 65536), (5, 0), (5, 65536)]


def test_a_method_that_cannot_reform_is_timed_through_a_restart(lockstep):
    need_method("mpich")
    flags = ("--method", "shm,mpich", "--ranks", 3, "--state", "1M", "-N", 1)
    shown = lockstep("bench", "reset", *flags, "--out", "out").stdout
    assert [line.split()[0] for line in shown.splitlines() if "from a checkpoint" in line] == ["mpich"]
    resets = lockstep.records("out", "reset")
    assert {(each["method"], each["recovery"], each["verified"]) for each in resets} == {
        ("shm", "in_place", True),
        ("mpich", "restart", True),
    }


def test_goodput_counts_real_kills_against_an_undisturbed_job(lockstep):
    need_models()
    flags = ("--kill-rate", 600, "--time", 1, "-N", 1, "--model", "lenet", "--micro-batch", 4)
    assert "goodput" in lockstep("bench", "goodput", *flags, "--out", "out").stdout
    (found,) = lockstep.records("out", "goodput")
    assert (found["method"], found["recovery"], found["kills_per_minute"]) == ("shm", "in_place", 600)
    assert 0 < found["kills"] <= 10 * found["seconds"] + 1
    assert found["share"] == pytest.approx(
        found["samples_per_second"] / found["undisturbed_samples_per_second"]
    )
    lockstep("report", "out")
    assert "Goodput" in (lockstep.folder / "out/report.html").read_text()


def test_kills_that_outrun_the_checkpoints_are_a_figure_and_no_failure(lockstep):
    need_models()
    need_method("mpich")
    flags = ("--method", "mpich", "--ranks", 2, "--kill-rate", 6000, "--time", 0.3, "-N", 1, "--timeout", 10)
    lockstep("bench", "goodput", *flags, "--out", "out")
    assert [each["recovery"] for each in lockstep.records("out", "goodput")] == ["restart"]


def test_goodput_refuses_a_time_in_which_nobody_would_be_killed(lockstep):
    need_models()
    assert "at least 180 s" in lockstep("bench", "goodput", "--kill-rate", 1, status=2).stderr
    assert not list(lockstep.folder.iterdir())


def test_a_peers_parts_last_until_its_slowest_rank_has_ended_them(lockstep):
    with_peer(lockstep, KILLED, BACK, {**BACK, "noticed": 2_000_000, "resumed": 17_000_000}, status=0)
    (reset,) = (reset for reset in lockstep.records("out", "reset") if reset["method"] == "made-up")
    assert [reset[f"{part}_ms"] for part in ("detect", "reform", "transfer", "recovery")] == [2, 4, 8, 16]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ((BACK, BACK), "0 ranks were killed"),
        ((KILLED, BACK), "only 1 of 2 survivors"),
        ((KILLED, BACK, {**BACK, "ranks": 1}), "an allreduce counted 1"),
        (({"killed": 10**9}, BACK, BACK), "run backwards"),
    ],
)
def test_a_peer_that_did_not_recover_has_no_figure(lockstep, entries, cause):
    assert cause in with_peer(lockstep, *entries, status=1)
    assert [reset["method"] for reset in lockstep.records("out", "reset")] == ["shm"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--ranks", 1), "raise --ranks"),
        (("--ranks", 2, "--state", "1M"), "two survivors"),
        (("--peer", "true"), "NAME=COMMAND"),
        (("--peer", "shm=true"), "named twice"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(lockstep, flags, cause):
    assert cause in lockstep("bench", "reset", *flags, "--out", "out", status=2).stderr
    assert not (lockstep.folder / "out").exists()
