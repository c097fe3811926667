"""`lockstep run`, with real processes and real signals."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from built import need_method

RANK = "${LOCKSTEP_RANK}${LOCKSTEP_PLUGIN_RANK}"
# Each rank has a child in its process group, and says when that is there.
WITH_CHILD = "sleep 1000 & echo $$; wait"


@pytest.fixture(params=["shm", "mpi", "mpich"])
def method(request):
    """One of ours, one under Open MPI's mpirun, and one under Hydra."""
    need_method(request.param)
    return request.param


def script(text, *flags):
    return ("run", *flags, "--", "sh", "-c", text)


def program(lockstep):
    return lockstep.build / "test-bin" / "launched_rank"


def environments(lockstep):
    """Of every live process that this test started, by id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cwd").readlink() == lockstep.folder.resolve():
                found[int(folder.name)] = (folder / "environ").read_bytes().split(b"\0")
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_ranks(lockstep, text, *flags):
    """The launcher, and the numbers that its two ranks print first."""
    launcher = lockstep.start(*script(text, *flags))
    lines = sorted(launcher.stdout.readline() for _ in range(2))
    return launcher, [int(line.split()[1]) for line in lines]


def cause(result):
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize("ranks", [1, 5])
def test_ranks_meet_and_their_output_is_labelled(lockstep, method, ranks):
    result = lockstep("run", "--ranks", ranks, "--method", method, "--", program(lockstep), "none")
    total = ranks * (ranks + 1) // 2
    assert sorted(result.stdout.splitlines()) == [f"[{r}] sum {total} on {method}" for r in range(ranks)]


def test_arguments_and_input_arrive_unchanged(lockstep, method):
    words = ["", ":", "-n", "a b", "'\"$x", "--ranks", "é"]
    (lockstep.folder / "input").write_text("for rank 0\n")
    with (lockstep.folder / "input").open() as source:
        result = lockstep(*script('printf "<%s>" "$@"; cat', "--method", method), "sh", *words, stdin=source)
    echoed = "".join(f"<{word}>" for word in words)
    assert sorted(result.stdout.splitlines()) == [f"[0] {echoed}for rank 0", f"[1] {echoed}"]


def test_only_workers_on_our_engines_have_a_rank_variable(lockstep, method):
    launcher, pids = start_ranks(lockstep, "echo $$; sleep 1000", "--method", method)
    name = b"LOCKSTEP_RANK" if method == "shm" else b"LOCKSTEP_PLUGIN_RANK"
    processes = environments(lockstep)
    assert {launcher.pid, *pids} <= processes.keys()
    for pid, entries in processes.items():
        found = [entry for entry in entries if entry.startswith((b"LOCKSTEP_RANK", b"LOCKSTEP_PLUGIN_RANK"))]
        with contextlib.suppress(ProcessLookupError):
            group = os.getpgid(pid)
            assert found == ([b"%s=%d" % (name, pids.index(group))] if group in pids else [])
    launcher.terminate()
    assert launcher.wait(60) == 1


def test_options_reach_the_ranks_and_an_outer_rank_does_not(lockstep):
    text = "echo $LOCKSTEP_METHOD $LOCKSTEP_TIMEOUT $LOCKSTEP_SIZE $LOCKSTEP_PLUGIN_RANK"
    outer = {"LOCKSTEP_METHOD": "tcp", "LOCKSTEP_TIMEOUT": "9", "LOCKSTEP_PLUGIN_RANK": "7"}
    assert lockstep(*script(text, "--ranks", 1, "--timeout", 2.5), env=outer).stdout == "[0] tcp 2.5 1\n"


def test_pinned_ranks_share_no_cpu(lockstep, method):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    for flags in (["--pin"], []):
        launcher, pids = start_ranks(lockstep, WITH_CHILD, "--method", method, *flags)
        first, second = map(os.sched_getaffinity, pids)
        assert first.isdisjoint(second) if flags else first == second == os.sched_getaffinity(0)
        launcher.terminate()
        launcher.wait(60)


def test_long_and_unfinished_lines_stay_whole(lockstep):
    text = f"head -c 3000000 /dev/zero | tr '\\0' {RANK}; echo; printf error >&2; echo; printf last"
    result = lockstep(*script(text))
    for rank in "01":
        lines = [line for line in result.stdout.split("\n") if line.startswith(f"[{rank}]")]
        assert lines == [f"[{rank}] " + rank * 3_000_000, f"[{rank}] ", f"[{rank}] last"]
    assert sorted(result.stderr.splitlines()) == ["[0] error", "[1] error"]


def test_on_a_terminal_ranks_see_a_terminal(lockstep, method):
    reader, writer = pty.openpty()
    lockstep(*script("test -t 1 && echo yes", "--ranks", 1, "--method", method), stdout=writer)
    os.close(writer)
    assert os.read(reader, 100).startswith(b"[0] yes")
    os.close(reader)


def test_closing_the_output_ends_the_job(lockstep):
    launcher = lockstep.start("run", "--", "yes")
    assert launcher.stdout.readline().endswith("] y\n")
    launcher.stdout.close()
    assert launcher.wait(60) == 1
    assert "cannot write the ranks' output" in launcher.stderr.read()
    assert not environments(lockstep)


def test_a_stalled_reader_does_not_keep_the_job_from_ending(lockstep):
    launcher = lockstep.start("run", "--time-limit", 0.5, "--", "yes")
    assert select.select([launcher.stdout], [], [], 60)[0]
    assert launcher.wait(60) == 1
    assert "time limit of 0.5 s" in launcher.stderr.read()


@pytest.mark.parametrize(
    ("fault", "told"),
    [("crash", "was killed by SIGSEGV"), ("exit", "exited with status 3"), ("quit", "exited")],
)
def test_the_rank_that_died_is_named_and_not_its_victims(lockstep, method, fault, told):
    result = lockstep("run", "--ranks", 3, "--method", method, "--", program(lockstep), fault, status=1)
    assert cause(result).startswith(f"lockstep: rank 1 {told}")
    assert not environments(lockstep)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("kill", "rank 1 was killed by SIGKILL"),
        ("hang", "rank 1 hung"),
        ("stop", "rank 1 is stopped"),
        ("mismatch", "(mismatch)"),
    ],
)
def test_blame_is_followed_to_the_first_cause(lockstep, fault, told):
    result = lockstep("run", "--method", "tcp", "--", program(lockstep), fault, status=1)
    assert told in cause(result)
    assert not environments(lockstep)


def test_a_rank_that_stays_stopped_times_out(lockstep, method):
    text = f"[ {RANK} = 1 ] && kill -STOP $$; sleep 1000"
    result = lockstep(*script(text, "--method", method, "--timeout", 0.2), status=1)
    assert cause(result).startswith("lockstep: rank 1 is stopped")
    assert not environments(lockstep)


def test_the_timeout_does_not_bound_the_run(lockstep):
    assert lockstep(*script("sleep 0.3; echo done", "--ranks", 1, "--timeout", 0.05)).stdout == "[0] done\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_ranks_their_children_and_stopped_ranks(lockstep, method, number):
    # Under nohup the tests would pass SIGHUP on as ignored.
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    launcher, pids = start_ranks(lockstep, "setsid sleep 1000 & " + WITH_CHILD, "--method", method)
    signal.signal(signal.SIGHUP, before)
    os.kill(pids[1], signal.SIGSTOP)
    launcher.send_signal(number)
    assert launcher.wait(60) == 1
    assert launcher.stderr.read() == f"lockstep: interrupted by {number.name}\n"
    assert not environments(lockstep)


def test_ranks_that_ignore_sigterm_are_killed(lockstep):
    launcher, _ = start_ranks(lockstep, "trap '' TERM; " + WITH_CHILD)
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait(60) == 1
    assert not environments(lockstep)


def test_nothing_outlives_a_killed_launcher(lockstep, method):
    launcher, pids = start_ranks(lockstep, "trap '' TERM HUP IO; " + WITH_CHILD, "--method", method)
    os.kill(pids[0], signal.SIGSTOP)
    assert len(environments(lockstep)) >= 5
    launcher.kill()
    wait_until(lambda: not environments(lockstep))


def test_what_a_finished_rank_left_running_is_ended(lockstep, method):
    lockstep(*script("sleep 1000 & setsid sleep 1000 &", "--method", method))
    assert not environments(lockstep)


def test_the_end_of_a_ranks_orphan_is_not_taken_for_the_ranks(lockstep, method):
    text = "(sh -c 'sleep 0.1; exit 3' & echo $! >orphan); while kill -0 $(cat orphan); do sleep 0.01; done"
    assert lockstep(*script(f"{text}; echo done", "--ranks", 1, "--method", method)).stdout == "[0] done\n"


def test_a_child_that_is_older_than_the_job_is_spared(lockstep):
    text = '{ sleep 1000 & echo $! >older; } >/dev/null 2>&1; exec "$0" run -- true'
    lockstep("-c", text, lockstep.path, program="sh")
    older = int((lockstep.folder / "older").read_text())
    assert list(environments(lockstep)) == [older]
    os.kill(older, signal.SIGKILL)


@pytest.mark.parametrize(
    ("fault", "told"),
    [("crash", "rank 1 was killed by SIGSEGV"), ("hang", "rank 1 timed out: stuck for 0.5 s at the fault")],
)
def test_records_and_positions_survive_a_worker(lockstep, method, fault, told):
    result = lockstep("job", method, fault, program=program(lockstep))
    *records, outcome = map(json.loads, result.stdout.splitlines())
    for rank in (0, 1):
        assert [record["index"] for record in records if record["rank"] == rank] == [0, 1, 2]
    assert (outcome["cause"], outcome["rank"], outcome["timed_out"]) == (told, 1, fault == "hang")
    assert outcome["positions"] == ["the barrier", "the fault"]


def test_a_program_that_cannot_start_is_refused(lockstep, method):
    (lockstep.folder / "script").write_text("#!/no/such/shell\n")
    (lockstep.folder / "script").chmod(0o755)
    assert "interpreter" in lockstep("run", "--method", method, "--", "./script", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("--ranks 0 -- true", "--ranks"),
        ("--ranks -1 -- true", "--ranks"),
        ("--time-limit 0 -- true", "above 0"),
        ("--timeout nan -- true", "above 0"),
        ("--method pigeon -- true", "tcp"),
        ("--rank 2 -- true", "--ranks"),
        ("--", "name a program"),
        ("-- no-such-program", "no such program on PATH"),
        ("-- ./missing", "no such file"),
        ("-- /", "not an executable file"),
    ],
)
def test_bad_usage_is_refused(lockstep, arguments, told):
    assert told in lockstep("run", *arguments.split(), status=2).stderr


@pytest.mark.parametrize(("worker", "task"), [("agent", "garbage"), ("survey", "{}"), ("survey", "AAAA")])
def test_a_worker_refuses_a_task_that_it_cannot_read(lockstep, worker, task):
    told = f"the task for the worker '{worker}' is not a message of this version of Lockstep: '{task}'"
    assert told in lockstep("worker", worker, task, status=2).stderr


def test_junk_in_place_of_a_reply_names_the_rank(lockstep):
    result = lockstep(*script('echo junk > "$LOCKSTEP_RECORDS"', "--ranks", 1), status=2)
    assert "what rank 0 wrote to LOCKSTEP_RECORDS is not a message" in result.stderr


@pytest.mark.parametrize("status", [2, 77])
def test_a_programs_own_status_is_a_failure(lockstep, status):
    result = lockstep(*script(f"exit {status}", "--ranks", 1), status=1, stdout=subprocess.DEVNULL)
    assert result.stderr == f"lockstep: rank 0 exited with status {status}\n"
