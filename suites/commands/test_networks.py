"""Jobs across hosts that share a network and no disk. Each host is a network namespace."""

import signal
import time

import pytest
from test_growing import GrowingJob


def launch(network, lockstep, command, *arguments, hosts=None, **settings):
    """From node1. Each host's spool and the results folder are on its own disk."""
    flags = ("--hosts", hosts or ",".join(network.hosts), "--launcher", network.launcher)
    env = {"TMPDIR": str(network.private)}
    return network.on("node1", lockstep, command, *flags, *arguments, env=env, **settings)


def results(network):
    return network.disk("node1") / "out"


def test_four_hosts_of_two_ranks_pass_conformance(network, lockstep):
    network.add_hosts(4)
    flags = ("--method", "shm:hierarchical,tcp", "--collective", "all_reduce,all_to_all,broadcast", "--dtype", "float32,int8")
    launch(network, lockstep, "check", *flags, "--budget", 1, "--out", network.private / "out", hosts="node[1-4]:2")
    checks = lockstep.records(results(network), "check")
    assert {(check["method"], check["ranks"], check["status"]) for check in checks} == {
        ("shm:hierarchical", 8, "pass"),
        ("tcp", 8, "pass"),
    }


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
    fit = lockstep.build / "suites" / "commands" / "elastic_fit"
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


TRAINING = ("--model", "mlp", "--data", "synthetic", "--exact", "--batch", 24, "--micro-batch", 8, "--no-evaluate")
STEPS = 40


@pytest.fixture
def undisturbed(lockstep):
    if lockstep("train", *TRAINING, "--steps", STEPS, "--ranks", 1, "--out", "alone", status=None).returncode == 77:
        pytest.skip("this build has no models")
    return lockstep.folder / "alone"


def assert_same_training(network, lockstep, undisturbed):
    weights = "weights.safetensors"
    assert (results(network) / weights).read_bytes() == (undisturbed / weights).read_bytes()
    lockstep("audit", results(network), "--reference", undisturbed, "--out", "audited")


def test_histories_and_weights_come_from_hosts_that_share_no_disk(network, lockstep, undisturbed):
    network.add_hosts(3)
    launch(network, lockstep, "train", *TRAINING, "--steps", STEPS, "--out", network.private / "out", hosts="node[2-3]")
    assert_same_training(network, lockstep, undisturbed)
    assert not [path for host in ("node2", "node3") for path in network.disk(host).iterdir()]


FAULTS = {
    "partition": lambda network: network.partition(["node1", "node2"], ["node3", "node4"]),
    "one-way drop": lambda network: network.drop("node3", "node1"),
    "power cut": lambda network: network.power_off("node2"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_side_goes_on_with_the_same_bits(network, lockstep, undisturbed, fault):
    network.add_hosts(4)
    # The steps cannot all be made before the fault.
    network.limit_host("node2", "100mbit")
    flags = ("--steps", STEPS, "--min-ranks", 1, "--timeout", 5, "--out", network.private / "out")
    launcher = launch(network, lockstep, "train", *TRAINING, *flags, start=True)
    log = results(network) / "results.jsonl"
    while not log.exists() or '"step":2,' not in log.read_text():
        assert launcher.poll() is None, launcher.stderr.read()
        time.sleep(0.01)
    FAULTS[fault](network)
    said = launcher.communicate(timeout=200)[1]
    assert launcher.returncode == 0, said
    assert "was lost" in said
    assert lockstep.records(results(network), "reset")[-1]["ranks_after"] == (2 if fault == "partition" else 3)
    assert_same_training(network, lockstep, undisturbed)
