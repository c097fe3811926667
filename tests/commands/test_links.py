"""`lockstep links` on hosts that are network namespaces, with faults planted in them."""

import json
from pathlib import Path

import jsonschema
import pytest
from built import need_method

SCHEMA = Path(__file__).resolve().parents[2] / "reports" / "lockstep" / "results" / "schema.json"
# Every link is limited, so that its rate sets its speed and the load on this machine does not.
TIMED = ("--bytes", "256K")
USUAL, THROTTLED = "100mbit", "25mbit"
UNTIMED = ("--bytes", "64K", "--slow-below", 0)


def links(network, lockstep, *flags, hosts=None, fault=None, **settings):
    where = ("--hosts", hosts or ",".join(network.hosts), "--launcher", network.launcher, "--out", "out")
    env = {"TMPDIR": str(network.private), **(lockstep.bad_host(fault) if fault else {})}
    return network.on("node1", lockstep, "links", *where, *flags, env=env, **settings)


def findings(lockstep):
    """The verdict of each host that is not good, and of each bad link. The other outputs must agree."""
    schema = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    for record in {json.dumps(list(each)): each for each in lockstep.records("out")}.values():
        schema.validate(record)
    nodes = lockstep.records("out", "node")
    rejected = sorted(node["host"] for node in nodes if node["status"] == "fail")
    assert (lockstep.folder / "out" / "rejected-hosts.txt").read_text().strip() == ",".join(rejected)
    found = {node["host"]: node["verdict"] for node in nodes if node["verdict"] != "good"}
    return found | {tuple(link["hosts"]): link["verdict"] for link in lockstep.records("out", "bad_link")}


def measured(lockstep):
    return {(link["from"], link["to"]) for link in lockstep.records("out", "link") if "bandwidth" in link}


def test_eight_healthy_hosts_meet_in_seven_rounds_and_pass(network, lockstep):
    network.add_hosts(8)
    network.limit_links(lambda one, other: USUAL)
    assert links(network, lockstep, *TIMED, hosts="node[1-8]:4").stdout.endswith("PASS: 8 hosts on tcp\n")
    assert findings(lockstep) == {}
    assert len(measured(lockstep)) == 8 * 7
    first = [(link["round"], link["from"]) for link in lockstep.records("out", "link") if not link["retest"]]
    assert sorted(first) == [(number, host) for number in range(1, 8) for host in network.hosts]


def test_a_throttled_link_is_named_and_no_host(network, lockstep):
    network.add_hosts(8)
    network.limit_links(lambda *ends: THROTTLED if set(ends) == {"node3", "node6"} else USUAL)
    assert "the link between node3 and node6 is slow" in links(network, lockstep, *TIMED, status=1).stdout
    assert findings(lockstep) == {("node3", "node6"): "slow"}


def test_a_throttled_host_is_named_and_no_link(network, lockstep):
    network.add_hosts(8)
    network.limit_links(lambda sender, _: THROTTLED if sender == "node5" else USUAL)
    assert "node5 is slow" in links(network, lockstep, *TIMED, status=1).stdout
    assert findings(lockstep) == {"node5": "slow"}
    assert "Rejected: node5 (slow)." in lockstep("report", "out", status=1).stderr


def test_half_the_hosts_are_named_when_they_are_equally_slow(network, lockstep):
    network.add_hosts(4)
    network.limit_links(lambda *ends: THROTTLED if {"node2", "node3"} & set(ends) else USUAL)
    assert "in two groups of speeds" in links(network, lockstep, *TIMED, status=1).stdout
    assert findings(lockstep) == {"node2": "slow", "node3": "slow"}


@pytest.mark.parametrize("method", ["tcp", "gloo"])
def test_a_host_that_corrupts_and_one_that_never_starts_are_both_named(network, lockstep, method):
    need_method(method)
    network.add_hosts(4)
    done = links(
        network, lockstep, *UNTIMED, "--method", method, hosts="node[1-5]", fault="node2 flip", status=1
    )
    assert "node2 corrupts data: with 3 of 3 peers, 0 bytes that it sent" in done.stdout
    assert "node5 never started" in done.stdout
    assert findings(lockstep) == {"node2": "corrupt", "node5": "absent"}


@pytest.mark.parametrize("fault", ["", "flip_bit:1"])
@pytest.mark.parametrize("module", ["stand_in.so", "none.so"])
def test_messages_are_checked_on_the_nccl_double(lockstep, module, fault):
    double = lockstep.build / "suites" / "double" / "nccl-double.so"
    if not double.exists():
        pytest.skip("the double needs the headers of CUDA and NCCL")
    env = {
        "LOCKSTEP_CUDA_MODULE": str(lockstep.build / "suites" / "gpu" / module),
        "LOCKSTEP_NCCL_SHARE_GPU": "1",
        "LOCKSTEP_DOUBLE_FAULTS": fault,
    }
    # The double's ranks meet only within one namespace, so these are two names for this host.
    flags = ("--hosts", "127.0.0.[1-2]", "--plugin", double, "--out", "out")
    assert "violation" not in lockstep("links", *flags, *UNTIMED, env=env, status=int(bool(fault))).stderr
    assert findings(lockstep).get(("127.0.0.1", "127.0.0.2")) == ("corrupt" if fault else None)


def test_two_hosts_cannot_tell_which_corrupts(network, lockstep):
    network.add_hosts(2)
    assert "speed was not judged" in links(network, lockstep, fault="node2 flip", status=1).stdout
    assert findings(lockstep) == {"node1": "suspect", "node2": "suspect", ("node1", "node2"): "corrupt"}


@pytest.mark.parametrize(
    ("fault", "story"), [("crash", "killed by SIGKILL"), ("stop", "stopped by a signal")]
)
def test_a_host_that_dies_or_freezes_is_named_and_the_rest_are_judged(network, lockstep, fault, story):
    network.add_hosts(4)
    done = links(network, lockstep, *UNTIMED, "--timeout", 3, fault=f"node3 {fault}", status=1)
    assert story in done.stdout
    assert findings(lockstep) == {"node3": "lost"}
    assert len(measured(lockstep)) == 3 * 2


def test_a_host_that_hangs_in_a_call_is_named_by_its_peers_in_turn(network, lockstep):
    network.add_hosts(3)
    assert (
        "stuck for" in links(network, lockstep, *UNTIMED, "--timeout", 2, fault="node2 hang", status=1).stdout
    )
    assert findings(lockstep) == {"node2": "unreachable"}


def test_two_hosts_that_cannot_reach_each_other_spoil_no_other_pair(network, lockstep):
    network.add_hosts(4)
    network.drop("node2", "node4")
    links(network, lockstep, *UNTIMED, "--timeout", 3, status=1)
    assert findings(lockstep) == {"node2": "suspect", "node4": "suspect", ("node2", "node4"): "unreachable"}
    assert len(measured(lockstep)) == 4 * 3 - 2


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 2, "two hosts or more"),
        (["--hosts", "localhost:4"], 2, "two hosts or more"),
        (["--hosts", "n[1-2049]"], 2, "up to 2048 hosts"),
        (["--bytes", "8"], 2, "from 1K to 1G"),
        (["--slow-below", "60"], 2, "from 0 to below 1"),
        (["--slow-below", "nan"], 2, "from 0 to below 1"),
        (["--hosts", "a,b", "--method", "tpc"], 2, "unknown method"),
        (["--hosts", "a,b", "--method", "shm"], 77, "one host"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(lockstep, flags, status, cause):
    launcher = ("--launcher", "touch {host}") * bool("--hosts" in flags)
    assert cause in lockstep("links", *flags, *launcher, status=status).stderr
    assert not list(lockstep.folder.iterdir())
