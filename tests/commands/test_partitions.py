"""Exact training while its network fails. Each host is a network namespace, with a disk of its own."""

import contextlib
import json
import shutil

import pytest
import training_runs
from built import need_models
from etcd_servers import Etcd, until
from test_networks import launch, results

STEPS = 60
TRAINING = (
    "--model",
    "lenet",
    "--data",
    "data",
    "--exact",
    "--batch",
    8,
    "--micro-batch",
    2,
    "--steps",
    STEPS,
)
WEIGHTS = "weights.safetensors"


@pytest.fixture
def undisturbed(lockstep):
    need_models()
    training_runs.write_images(lockstep.folder / "data", 40, side=28)
    lockstep("train", *TRAINING, "--ranks", 1, "--out", "alone")
    return lockstep.folder / "alone"


def assert_same_training(lockstep, folder, undisturbed):
    assert (folder / WEIGHTS).read_bytes() == (undisturbed / WEIGHTS).read_bytes()
    lockstep("audit", folder, "--reference", undisturbed)


def train_into(fault, network, lockstep, *flags):
    """Returns the launcher of a job on four hosts, once the fault has struck between its steps."""
    network.limit_host("node2", "10mbit")
    flags = (*TRAINING, "--min-ranks", 1, "--timeout", 5, "--out", network.private / "out", *flags)
    launcher = launch(network, lockstep, "train", *flags, hosts="node[1-4]", start=True)
    log = results(network) / "results.jsonl"
    until(lambda: launcher.poll() is not None or (log.exists() and '"step":2,' in log.read_text()), "a step")
    assert launcher.poll() is None, launcher.stderr.read()
    fault(network)
    network.limit_host("node2", "10gbit")
    return launcher


def spooled(network, host):
    (spool,) = network.disk(host).glob("lockstep-spool-*")
    return spool / "files"


def await_silence(network, hosts):
    until(lambda: not [pid for host in hosts for pid in network.pids(host)], "the hosts' processes to end")


def test_histories_and_weights_come_from_hosts_that_share_no_disk(network, lockstep, undisturbed):
    network.add_hosts(3)
    launch(network, lockstep, "train", *TRAINING, "--out", network.private / "out", hosts="node[2-3]")
    assert_same_training(lockstep, results(network), undisturbed)
    assert not [path for host in ("node2", "node3") for path in network.disk(host).iterdir()]


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        (lambda network: network.partition(["node1", "node2"], ["node3", "node4"]), ["node3", "node4"]),
        (lambda network: network.drop("node3", "node1"), ["node3"]),
    ],
    ids=["partition", "one-way drop"],
)
def test_only_the_launchers_side_goes_on(network, lockstep, undisturbed, fault, lost):
    network.add_hosts(4)
    launcher = train_into(fault, network, lockstep)
    said = launcher.communicate(timeout=200)[1]
    assert launcher.returncode == 0, said
    assert all(f"host {host} was lost" in said for host in lost), said
    assert lockstep.records(results(network), "reset")[-1]["ranks_after"] == 4 - len(lost)
    await_silence(network, lost)
    for host in lost:
        histories = list(spooled(network, host).glob("history-*"))
        assert histories and not (spooled(network, host) / WEIGHTS).exists()
        # Their last lines may not have left the host before the cut.
        for history in histories:
            shutil.copy(history, results(network))
    assert_same_training(lockstep, results(network), undisturbed)


@pytest.mark.parametrize(
    ("fault", "left"),
    [
        (lambda network: network.power_off("node1"), ["node2", "node3", "node4"]),
        (
            lambda network: network.partition(["node1", "node2"], ["node3", "node4", "node5"]),
            ["node3", "node4"],
        ),
    ],
    ids=["loss of the first host", "partition"],
)
def test_with_etcd_only_its_side_goes_on_and_needs_no_launcher(network, lockstep, undisturbed, fault, left):
    hosts = network.add_hosts(4)
    with contextlib.closing(Etcd(lockstep.folder, network=network)) as etcd:
        etcd.leader()
        launcher = train_into(fault, network, lockstep, "--store", f"{etcd.url}?ttl=6")
        said = launcher.communicate(timeout=200)[1]
        assert launcher.returncode < 0 or "go on without this launcher" in said, said
        await_silence(network, left)
        until(lambda: not etcd.contents(), "the keys to go")
    (keeper,) = [host for host in hosts if (spooled(network, host) / WEIGHTS).exists()]
    assert keeper in left
    lines = (spooled(network, keeper).parent / "records.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    assert {"step", "reset"} <= {record["kind"] for record in records}
    assert [record["steps"] for record in records if record["kind"] == "training"] == [STEPS]
    for host in hosts:
        shutil.copytree(spooled(network, host), lockstep.folder / "gathered", dirs_exist_ok=True)
    assert_same_training(lockstep, lockstep.folder / "gathered", undisturbed)
