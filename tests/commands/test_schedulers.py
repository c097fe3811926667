"""Jobs of PBS, LSF and Grid Engine, as their variables describe them. Scripts stand in for their programs."""

import os

import pytest

JOBS = {
    "ssh": {"PBS_NODEFILE": "node1.example\nnode2\nnode1.example\nnode3\n"},
    "blaunch": {"LSB_MCPU_HOSTS": "node1 2 node2 1 node3 1 "},
    "qrsh": {
        "PE_HOSTFILE": "node1 2 all.q@node1 UNDEFINED\nnode2 1 all.q@node2 <NULL>\nnode3 1 a.q@node3 0,0\n"
    },
}


def variables_of(lockstep, job):
    """A variable that names a file gets one with that text."""
    for name, text in job.items():
        (lockstep.folder / name).write_text(text)
    return {name: str(lockstep.folder / name) if name.endswith("FILE") else job[name] for name in job}


@pytest.mark.parametrize("launcher", JOBS)
def test_ranks_fill_the_allocation(lockstep, network, launcher):
    network.add_hosts(3)
    program = lockstep.folder / "bin" / launcher
    program.parent.mkdir()
    program.write_text(f'#!/bin/bash\nexec {network.enter} "${{@: -2:1}}" sh -c "${{@: -1}}"\n')
    program.chmod(0o755)
    env = {**variables_of(lockstep, JOBS[launcher]), "PATH": f"{program.parent}:{os.environ['PATH']}"}
    done = network.on("node1", lockstep, "run", "--", "hostname", env=env)
    assert sorted(done.stdout.splitlines()) == ["[0] node1", "[1] node1", "[2] node2", "[3] node3"]


@pytest.mark.parametrize(
    "job",
    [
        {"PBS_NODEFILE": "a\na\na\n"},
        {"LSB_MCPU_HOSTS": "a 3"},
        {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "a", "SLURMD_NODENAME": "a", "SLURM_TASKS_PER_NODE": "3"},
    ],
)
def test_a_job_on_one_host_has_a_rank_for_each_slot(lockstep, job):
    assert lockstep("run", "--", "echo", "up", env=variables_of(lockstep, job)).stdout.count("up") == 3


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"PBS_NODEFILE": "gone"}, "PBS_NODEFILE: cannot read 'gone'"),
        ({"PE_HOSTFILE": "/dev/null"}, "names no host"),
        ({"LSB_MCPU_HOSTS": "localhost 2 localhost"}, "each host needs a count"),
        ({"SLURM_HET_SIZE": "2"}, "SLURM_JOB_NODELIST_HET_GROUP_1 is not set"),
        ({"SLURM_HET_SIZE": "2", "SLURM_JOB_NODELIST_HET_GROUP_1": "localhost"}, "in two components"),
    ],
)
def test_an_allocation_that_cannot_be_used_whole_is_refused_unless_hosts_are_named(
    lockstep, variables, cause
):
    env = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST_HET_GROUP_0": "localhost", **variables}
    assert cause in lockstep("run", "--", "true", env=env, status=2).stderr
    lockstep("run", "--hosts", "localhost", "--", "true", env=env)


def test_a_slurm_job_whose_gpus_cannot_be_found_is_refused(lockstep):
    job = {"JOB_ID": "7", "JOB_NODELIST": "a,b", "TASKS_PER_NODE": "2(x2)", "GPUS_PER_TASK": "1"}
    env = {f"SLURM_{name}": value for name, value in job.items()}
    env |= {"PATH": str(lockstep.folder), "LOCKSTEP_ADDRESS": "127.0.0.1"}
    said = lockstep("run", "--", "/bin/true", env=env, status=1).stderr
    assert "with SLURM_GPUS_PER_TASK=1, scontrol must say" in said and "it cannot be run" in said
