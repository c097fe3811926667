"""Jobs across hosts that share a network and no disk. Each host is a network namespace."""

import shlex
import signal

import pytest
from test_growing import GrowingJob


def launch(network, lockstep, command, *arguments, hosts=None, env=None, **settings):
    """From node1. Each host's spool and the results folder are on its own disk."""
    flags = ("--hosts", hosts or ",".join(network.hosts), "--launcher", network.launcher)
    env = {"TMPDIR": str(network.private), **(env or {})}
    return network.on("node1", lockstep, command, *flags, *arguments, env=env, **settings)


def results(network):
    return network.disk("node1") / "out"


def test_four_hosts_of_two_ranks_pass_conformance(network, lockstep):
    network.add_hosts(4)
    flags = ("--method", "shm:hierarchical,tcp", "--dtype", "float32")
    launch(
        network,
        lockstep,
        "check",
        *flags,
        "--budget",
        0.3,
        "--out",
        network.private / "out",
        hosts="node[1-4]:2",
    )
    checks = lockstep.records(results(network), "check")
    assert {(check["method"], check["ranks"], check["status"]) for check in checks} == {
        ("shm:hierarchical", 8, "pass"),
        ("tcp", 8, "pass"),
    }


def test_a_findings_command_repeats_it_on_the_same_hosts(network, lockstep):
    network.add_hosts(3)
    env = lockstep.bad_host("node2 flip")
    case = "all_reduce,dtype=int32,op=sum,ranks=2,count=1000000"
    flags = ("--method", "tcp", "--interface", "eth0", "--case", case, "--out", network.private / "out")
    launch(network, lockstep, "check", *flags, env=env, status=1)
    repeat = lockstep.records(results(network), "finding")[0]["repeat"]
    assert "--hosts node1:1,node2:1 " in repeat and "--interface eth0" in repeat
    settings, _, flags = repeat.partition("lockstep check")
    assert "LD_PRELOAD=" in settings
    assert "FAIL" in network.on("node1", lockstep, "check", *shlex.split(flags), env=env, status=1).stdout
    network.on("node1", lockstep, "check", *shlex.split(flags))


@pytest.mark.parametrize(
    ("ipv4", "flags", "addresses"),
    [
        (False, [], ["fd77::1", "fd77::2"]),
        (True, [], ["10.77.0.1", "10.77.0.2"]),
        (True, ["--interface", "fd77::/64"], ["fd77::1", "fd77::2"]),
        (True, ["--interface", "10.77.0.1"], ["10.77.0.1", "10.77.0.2"]),
    ],
)
def test_ranks_meet_on_the_chosen_network(network, lockstep, ipv4, flags, addresses):
    network.add_hosts(2, ipv4=ipv4, ipv6=True)
    fit = lockstep.build / "tests" / "commands" / "elastic_fit"
    done = launch(network, lockstep, "run", *flags, "--", "sh", "-c", 'echo "$LOCKSTEP_ADDRESS"; "$0" 5', fit)
    lines = sorted(done.stdout.splitlines())
    assert [line.split()[1] for line in lines if "steps" not in line] == addresses
    assert "training on 2 ranks" in done.stderr


def test_a_host_that_cannot_reach_the_launcher_says_what_it_tried(network, lockstep):
    network.add_hosts(2)
    network.drop("node1", "node2")
    said = launch(network, lockstep, "run", "--timeout", 1, "--", "true", status=1).stderr
    assert "host node2 never started" in said
    assert "cannot reach the launcher at 10.77.0.1:" in said


def test_qualify_drills_on_a_host_that_it_kept(network, lockstep, training_data):
    network.add_hosts(3)
    # A drill over TCP could not pass on node1.
    flags = (
        "--method",
        "tcp",
        "--stage",
        "links,drill",
        "--data",
        training_data,
        "--out",
        network.private / "out",
    )
    said = launch(network, lockstep, "qualify", *flags, env=lockstep.bad_host("node1 flip"), status=1).stdout
    assert "node1 corrupts data" in said and "\nFAIL: links on tcp\n" in said
    assert "on node2, 2 rounds passed" in said
    assert [drill["status"] for drill in lockstep.records(results(network), "drill")] == ["pass"] * 2
    assert list((results(network) / "histories" / "drill" / "undisturbed").iterdir())


def test_another_host_joins_a_job_that_listens_for_it(network, lockstep):
    network.add_hosts(2)
    flags = ("--ranks", 1, "--min-ranks", 1, "--job-file", "job", "--interface", "eth0")
    job = GrowingJob(lockstep, *flags, start=lambda *words: network.on("node1", lockstep, *words, start=True))
    job.await_ranks(1)
    joiner = network.on("node2", lockstep, "join", "job", "--ranks", 2, start=True)
    job.await_ranks(3)
    joiner.send_signal(signal.SIGTERM)
    job.await_ranks(1)
    assert joiner.wait(60) == 0
    job.stop()
