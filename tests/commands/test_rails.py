"""`qualify` and `links` use every GPU. The hosts are made up, on loopback, and NCCL is its double."""

import re

import pytest
from built import BUILD

DOUBLE = BUILD / "suites" / "double" / "nccl-double.so"
pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double needs the headers of CUDA and NCCL")

ON_HOST = """#!/bin/sh
export LOCKSTEP_DOUBLE_HOST=$1
shift
case $LOCKSTEP_DOUBLE_HOST in {bad}) export LOCKSTEP_DOUBLE_{fault} ;; esac
exec "$@"
"""


@pytest.fixture(autouse=True)
def gpus(monkeypatch):
    monkeypatch.setenv("LOCKSTEP_CUDA_MODULE", str(BUILD / "suites" / "gpu" / "stand_in.so"))
    monkeypatch.setenv("LOCKSTEP_DOUBLE_GPUS", "2")
    monkeypatch.setenv("LOCKSTEP_DOUBLE_MIB", "128")


def on_hosts(lockstep, hosts, bad="none", fault="FAULTS="):
    script = lockstep.folder / "on_host"
    script.write_text(ON_HOST.format(bad=bad, fault=fault))
    script.chmod(0o755)
    return ("--plugin", DOUBLE, "--hosts", hosts, "--launcher", f"{script} {{host}}", "--interface", "lo")


def test_links_names_the_bad_gpu_and_its_host(lockstep):
    where = on_hosts(lockstep, "node[1-3]", "node2", "FAULTS=flip_bit_on_gpu_1")
    output = lockstep("links", *where, "--bytes", "4K", "--slow-below", 0, "--out", "out", status=1).stdout
    assert "GPU 1 of node2 corrupts data" in output and "FAIL: 1 rejected host, 0 bad links" in output
    nodes = {(each["host"], each["gpu"]): each["verdict"] for each in lockstep.records("out", "node")}
    assert len(nodes) == 6 and [key for key, verdict in nodes.items() if verdict != "good"] == [("node2", 1)]
    assert (lockstep.folder / "out/rejected-hosts.txt").read_text() == "node2\n"
    assert "node2 (corrupt)" in lockstep("report", "out", status=1).stderr
    assert "nccl-double, GPU 1" in (lockstep.folder / "out/report.html").read_text()


def test_a_host_that_lacks_a_gpu_fails_and_the_others_keep_their_rails(lockstep):
    where = on_hosts(lockstep, "node[1-3]", "node1", "GPUS=1")
    output = lockstep("links", *where, "--bytes", "4K", "--slow-below", 0, "--out", "out", status=1).stdout
    assert "node1 has 1 usable GPU, where node2 has 2" in output
    assert {each["gpu"] for each in lockstep.records("out", "link")} == {0, 1}


def test_links_names_a_rail_that_is_slow_on_every_host(lockstep):
    where = on_hosts(lockstep, "node[1-2]", "*", "FAULTS=slow_on_gpu_0")
    output = lockstep("links", *where, "--bytes", "256K", "--out", "out", status=1).stdout
    assert "the rail of GPU 0 is slow" in output
    lockstep("report", "out", status=1)


def test_links_sends_more_where_latency_would_hide_the_bandwidth(lockstep, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_DOUBLE_GPUS", "1")
    where = on_hosts(lockstep, "node[1-2]", "*", "FAULTS=slow_launch")
    lockstep("links", *where, "--slow-below", 0, "--out", "out")
    assert lockstep.records("out", "network")[0]["bytes"] > 4 << 20


def test_qualify_gives_each_gpu_of_each_host_a_rank(lockstep):
    output = lockstep("qualify", *on_hosts(lockstep, "node[1-2]"), "--stage", "audit", "--out", "out").stdout
    assert "with a rank on each GPU" in output
    assert {each["ranks"] for each in lockstep.records("out", "audit")} == {4}


def test_qualify_sweeps_as_far_as_the_gpus_memory_allows(lockstep):
    lockstep("qualify", "--plugin", DOUBLE, "--ranks", 1, "--stage", "bench", "--out", "out")
    assert max(each["bytes"] for each in lockstep.records("out", "timing")) == 32 << 20


def test_qualify_says_which_gpus_its_ranks_leave_idle(lockstep):
    flags = ("--plugin", DOUBLE, "--ranks", 2, "--stage", "audit")
    output = lockstep("qualify", *flags, env={"LOCKSTEP_DOUBLE_GPUS": "8"}).stdout
    assert re.search("^gpus .* skip +2 ranks leave 6 of 8 GPUs idle", output, re.M)
