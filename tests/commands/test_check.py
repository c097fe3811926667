"""lockstep check, as a user runs it."""

import shutil
import signal

import pytest

NARROW = ["--collective", "all_reduce", "--dtype", "float32", "--op", "sum"]
SMALL = ["--method", "shm", "--ranks", 2, "--budget", 0.1]


def test_each_combination_gets_a_record(lockstep):
    result = lockstep(
        "check",
        "--method",
        "shm,tcp",
        "--ranks",
        "1,3",
        "--budget",
        0.1,
        "--collective",
        "reduce",
        "--dtype",
        "int,half",
        "--out",
        "out",
    )
    assert "left out: other rank counts" in result.stdout
    checks = lockstep.records("out", "check")
    assert {check["status"] for check in checks} == {"pass"}
    tried = {(c["method"], c["dtype"], c["op"]) for c in checks if c["ranks"] == 3}
    assert len(tried) == 2 * (8 + 5)
    assert lockstep.records("out")[-1]["status"] == "pass"


def test_the_sample_depends_on_the_seed_alone(lockstep):
    for out, seed in [("a", 5), ("b", 5), ("c", 6)]:
        lockstep("check", *SMALL, "--collective", "all_reduce", "--budget", 0.5, "--seed", seed, "--out", out)
    assert lockstep.records("a", "check") == lockstep.records("b", "check") != lockstep.records("c", "check")


def test_narrowing_spends_the_budget_on_what_remains(lockstep):
    lockstep("check", *SMALL, *NARROW, "--count", 7, "--budget", 0.5, "--out", "out")
    (check,) = lockstep.records("out", "check")
    assert check["calls"] > 2000


def test_full_goes_beyond_the_budget(lockstep):
    flags = [*SMALL, "--budget", 0.001, "--collective", "reduce", "--dtype", "float64", "--op", "min"]
    lockstep("check", *flags, "--full", "--out", "out")
    assert sum(check["calls"] for check in lockstep.records("out", "check")) > 250


def test_a_soak_takes_new_seeds_until_it_is_interrupted(lockstep):
    process = lockstep.start("check", *SMALL, *NARROW, "--soak", "1h", "--out", "out")
    assert any("seed 3," in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=100)
    assert (process.returncode, lockstep.records("out")[-1]["status"]) == (1, "interrupted")


def test_a_soak_ends_by_itself(lockstep):
    lockstep("check", *SMALL, *NARROW, "--soak", "1s")


def test_an_unavailable_method_is_77_or_fails_if_required(lockstep):
    # Away from its build folder, the program finds no plug-ins.
    alone = {"program": shutil.copy(lockstep.path, lockstep.folder)}
    assert "unavailable" in lockstep("check", "--method", "mpi", status=77, **alone).stdout
    assert "required" in lockstep("check", *SMALL, *NARROW, "--require", "mpi", status=1, **alone).stdout


def test_a_run_that_checked_nothing_fails(lockstep):
    result = lockstep("check", "--method", "shm", "--case", "gather,name=MPI_BYTE,ranks=2,count=1", status=1)
    assert "nothing was checked" in result.stdout
    result = lockstep("check", *SMALL, *NARROW, "--count", "1000G", status=1)
    assert "free memory" in result.stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dtype", "float33"], "float32"),
        (["--collective", "allsum"], "all_reduce"),
        (["--op", "mean"], "average"),
        (["--method", "udp"], "tcp"),
        (["--require", "udp"], "tcp"),
        (["--ranks", "0"], "from 1"),
        (["--count", "-1"], "--count"),
        (["--soak", "soon"], "5m"),
        (["--dtype", "float32", "--op", "xor"], "integers only"),
        (["--case", "all_reduce,colour=red"], "count="),
        (["--case", "reduce,ranks=2,root=2"], "below"),
        (["--case", "barrier", "--ranks", "2"], "drop --ranks"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(lockstep, flags, words):
    assert words in lockstep("check", *flags, "--out", "out", status=2).stderr
    assert not (lockstep.folder / "out").exists()
