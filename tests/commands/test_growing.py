"""Elastic jobs that grow and shrink: joining, a maximum, and a discovery script. All on this host."""

import json
import os
import signal
import socket
import stat
from pathlib import Path

import pytest
from test_elastic import program

FOR_EVER = 10**15


class GrowingJob:
    """The elastic example, until it is asked to stop."""

    def __init__(self, lockstep, *flags, start=None):
        self.lockstep = lockstep
        self.said = ""
        self.launcher = (start or lockstep.start)("run", *flags, "--", program(lockstep), FOR_EVER)

    def await_line(self, text):
        for line in self.launcher.stderr:
            self.said += line
            if text in line:
                return line
        raise AssertionError(f"the job ended without saying {text!r}:\n{self.said}")

    def await_ranks(self, ranks):
        self.await_line(f"training on {ranks} ranks")

    def stop(self):
        """Asserts that it saves what an undisturbed run of as many steps does."""
        self.launcher.terminate()
        stdout = self.launcher.stdout.read()
        self.said += self.launcher.stderr.read()
        assert self.launcher.wait(60) == 1
        assert self.said.endswith("interrupted by SIGTERM\n"), self.said
        (result,) = [line.split("] ")[1] for line in stdout.splitlines(keepends=True)]
        assert result == self.lockstep(result.split()[1], program=program(self.lockstep)).stdout


def join(lockstep, *flags):
    return lockstep.start("join", "job", *flags, env={"TMPDIR": str(lockstep.folder)})


def next_pid(joiner):
    return next(int(line.split()[-1]) for line in joiner.stdout if "as process" in line)


def test_workers_join_and_leave_from_another_shell(lockstep):
    job = GrowingJob(lockstep, "--ranks", 1, "--min-ranks", 1, "--job-file", "job")
    job.await_ranks(1)
    assert stat.S_IMODE((lockstep.folder / "job").stat().st_mode) == 0o600
    token = json.loads((lockstep.folder / "job").read_text())["token"]
    first = join(lockstep, "--ranks", 2)
    job.await_ranks(3)
    second = join(lockstep)
    job.await_ranks(4)
    for pid in (job.launcher.pid, second.pid, next_pid(second)):
        assert token not in Path(f"/proc/{pid}/cmdline").read_text()

    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 0
    job.await_ranks(2)
    assert "killed" not in job.said
    second.kill()
    job.await_ranks(1)
    job.stop()
    assert "was lost: it closed the connection" in job.said
    assert token not in job.said
    assert not (lockstep.folder / "job").exists()


def test_a_joiner_rescues_a_job_below_its_minimum_and_ends_with_it(lockstep):
    flags = ("--ranks", 1, "--min-ranks", 2, "--job-file", "job")
    launcher = lockstep.start("run", *flags, "--", program(lockstep), 300)
    assert "below the minimum of 2" in launcher.stderr.readline()
    assert join(lockstep).wait(60) == 0
    assert launcher.wait(60) == 0
    assert launcher.stdout.read().split("] ")[1] == lockstep(300, program=program(lockstep)).stdout
    assert not list(lockstep.folder.iterdir())


def test_beyond_the_maximum_a_joiner_waits_for_a_place(lockstep):
    job = GrowingJob(lockstep, "--ranks", 1, "--min-ranks", 1, "--max-ranks", 2, "--job-file", "job")
    job.await_ranks(1)
    first = join(lockstep)
    job.await_ranks(2)
    spare = join(lockstep)
    assert "1 must wait, since the maximum is 2" in spare.stdout.readline()
    os.kill(next_pid(first), signal.SIGKILL)
    assert first.wait(60) == 1
    assert "was killed by SIGKILL" in first.stderr.read()
    job.await_ranks(2)
    job.stop()
    assert "training on 3" not in job.said
    assert spare.wait(60) == 1


def test_a_joiner_ends_its_workers_when_the_launcher_dies(lockstep):
    job = GrowingJob(lockstep, "--ranks", 1, "--min-ranks", 1, "--job-file", "job")
    job.await_ranks(1)
    joiner = join(lockstep)
    worker = next_pid(joiner)
    job.launcher.kill()
    assert joiner.wait(60) == 1
    assert "lost the launcher" in joiner.stderr.read()
    assert not Path(f"/proc/{worker}").exists()
    assert "cannot reach the launcher" in lockstep("join", "job", status=1).stderr


def test_only_a_good_job_file_admits(lockstep):
    job = GrowingJob(lockstep, "--ranks", 1, "--min-ranks", 1, "--job-file", "job")
    job.await_ranks(1)
    good = json.loads((lockstep.folder / "job").read_text())
    copy = lockstep.folder / "copy"
    for text, mode, status, cause in [
        (json.dumps({**good, "token": "another"}), 0o600, 1, "another token"),
        (json.dumps({**good, "version": 2}), 0o600, 2, "newer version"),
        (json.dumps(good), 0o644, 2, "mode 600"),
        (json.dumps(good)[:-30], 0o600, 2, "not what --job-file writes"),
    ]:
        copy.write_text(text)
        copy.chmod(mode)
        said = lockstep("join", copy, status=status).stderr
        assert cause in said
        assert good["token"] not in said
    assert "only while its job runs" in lockstep("join", "none", status=2).stderr
    job.stop()
    assert "joins" not in job.said


def test_an_agent_of_another_version_is_refused_by_name(lockstep):
    job = GrowingJob(lockstep, "--ranks", 1, "--min-ranks", 1, "--job-file", "job")
    job.await_ranks(1)
    (address,) = json.loads((lockstep.folder / "job").read_text())["addresses"]
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=60) as agent:
        # How the first release greets.
        agent.sendall(b"lkagent1" + b"0" * 32)
        ours = agent.makefile().readline().strip()
    assert f"it runs Lockstep 0.1.0 (protocol 1), and this is {ours};" in job.await_line("is refused")
    job.stop()


def test_a_job_file_overwrites_no_other_file(lockstep):
    (lockstep.folder / "notes").write_text("mine")
    assert (
        "no job file"
        in lockstep("run", "--min-ranks", 1, "--job-file", "notes", "--", "true", status=2).stderr
    )
    assert (lockstep.folder / "notes").read_text() == "mine"


def set_script(lockstep, body):
    draft = lockstep.folder / "draft"
    draft.write_text(f"#!/bin/sh\n{body}\n")
    draft.chmod(0o755)
    draft.rename(lockstep.folder / "discover.sh")


def test_the_job_follows_its_discovery_script_and_outlives_its_faults(lockstep):
    set_script(lockstep, "echo localhost:2")
    job = GrowingJob(
        lockstep, "--min-ranks", 1, "--max-ranks", 3, "--discover", "discover.sh", "--timeout", 5
    )
    job.await_ranks(2)
    for body, complaint in [
        ("echo localhost:1; echo no quota >&2; exit 3", "exited with status 3: no quota"),
        ("echo localhost:1; echo localhost:many", "line 2: 'many'"),
        ("true", "named no host"),
        ("yes localhost", "printed more than 1 MiB"),
        ("echo localhost:1; sleep 600", "did not end within 5 s"),
    ]:
        set_script(lockstep, body)
        job.await_line(complaint)
    assert "reset" not in job.said
    set_script(lockstep, "echo localhost:9")
    job.await_ranks(3)
    set_script(lockstep, "echo localhost:1")
    job.await_ranks(1)
    job.stop()
    assert "training on 4" not in job.said
    assert "killed" not in job.said


def test_the_state_survives_a_change_of_every_host(lockstep):
    set_script(lockstep, "echo old:2")
    anywhere = ("--launcher", "env ON={host}", "--interface", "127.0.0.1")
    # A worker that leaves gracefully is no failure, so it does not count as a reset.
    job = GrowingJob(lockstep, "--min-ranks", 1, "--max-resets", 0, "--discover", "./discover.sh", *anywhere)
    job.await_ranks(2)
    set_script(lockstep, "echo new:1")
    job.await_ranks(3)
    job.await_ranks(1)
    job.stop()


def test_too_few_discovered_slots_end_the_wait(lockstep):
    set_script(lockstep, "echo localhost:1")
    flags = ("--min-ranks", 2, "--discover", "discover.sh", "--wait-for-minimum", 0)
    assert "named 1 slots" in lockstep("run", *flags, "--", "true", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--min-ranks", 2, "--max-ranks", 1], "below the minimum"),
        (["--min-ranks", 1, "--max-ranks", 2, "--ranks", 3], "above the maximum"),
        (["--job-file", "job"], "--min-ranks"),
        (["--min-ranks", 1, "--discover", "./none"], "no such file"),
        (["--min-ranks", 1, "--discover", "true", "--ranks", 2], "--max-ranks"),
        (["--min-ranks", 1, "--discover", "true", "--hosts", "localhost"], "no others"),
    ],
)
def test_bad_flags_exit_2(lockstep, flags, cause):
    assert cause in lockstep("run", *flags, "--", "true", status=2).stderr
