"""The *_perf programs as sites' scripts start them: under a launcher, in groups, and across hosts."""

import json
import re
from pathlib import Path

import pytest
from built import need_method
from launchers import OPEN_MPI_5, across, free_port, under
from test_perf import SMALL, assert_passed, rows_of
from test_run import wait_until

MANIFEST = Path(__file__).resolve().parents[2] / "examples" / "kubernetes" / "all-reduce.yaml"


def program(lockstep, name="all_reduce"):
    return lockstep.path.with_name(f"{name}_perf")


def groups_of(output):
    return [int(group) for group in re.findall(r"#  Rank +\d+ Group +(\d+)", output)]


def hosts_of(output):
    return re.findall(r"#  Rank .* on +(\S+) device", output)


def test_each_process_of_our_launcher_starts_several_ranks(lockstep):
    words = (program(lockstep, "alltoall"), *SMALL, "-t", 2)
    output = lockstep("run", "--ranks", 2, "--method", "shm", "--", *words).stdout
    assert_passed(output.replace("[0] ", ""), "shm", 4)
    assert "# nThread 2 nGpus 1 " in output


@pytest.mark.parametrize("launcher", ["openmpi", "openmpi5", "hydra"])
def test_across_hosts_it_needs_no_setting(lockstep, network, launcher):
    network.add_hosts(2)
    words = (program(lockstep), *SMALL, "-g", 2, "--method", "tcp")
    output = across(lockstep, network, launcher, 1, *words).stdout
    assert_passed(output, "tcp", 4)
    assert hosts_of(output) == ["node1", "node1", "node2", "node2"]


def test_without_libpmix_the_ranks_meet_through_open_mpi(lockstep, network):
    """This Open MPI finds its own PMIx whatever the path says, as those do that have it built in."""
    network.add_hosts(2)
    (lockstep.folder / "libpmix.so.2").touch()
    path = f"LD_LIBRARY_PATH={lockstep.folder}:{OPEN_MPI_5}/lib"
    words = (program(lockstep), *SMALL, "--method", "tcp")
    assert_passed(across(lockstep, network, "openmpi5", 1, "env", path, *words).stdout, "tcp", 2)


def test_the_ranks_of_g_get_a_token_that_the_launchers_own_does_not_give_away(lockstep):
    def token_of_a_run():
        world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "LOCKSTEP_TOKEN": "the same each time"}
        world["LOCKSTEP_STORE"] = f"127.0.0.1:{free_port()}"
        endless = ("--method", "tcp", "-g", 2, "-b", 8, "-e", 8, "-N", 0)
        program = lockstep.path.with_name("all_reduce_perf")
        first, _ = (lockstep.start(*endless, program=program, env={**world, "RANK": rank}) for rank in "01")
        assert first.stdout.readline()
        child = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split()[0]
        variables = Path(f"/proc/{child}/environ").read_text()
        lockstep.close()
        return re.search("LOCKSTEP_WIDER_TOKEN=([0-9a-f]{32})", variables)[1]

    assert token_of_a_run() != token_of_a_run()


def test_an_mpi_cannot_have_several_ranks_in_a_process(lockstep):
    need_method("mpich")
    done = under(lockstep, "hydra", 2, program(lockstep), "-g", 2, "--method", "mpich", status=2)
    assert "give -g 1" in done.stderr


@pytest.mark.parametrize(
    ("variables", "flags", "groups"),
    [
        ({"NCCL_TESTS_SPLIT": "MOD 2"}, "-z 1", [0, 1, 0]),
        ({"NCCL_TESTS_SPLIT": "|0b1"}, "", [1, 1, 3]),
        ({"NCCL_TESTS_SPLIT_MASK": "2", "NCCL_TESTS_SPLIT": "MOD 2"}, "-g 2", [0, 0, 0, 0, 2, 2]),
    ],
)
def test_the_processes_split_into_groups(lockstep, variables, flags, groups):
    words = (program(lockstep, "all_gather"), *SMALL, *flags.split(), "--method", "shm")
    output = under(lockstep, "hydra", 3, *words, env=variables).stdout
    assert_passed(output, "shm", len(groups))
    assert groups_of(output) == groups
    # A block is a share of rank 0's group.
    assert rows_of(output)[0][1] == str(256 // groups.count(groups[0]))


def test_groups_of_different_sizes_have_no_common_roots(lockstep):
    words = (program(lockstep, "reduce"), *SMALL, "-r", "all", "--method", "shm")
    done = under(lockstep, "hydra", 3, *words, env={"NCCL_TESTS_SPLIT": "%2"}, status=2)
    assert "-r all needs groups of one size" in done.stderr


def test_an_iteration_takes_as_long_as_in_its_slowest_process(lockstep):
    flags = ("-b", 8, "-e", 8, "-n", 4, "-I", 1, "-g", 2, "-J", "out.json", "--method", "tcp")
    under(lockstep, "hydra", 2, program(lockstep), *flags)
    results = json.loads((lockstep.folder / "out.json").read_text())
    assert [device["rank"] for device in results["config"]["devices"]] == [0, 2]
    spread = results["results"][0]["in_place_per_iter"]
    first, second = spread["per_process_max_times_us"]
    assert len(first) == 4 and spread["times_us"] == list(map(max, first, second))


def test_the_kubernetes_example_waits_until_rank_0_has_a_name(lockstep, network):
    network.add_hosts(2)
    variables = dict(re.findall(r'name: ([A-Z_]+)\n +value: "(.*)"', MANIFEST.read_text()))
    variables |= {"LOCKSTEP_TOKEN": "secret", "LOCKSTEP_METHOD": "tcp", "LOCKSTEP_TIMEOUT": "60"}
    name, *flags = json.loads(re.search(r"command: (.*)", MANIFEST.read_text())[1])

    def pod(index, **more):
        words = (network.hosts[index], lockstep.path.with_name(name), *flags, *SMALL, "-g", 2)
        return lockstep.start(*words, program=network.enter, env={**variables, "RANK": str(index), **more})

    alone = pod(1, LOCKSTEP_TIMEOUT="0.3").communicate(timeout=100)[1]
    assert "did not find rank 0 within 0.3 s: cannot resolve the address 'all-reduce-0.all-reduce'" in alone

    second, first = pod(1), pod(0)
    # Once rank 0's store has its thread, and while the other finds no name.
    wait_until(lambda: len(list(Path(f"/proc/{first.pid}/task").iterdir())) > 1)
    with (network.folder / "hosts").open("a") as names:
        names.write(f"{network.address('node1')} {variables['MASTER_ADDR']}\n")
    assert_passed(first.communicate(timeout=100)[0], "tcp", 4)
    assert (first.returncode, second.wait(timeout=100)) == (0, 0)
