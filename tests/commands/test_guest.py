"""Programs that fork or have closed streams, and terminals that obey escapes."""

import os

import pytest
from built import need_method

ALL = ["shm", "tcp", "gloo", "mpi", "mpich"]
ESCAPE = "\x1b]0;title\x07\u009b2J"


def run_guest(lockstep, method, *task, flags=()):
    need_method(method)
    program = lockstep.build / "test-bin" / "guest_rank"
    return lockstep("run", "--method", method, *flags, "--", program, *task)


@pytest.mark.parametrize("method", ALL)
def test_nothing_of_the_librarys_takes_the_number_of_a_closed_stream(lockstep, method):
    assert run_guest(lockstep, method, "closed").stderr.count("done") == 2


@pytest.mark.parametrize("closed", [(0,), (1,), (2,), (0, 1, 2)])
def test_a_command_with_closed_streams_writes_clean_results(lockstep, closed):
    words = ("bench", "all_reduce", "--method", "shm", "-b", 8, "-e", 8, "-N", 1, "--out", "out")
    lockstep(*words, preexec_fn=lambda: [os.close(fd) for fd in closed])
    assert lockstep.records("out")[-1]["kind"] == "end"


@pytest.mark.parametrize("method", ["shm", "tcp", "tcp:tree"])
def test_a_death_is_noticed_while_a_forked_child_lives(lockstep, method):
    assert run_guest(lockstep, method, "die", flags=("--timeout", 20)).stdout == "[0] lost rank 1\n"


@pytest.mark.parametrize("method", ["shm", "tcp", "mpi", "mpich"])
def test_a_forked_child_returns_from_main_and_disturbs_nobody(lockstep, method):
    assert run_guest(lockstep, method, "fork").stderr.count("done") == 3


@pytest.mark.parametrize("method", ["shm", "tcp", "gloo"])
def test_a_forked_childs_end_is_no_death_to_an_elastic_group(lockstep, method):
    done = run_guest(lockstep, method, "elastic", flags=("--min-ranks", 1))
    assert sorted(done.stderr.splitlines()) == ["[0] done", "[0] done", "[1] done"]


@pytest.mark.parametrize("method", ["shm", "tcp"])
def test_100000_messages_may_be_in_flight(lockstep, method):
    assert "100000 messages" in run_guest(lockstep, method, "flood", 100_000).stdout


@pytest.mark.parametrize(
    "words",
    [
        ("run", "--", "true"),
        ("run", "--hostfile", ESCAPE, "--", "true"),
        ("run", "--", ESCAPE),
        ("run", f"--{ESCAPE}"),
        ("bench", "all_reduce", "--method", "shm", "-b", 8, "-e", 8, "-N", 1, "--out", ESCAPE),
        (ESCAPE,),
    ],
)
def test_escapes_in_paths_and_tables_are_spelt_out(lockstep, words):
    (lockstep.folder / "table").write_text(f"lockstep-tuning 1\n{ESCAPE} 2 all_reduce 0 ring\n")
    done = lockstep(
        *words, status=None, env={"LOCKSTEP_TUNING": "table"} if words[1:] == ("--", "true") else {}
    )
    shown = done.stdout + done.stderr
    assert r"\x1b]0;title\x07\xc2\x9b2J" in shown
    assert not set(shown) & set("\x1b\x07\u009b")
