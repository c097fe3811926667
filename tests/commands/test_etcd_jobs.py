"""`--store etcd://...`: jobs that outlive etcd's troubles, and their launcher."""

import contextlib
import os
import signal
import time

import pytest
import training_runs
from etcd_servers import Etcd, until
from launchers import free_port
from test_elastic import Job, program


@pytest.fixture
def start_etcd(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(Etcd(tmp_path, **settings)))


@pytest.fixture
def hold_agent():
    """Gives a process descriptor for a launcher's agent, which would outlive a test that fails."""
    handles = []

    def hold(launcher):
        handles.append(os.pidfd_open(next(training_runs.descendants(launcher.pid))))
        return handles[-1]

    yield hold
    for handle in handles:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)


@pytest.mark.usefixtures("training_data")
def test_training_goes_on_through_a_new_leader_and_a_restart(lockstep, start_etcd, hold_agent):
    etcd = start_etcd(members=3)
    flags = ("--ranks", 3, "--min-ranks", 1, "--timeout", 5, "--store", f"{etcd.url}?ttl=3600")
    run = training_runs.Run(lockstep, *training_runs.QUICK, *training_runs.ENDLESS, *flags)
    generation = run.await_training(3)
    hold_agent(run.launcher)
    etcd.kill(etcd.leader())
    run.send_signal(2)
    generation = run.await_training(2, after=generation)

    # For longer than the agent would wait for a launcher that waited for etcd.
    etcd.close()
    time.sleep(6)
    step = run.until(lambda: run.latest()[1].get("step"))
    run.until(lambda: run.latest()[1].get("step", 0) > step + 1)
    run.send_signal(0)
    for member in range(3):
        etcd.start(member)
    run.await_training(1, after=generation)
    assert "was lost" not in run.interrupt()
    assert etcd.contents() == {}
    training_runs.assert_ends_undisturbed(lockstep, "out")


def test_the_agent_outlives_its_launcher_and_cleans_up_for_it(lockstep, start_etcd, hold_agent, monkeypatch):
    etcd = start_etcd()
    monkeypatch.setenv("TMPDIR", str(lockstep.folder))
    # With this timeout, only the agent's word of a death brings a reset in time.
    job = Job(lockstep, 3, "--min-ranks", 1, "--timeout", 3600, "--store", f"{etcd.url}?ttl=3600")
    agent = hold_agent(job.launcher)
    (output,) = lockstep.folder.glob("lockstep-spool-*/output.txt")
    job.launcher.kill()
    until(lambda: "lost the launcher" in output.read_text(), "the agent to notice")
    os.kill(job.pids[0], signal.SIGKILL)
    until(lambda: "training on 2 ranks" in output.read_text(), "a reset")
    signal.pidfd_send_signal(agent, signal.SIGTERM)
    until(lambda: not etcd.contents(), "the keys to go")
    (result,) = [
        line.split("] ")[1] for line in output.read_text().splitlines(keepends=True) if "steps" in line
    ]
    assert result == lockstep(result.split()[1], program=program(lockstep)).stdout


def test_a_job_leaves_no_keys_however_its_ranks_end(lockstep, start_etcd):
    etcd = start_etcd()
    store = ("--store", f"{etcd.url}?ttl=3600")
    assert "after 20 steps" in lockstep("run", *store, "--min-ranks", 1, "--", program(lockstep), 20).stdout
    assert etcd.contents() == {}

    rank = lockstep.build / "test-bin" / "foreign_rank"
    launcher = lockstep.start("run", *store, "--", rank, 1, "hold")
    assert "sum 2" in launcher.stdout.readline()
    assert etcd.contents()
    launcher.terminate()
    assert launcher.wait(60) == 1
    assert etcd.contents() == {}


def test_a_store_that_is_wrong_or_down_is_named(lockstep):
    for url, cause in [
        ("node1:2379", "such as etcd://"),
        ("etcd://a:0", "not an endpoint"),
        ("etcd://a?x", "'x'"),
    ]:
        assert cause in lockstep("run", "--store", url, "--", "true", status=2).stderr
    down = f"127.0.0.1:{free_port()}"
    said = lockstep(
        "run", "--store", f"etcd://{down}", "--timeout", 0.3, "--", "touch", "ran", status=1
    ).stderr
    assert f"etcd did not answer within 0.3 s ({down}" in said
    assert not (lockstep.folder / "ran").exists()


def test_a_large_group_outlives_the_root_of_its_tree_and_a_parent(lockstep, start_etcd, hold_agent):
    etcd = start_etcd()
    job = Job(lockstep, 20, "--min-ranks", 1, "--timeout", 3600, "--store", f"{etcd.url}?ttl=3600")
    hold_agent(job.launcher)
    for left in (19, 18):
        os.kill(job.pids.pop(0), signal.SIGKILL)
        job.await_line(f"training on {left} ranks")
    job.stop()
    assert etcd.contents() == {}
