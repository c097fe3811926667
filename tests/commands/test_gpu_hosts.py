"""`qualify` on hosts whose GPUs are missing or broken: a made-up PCI bus, and the NCCL double."""

import pytest
from built import BUILD

DOUBLE = BUILD / "suites" / "double" / "nccl-double.so"
pytestmark = pytest.mark.skipif(not DOUBLE.exists(), reason="the double needs the headers of CUDA and NCCL")

# The real driver, if there is one, must not answer for the made-up host.
ON_HOST = """#!/bin/sh
host=$1
shift
exec {enter} "$host" sh -ec '
  mount --bind "$0/bus" /sys/bus/pci/devices
  export LD_LIBRARY_PATH="$0" $(cat "$0/variables")
  exec "$@"' {folder}/"$host" "$@"
"""


@pytest.fixture
def cluster(lockstep, network):
    """Makes a host for each pair of counts: GPUs on its bus, and GPUs that work. It runs on the first."""

    def make(*hosts):
        for host, (present, usable) in zip(network.add_hosts(len(hosts)), hosts, strict=True):
            folder = lockstep.folder / host
            (folder / "bus").mkdir(parents=True)
            (folder / "libcuda.so.1").touch()
            for number in range(present):
                (folder / "bus" / str(number)).mkdir()
                (folder / "bus" / str(number) / "vendor").write_text("0x10de\n")
                (folder / "bus" / str(number) / "class").write_text("0x030200\n")
            # This says what the host should have, whether or not the tests run in a container.
            granted = f"SLURM_GPUS_ON_NODE={present} CUDA_VISIBLE_DEVICES=0,1,2,3"
            (folder / "variables").write_text(f"{granted} LOCKSTEP_DOUBLE_GPUS={usable}")
        script = lockstep.folder / "on_host"
        script.write_text(ON_HOST.format(enter=network.enter, folder=lockstep.folder))
        script.chmod(0o755)

        def run(command, *flags, hosts=None, out="out", **settings):
            where = ("--hosts", hosts, "--launcher", f"{script} {{host}}") if hosts else ()
            env = {"LOCKSTEP_CUDA_MODULE": str(BUILD / "suites" / "gpu" / "stand_in.so")}
            words = ("node1", lockstep.path, command, *flags, *where, "--out", out)
            return lockstep(*words, program=script, env=env, **settings)

        return run

    return make


def test_from_a_login_node_the_bad_hosts_fail_and_the_good_one_is_tried(lockstep, cluster):
    run = cluster((0, 0), (2, 2), (2, 0), (1, 1), (0, 0))
    output = run("qualify", "--plugin", DOUBLE, "--stage", "check", hosts="node[2-5]", status=1).stdout
    assert "host node3 has 2 NVIDIA GPUs, but CUDA can use none" in output
    assert "host node4 has 1 usable GPU, where node2 has 2" in output
    assert "host node5 has 0 usable GPUs, where node2 has 2" in output
    assert "\nFAIL: gpus\n" in output
    assert (lockstep.folder / "out" / "rejected-hosts.txt").read_text() == "node3,node4,node5\n"
    checks = {(each["method"], each["status"]) for each in lockstep.records("out", "check")}
    assert ("nccl-double", "pass") in checks
    assert "node3 has 2 NVIDIA GPUs" in (lockstep.folder / "out" / "report.html").read_text()


@pytest.mark.parametrize("method", [("--plugin", DOUBLE), ("--method", "shm")])
def test_a_single_host_whose_gpus_do_not_work_fails(cluster, method):
    output = cluster((2, 0))("qualify", *method, "--stage", "check", "--ranks", 1, status=1).stdout
    assert "host node1 has 2 NVIDIA GPUs, but CUDA can use none: no NVIDIA driver" in output
    assert "\nFAIL: gpus\n" in output


def test_other_commands_ask_the_hosts_too(cluster):
    run = cluster((0, 0), (2, 2), (2, 0))
    sweep = ("bench", "all_reduce", "--plugin", DOUBLE, "-b", 8, "-e", 8, "-n", 3, "-N", 1)
    run(*sweep, hosts="node2:2")
    assert "on node3, " in run(*sweep, hosts="node2,node3", out="other", status=77).stderr
