"""Jobs on several hosts, each of which is only an agent on this one. test_networks.py has real networks."""

import os
import signal
from pathlib import Path

import pytest
from built import need_method

# It knows a few hosts by name, gives each a clean environment, and hands the command to a shell as ssh does.
SSH = """#!/bin/sh
while case $1 in -o) shift;; -*) ;; *) false;; esac; do shift; done
host=$1; shift
echo "$*" >> commands.log
case $host in
  down*) echo "ssh: connect to host $host port 22: No route to host" >&2; exit 255;;
  mute) exec sleep 600;;
  late) sh -c "$*"; kill -INT $PPID; exec sleep 600;;
  deaf) exec < /dev/null;;
  odd) set -- OMP_NUM_THREADS=7 "$@";;
esac
echo "Welcome to $host"
here=$PWD; cd /
exec env -i PATH="$PATH" TMPDIR="$here/spools" ON="$host" sh -c "$*"
"""


@pytest.fixture
def cluster(lockstep):
    """Like `lockstep`, with the stand-in as the only ssh and all traffic on loopback."""
    for name in ("bin", "spools"):
        (lockstep.folder / name).mkdir()
    ssh = lockstep.folder / "bin" / "ssh"
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    path = {"PATH": f"{ssh.parent}:{os.environ['PATH']}", "LOCKSTEP_ADDRESS": "127.0.0.1"}

    def run(*arguments, start=False, env=None, **settings):
        return (lockstep.start if start else lockstep)(*arguments, env={**path, **(env or {})}, **settings)

    return run


def test_ranks_fill_the_slots_and_get_their_words_unchanged(lockstep, cluster):
    (lockstep.folder / "hosts").write_text("n[08-09] slots=2\nlocalhost\n")
    word = 'it\'s $(touch x) `a` "b" *; {host}'
    script = 'echo "$ON $PWD $NCCL_ALGO $1"; echo "$LOCKSTEP_TOKEN" > token'
    done = cluster(
        "run", "--hostfile", "hosts", "--", "sh", "-c", script, "sh", word, env={"NCCL_ALGO": "Ring"}
    )
    hosts = ["n08", "n08", "n09", "n09", ""]
    assert sorted(done.stdout.splitlines()) == [
        f"[{rank}] {host} {lockstep.folder} Ring {word}" for rank, host in enumerate(hosts)
    ]
    assert done.stderr == ""
    commands = (lockstep.folder / "commands.log").read_text()
    assert len(commands.splitlines()) == 2
    assert (lockstep.folder / "token").read_text().strip() not in commands
    assert not list((lockstep.folder / "spools").iterdir())


def test_a_program_in_a_folder_with_an_awkward_name_is_found(lockstep, cluster):
    copy = lockstep.folder / "it's a $dir" / "lockstep"
    copy.parent.mkdir()
    copy.write_bytes(lockstep.path.read_bytes())
    copy.chmod(0o755)
    assert cluster("run", "--hosts", "a", "--", "echo", "here", program=copy).stdout == "[0] here\n"


def test_much_output_arrives_whole_and_in_order(cluster):
    lines = cluster("run", "--hosts", "a,b", "--", "seq", 20_000).stdout.splitlines()
    assert [line for line in lines if line[1] == "1"] == [f"[1] {n}" for n in range(1, 20_001)]


def test_a_failure_names_the_rank_and_its_host(cluster):
    script = '[ "$ON" = b ] && kill -SEGV $$; sleep 600'
    said = cluster("run", "--hosts", "a,b", "--", "sh", "-c", script, status=1).stderr
    assert "rank 1 was killed by SIGSEGV (rank 1 is on b)" in said


def test_every_host_that_never_starts_is_named_and_no_rank_runs(lockstep, cluster):
    said = cluster(
        "run", "--hosts", "a,down,deaf,mute", "--timeout", 1, "--", "touch", "ran", status=1
    ).stderr
    assert "host down never started: ssh exited with status 255: ssh: connect to host down" in said
    assert (
        "host deaf never started: ssh exited with status 2: lockstep: nothing came on standard input" in said
    )
    assert "host mute never started: no agent answered within 10 s" in said
    assert not (lockstep.folder / "ran").exists()


def start_sleepers(cluster):
    """The launcher, and for each rank the process ids of its agent and itself."""
    launcher = cluster("run", "--hosts", "a,b", "--", "sh", "-c", "echo $PPID $$; exec sleep 600", start=True)
    lines = sorted(launcher.stdout.readline() for _ in range(2))
    return launcher, [[int(word) for word in line.split()[1:]] for line in lines]


def test_a_lost_agent_ends_the_job_and_its_spool_stays(lockstep, cluster):
    launcher, ranks = start_sleepers(cluster)
    os.kill(ranks[1][0], signal.SIGKILL)
    assert launcher.wait(60) == 1
    assert "host b was lost" in launcher.stderr.read()
    (spool,) = (lockstep.folder / "spools").iterdir()
    assert (spool / "output.txt").read_text() == "[1] {} {}\n".format(*ranks[1])


def test_an_interrupted_job_leaves_no_process(cluster):
    launcher, ranks = start_sleepers(cluster)
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait(60) == 1
    assert launcher.stderr.read() == "lockstep: interrupted by SIGINT\n"
    assert not [pid for pids in ranks for pid in pids if Path(f"/proc/{pid}").exists()]


def test_a_signal_after_all_has_arrived_leaves_the_job_finished(cluster):
    assert cluster("run", "--hosts", "late", "--", "echo", "done").stdout == "[0] done\n"


def test_hosts_that_differ_are_reported(lockstep, cluster):
    flags = ("--method", "tcp", "--collective", "barrier", "--budget", 0.1, "--out", "out")
    done = cluster("check", "--hosts", "a,odd,b", *flags, env={"OMP_NUM_THREADS": "1"})
    assert "hosts differ in OMP_NUM_THREADS: 1 on a, b; 7 on odd" in done.stderr
    assert [host["host"] for host in lockstep.records("out", "host")] == ["a", "odd", "b"]
    assert [record["what"] for record in lockstep.records("out", "host_difference")] == ["OMP_NUM_THREADS"]
    assert {record["ranks"] for record in lockstep.records("out", "check")} == {3}


def test_a_command_that_needs_all_its_hosts_records_the_absent(lockstep, cluster):
    said = cluster("bench", "all_reduce", "--hosts", "a,down", "--out", "out", status=1).stderr
    assert "host down never started" in said
    assert [host["host"] for host in lockstep.records("out", "host") if "absent" in host] == ["down"]
    assert lockstep.records("out")[-1]["status"] == "fail"


def test_a_method_that_cannot_span_hosts_is_unavailable(cluster):
    assert "one host" in cluster("run", "--hosts", "a,b", "--method", "shm", "--", "true", status=77).stderr


def test_an_mpi_takes_two_names_for_one_host_as_one(lockstep, cluster):
    need_method("mpich")
    done = cluster("run", "--hosts", "a,b:2", "--method", "mpich", "--", "sh", "-c", "echo $ON $PMI_SIZE")
    assert sorted(done.stdout.splitlines()) == [f"[{rank}] a 3" for rank in range(3)]


def test_an_mpi_cannot_carry_links(lockstep, cluster):
    need_method("mpich")
    assert "cannot carry links" in cluster("links", "--hosts", "a,b", "--method", "mpich", status=77).stderr
    assert not (lockstep.folder / "commands.log").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--hostfile", "bad"], "bad: line 2: 'two' is not a number of slots"),
        (["--hostfile", "none"], "cannot read 'none'"),
        (["--hostfile", "/dev/null"], "names no host"),
        (["--hosts", "a;b"], "no host name"),
        (["--hosts=-oProxyCommand=x"], "no host name"),
        (["--hosts", "a", "--hosts", "b"], "one list"),
        (["--hosts", "n[1-100]:100"], "up to 8192 ranks"),
        (["--hosts", "a", "--launcher", "ssh"], "{host}"),
        (["--hosts", "a", "--launcher", "no-such-program {host}"], "no such program"),
        (["--launcher", "ssh {host}"], "needs hosts"),
    ],
)
def test_bad_hosts_exit_2_before_anything_starts(lockstep, cluster, flags, cause):
    (lockstep.folder / "bad").write_text("a slots=1\nb slots=two\n")
    assert cause in cluster("run", *flags, "--", "true", status=2).stderr
    assert not (lockstep.folder / "commands.log").exists()
