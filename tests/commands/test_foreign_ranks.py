"""Communicator::from_environment() under other people's launchers."""

import os
import re
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
from built import need_method
from launchers import PROGRAMS, across, free_port, under


@pytest.fixture
def program(lockstep):
    return lockstep.build / "test-bin" / "foreign_rank"


def said(output):
    return sorted(re.findall(r"rank \d+ of \d+ on \S+ sum \d+", output))


def world(size, method, value=1):
    return [f"rank {rank} of {size} on {method}: sum {value * size}" for rank in range(size)]


def slurm_task(rank, size=2, job="7", **more):
    """What srun sets, made up, for the cases that are hard to get from a real one."""
    variables = {"JOB_ID": f"{os.getpid()}{job}", "STEP_ID": 0, "STEP_NUM_NODES": 1, "STEP_NUM_TASKS": size}
    return {f"SLURM_{name}": str(value) for name, value in {**variables, "PROCID": rank, **more}.items()}


def outputs(processes):
    return ["".join(process.communicate(timeout=100)) for process in processes]


@pytest.mark.parametrize(("launcher", "method"), [*((name, "") for name in PROGRAMS), ("openmpi", "gloo")])
def test_one_host_needs_no_settings(lockstep, program, launcher, method):
    if method:
        need_method(method)
    output = under(lockstep, launcher, 3, program, 1, "again", env={"LOCKSTEP_METHOD": method}).stdout
    assert said(output) == sorted(world(3, "tcp") + world(3, method or "shm"))


@pytest.mark.parametrize("launcher", PROGRAMS)
def test_two_jobs_at_once_never_meet(lockstep, program, launcher):
    first = under(lockstep, launcher, 2, program, 1, "hold", start=True)
    lines = first.stdout.readline() + first.stdout.readline()
    assert said(under(lockstep, launcher, 2, program, 10).stdout) == world(2, "shm", 10)
    (lockstep.folder / "release").touch()
    assert said(lines) == world(2, "shm") and first.wait(timeout=100) == 0


def test_programs_in_a_row_each_form_a_world(lockstep, program):
    output = under(lockstep, "hydra", 3, "sh", "-ec", 'for n in 1 2 3 4; do "$0" $n; done', program).stdout
    assert said(output) == sorted(line for value in (1, 2, 3, 4) for line in world(3, "shm", value))


def test_the_store_outlasts_rank_0s_work(lockstep, program):
    assert said(under(lockstep, "hydra", 3, program, 1, "without_first").stdout) == world(2, "shm")


@pytest.mark.parametrize("other", [{"job": "8"}, {"STEP_ID": 1}, {"RESTART_COUNT": 1}])
def test_a_rank_waits_for_its_own_job_and_names_who_is_missing(lockstep, program, other):
    tasks = (slurm_task(0), slurm_task(1, **other))
    first, second = outputs(
        [lockstep.start(program=program, env={**t, "LOCKSTEP_TIMEOUT": "0.5"}) for t in tasks]
    )
    assert "rank 1 of the 2 that srun started did not join within 0.5 s" in first
    assert "rank 1 of the 2 that srun started did not find rank 0" in second


@pytest.mark.skipif(os.geteuid() != 0, reason="being two users needs root")
def test_two_users_never_meet(lockstep, program):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for file in (program, *(lockstep.build / "lib").glob("liblockstep.so*")):
            shutil.copy(file, folder)
        ranks = [
            lockstep.start(value, program=Path(folder) / program.name, user=user, env=variables)
            for rank in (0, 1)
            for user, value in ((0, 1), (65534, 10))
            for variables in [{**slurm_task(rank), "LD_LIBRARY_PATH": folder}]
        ]
        assert said("".join(outputs(ranks))) == sorted(world(2, "shm") + world(2, "shm", 10))


def test_the_innermost_launcher_counts(lockstep, program):
    assert said(under(lockstep, "hydra", 2, program, env=slurm_task(3, size=4)).stdout) == world(2, "shm")
    inner = lockstep("run", "--ranks", 3, "--", program, env={"OMPI_COMM_WORLD_SIZE": "8"})
    assert said(inner.stdout) == world(3, "shm")


@pytest.mark.parametrize(
    "shell",
    [
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"},
        slurm_task(0, 4, STEP_ID=4294967290),
        {**slurm_task(0, 4, STEP_ID=4294967290), "PMI_SIZE": "4", "PMI_RANK": "0"},
    ],
)
def test_a_batch_script_or_an_allocations_shell_is_no_rank(lockstep, program, shell):
    assert said(lockstep(program=program, env=shell).stdout) == world(1, "shm")


def test_a_step_that_inherits_a_terminals_variables_is_one_world(lockstep, program):
    ranks = [lockstep.start(program=program, env=slurm_task(rank, PTY_PORT=4000)) for rank in range(2)]
    assert said("".join(outputs(ranks))) == world(2, "shm")


def pals_file(path, hosts_of_ranks, version=5):
    """The start of what PALS_APINFO names: a header, each rank's host, and the hosts' names."""
    names = sorted(set(hosts_of_ranks))
    ranks = b"".join(struct.pack("3i", 0, 0, names.index(host)) for host in hosts_of_ranks)
    hosts = b"".join(struct.pack("i64s", -1, name.encode()) for name in names)
    tables = (*[0] * 6, 12, 160, len(hosts_of_ranks), 68, 160 + len(ranks), len(names))
    path.write_bytes(struct.pack("iN" + "NNi" * 4, version, 0, *tables).ljust(160, b"\0") + ranks + hosts)
    return str(path)


@pytest.mark.parametrize(
    ("hosts", "settings"),
    [
        (["a", "a"], {}),
        (["localhost", "a"], {"LOCKSTEP_TOKEN": "secret"}),
        (None, {"PMI_SIZE": "2", "PALS_LOCAL_SIZE": "2"}),
    ],
)
def test_cray_pals_gives_one_world(lockstep, program, hosts, settings):
    job = {"PALS_APID": str(lockstep.folder), **settings}
    if hosts:
        job["PALS_APINFO"] = pals_file(lockstep.folder / "apinfo", hosts)
    ranks = [lockstep.start(program=program, env={**job, "PALS_RANKID": str(rank)}) for rank in range(2)]
    assert said("".join(outputs(ranks))) == world(2, "shm")


def test_a_launcher_that_tells_no_size_is_refused_by_programs_and_commands(lockstep, program):
    later = {"PALS_RANKID": "0", "PALS_APINFO": pals_file(lockstep.folder / "apinfo", ["a", "a"], version=99)}
    perf = lockstep.path.with_name("all_reduce_perf")
    for variables in (later, {"PMIX_RANK": "1"}, {"ALPS_APP_PE": "3"}):
        for words in ([program], [lockstep.path, "check"], [perf, "--method", "tcp", "-g", 2]):
            done = lockstep(*words[1:], program=words[0], env=variables, status=2)
            assert "each would be a world of one" in done.stderr and not done.stdout


@pytest.mark.parametrize(("launcher", "method"), [("openmpi", "mpi"), ("hydra", "mpich")])
def test_an_mpi_runs_under_its_own_launcher_and_no_other(lockstep, program, launcher, method):
    need_method(method)
    chosen = {"LOCKSTEP_METHOD": method}
    assert said(under(lockstep, launcher, 2, program, env=chosen).stdout) == world(2, method)
    wrong = under(lockstep, "hydra" if launcher == "openmpi" else "openmpi", 2, program, env=chosen, status=2)
    assert re.search("started 2 ranks, but .*(cannot learn its world|sees a world of 1)", wrong.stderr)
    assert said(wrong.stdout) == []


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"WORLD_SIZE": "4"}, "without RANK each process would be a world of one"),
        ({"WORLD_SIZE": "4", "RANK": "4"}, "RANK is '4', but must be a whole number from 0 to 3"),
        ({"OMPI_COMM_WORLD_SIZE": "4"}, "OMPI_COMM_WORLD_RANK is not among them"),
        ({"PMI_SIZE": "4", "PMI_RANK": "1"}, "set LOCKSTEP_STORE to rank 0's host, and LOCKSTEP_TOKEN"),
        (slurm_task(1, STEP_NUM_NODES=2, STEP_NODELIST="n[1-2]"), "on every rank, set LOCKSTEP_TOKEN"),
        ({**slurm_task(1), "LOCKSTEP_STORE": "[::1]:0", "LOCKSTEP_TOKEN": "t"}, "must be rank 0's HOST"),
        ({**slurm_task(1), "LOCKSTEP_ADDRESS": "nosuch*"}, "no address of this host fits 'nosuch*'"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(lockstep, program, variables, cause):
    assert cause in lockstep(program=program, env=variables, status=2).stderr


def test_ranks_that_disagree_on_the_size_all_say_so(lockstep, program):
    place = {"LOCKSTEP_STORE": f"127.0.0.1:{free_port()}"}
    first = lockstep.start(program=program, env={**slurm_task(0), **place, "LOCKSTEP_TOKEN": "one"})
    second = lockstep.start(program=program, env={**slurm_task(1, 3), **place, "LOCKSTEP_TOKEN": "one"})
    assert all("rank 0 expects 2 ranks, but rank 1 expects 3" in text for text in outputs([first, second]))


@pytest.mark.parametrize("launcher", ["openmpi", "hydra"])
def test_across_hosts_the_launcher_or_the_user_says_where_to_meet(lockstep, network, program, launcher):
    network.add_hosts(2)
    for settings in ({}, {"LOCKSTEP_STORE": "node1", "LOCKSTEP_TOKEN": "secret"}):
        output = across(lockstep, network, launcher, 2, program, env=settings).stdout
        assert said(output) == world(4, "tcp:hierarchical")


def test_a_program_with_an_mpi_keeps_the_launchers_pmi_for_that(lockstep, network, program):
    need_method("mpich")
    network.add_hosts(2)
    done = across(lockstep, network, "hydra", 1, "env", "LD_PRELOAD=libmpich.so.12", program, status=2)
    assert "set LOCKSTEP_STORE" in done.stderr


@pytest.mark.parametrize("method", ["tcp", "gloo"])
@pytest.mark.parametrize("address", ["", "eth0", "fd77::/64"])
def test_ipv6_alone_will_do(lockstep, network, program, method, address):
    need_method(method)
    network.add_hosts(2, ipv4=False, ipv6=True)
    settings = {"STORE": "fd77::1", "TOKEN": "secret", "METHOD": method, "ADDRESS": address}
    variables = {f"LOCKSTEP_{name}": value for name, value in settings.items()}
    ranks = [
        lockstep.start(host, program, program=network.enter, env={**slurm_task(rank), **variables})
        for rank, host in enumerate(network.hosts)
    ]
    assert said("".join(outputs(ranks))) == world(2, method)


def test_jobs_that_share_hosts_and_a_token_never_meet(lockstep, network, program):
    """Rank 0's host takes its own name for loopback, as Debian's do."""
    network.add_hosts(2)
    own_names = lockstep.folder / "own_names"
    own_names.write_text("127.0.1.1 node1\n")
    rename = ("sh", "-ec", 'mount --bind "$0" /etc/hosts; exec "$@"', own_names)
    ranks = []
    for rank, host in enumerate(["node1", "node1", "node2"]):
        for job in ("1", "2"):
            task = slurm_task(rank, 3, job, STEP_NUM_NODES=2, STEP_NODELIST="node[1-2,9],other")
            words = (host, *(rename if host == "node1" else ()), program, job)
            ranks.append(
                lockstep.start(*words, program=network.enter, env={**task, "LOCKSTEP_TOKEN": "shared"})
            )
    method = "tcp:hierarchical"
    assert said("".join(outputs(ranks))) == sorted(world(3, method, 1) + world(3, method, 2))
