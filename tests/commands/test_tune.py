"""`lockstep tune`, and the table that it writes."""

import pytest

BRIEF = ("-b", "64", "-e", "64K", "-f", "32", "-N", "1", "--time", "0")


def test_the_table_is_loaded_and_sums_stay_right(lockstep):
    printed = lockstep("tune", "--ranks", 3, "--collective", "all_reduce,gather", *BRIEF, "--out", "t").stdout
    table = lockstep.folder / "t" / "tuning.txt"
    assert f"LOCKSTEP_TUNING={table}" in printed
    rules = [line.split() for line in table.read_text().splitlines()[2:]]
    assert {tuple(rule[:3]) for rule in rules} == {
        (method, "3", collective) for method in ("shm", "tcp") for collective in ("all_reduce", "gather")
    }
    timed = {record["method"] for record in lockstep.records("t", "timing")}
    assert {f"{rule[0]}:{rule[4]}" for rule in rules} | {"shm:board_slices", "tcp:ring"} <= timed

    tuned = {"LOCKSTEP_TUNING": str(table)}
    lockstep("bench", "all_reduce", "--ranks", 3, "--method", "shm,tcp", *BRIEF, "--out", "b", env=tuned)
    assert str(table) in str(lockstep.records("b", "environment"))


def test_a_bad_table_is_refused_before_any_rank_starts(lockstep):
    (lockstep.folder / "table").write_text("lockstep-tuning 1\n\nshm 2 all_reduce 0 rnig\n")
    result = lockstep("run", "--", "touch", "started", env={"LOCKSTEP_TUNING": "table"}, status=2)
    assert "line 3" in result.stderr and "'rnig'" in result.stderr
    assert not (lockstep.folder / "started").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--method", "mpi"), "choose from shm, tcp"),
        (("--ranks", 1), "--ranks 2 or more"),
        (("--collective", "barrier"), "no switch points"),
        (("-b", "2M", "-e", "1M"), "above the last"),
        (("-e", "4000G"), "does not fit in memory"),
    ],
)
def test_bad_flags(lockstep, flags, cause):
    assert cause in lockstep("tune", *flags, "--out", "t", status=2).stderr
    assert not (lockstep.folder / "t").exists()
