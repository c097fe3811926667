"""No secret reaches a file that a command leaves, and yet the job gets the true value."""

import sys
from pathlib import Path

JOB = (sys.executable, "-B", Path(__file__).with_name("restarting_job.py"))
BENCH = ("bench", "all_reduce", "-b", 8, "-e", 8, "-N", 1, "--time", 0.001, "--out", "out")


def stored(folder):
    return "".join(file.read_text(errors="replace") for file in folder.rglob("*") if file.is_file())


def test_a_variant_and_the_values_of_variables(lockstep):
    variables = {
        "NCCL_PROXY": "https://me:hunter2@host",
        "OMPI_MCA_mca_base_env_list": "HF_TOKEN=hunter2;UCX_TLS=rc",
        "NCCL_IB_PKEY": "0x8001",
    }
    lockstep(*BENCH, "--variant", "v=shm;NCCL_API_TOKEN=hunter2;NCCL_ALGO=Ring", env=variables)
    assert "hunter2" not in stored(lockstep.folder / "out")
    (environment,) = lockstep.records("out", "environment")
    assert "'v=shm;NCCL_API_TOKEN=…;NCCL_ALGO=Ring'" in environment["command"]
    assert environment["variables"]["NCCL_IB_PKEY"] == "0x8001"


def test_a_drills_command_and_the_command_that_repeats_it(lockstep):
    job = ("env", "HF_TOKEN=hunter2 and hunter3", *JOB, "gives_up")
    lockstep("drill", "--fault", "kill:0@3", "--out", "out", "--", *job, status=1)
    assert "hunter" not in stored(lockstep.folder / "out")
    assert " -- env 'HF_TOKEN=…' " in lockstep.records("out", "drill")[0]["repeat"]


def test_a_launcher_and_what_it_prints(lockstep):
    launcher = "sh -c 'echo cannot log in with --password hunter2 >&2; exit 9' {host} {command}"
    hosts = ("--hosts", "one,two", "--launcher", launcher)
    lockstep(*BENCH, *hosts, env={"LOCKSTEP_ADDRESS": "127.0.0.1"}, status=1)
    assert "hunter2" not in stored(lockstep.folder / "out")
    assert "cannot log in with --password …" in lockstep.records("out", "failure")[0]["message"]


def test_ranks_on_other_hosts_inherit_true_values_and_the_spool_does_not_keep_them(lockstep):
    variables = {"NCCL_API_TOKEN": "hunter2", "NCCL_PROXY": "https://me:hunter3@host", "NCCL_COMM_ID": "a:1"}
    (lockstep.folder / "spools").mkdir()
    launcher = f"env -i TMPDIR={lockstep.folder}/spools PATH=/usr/bin:/bin ON={{host}} sh -c {{command}}"
    script = """echo "TOKEN=$NCCL_API_TOKEN $NCCL_PROXY [$NCCL_COMM_ID]"
        until grep -rh TOKEN "$TMPDIR" > copy; do sleep 0.05; done"""
    done = lockstep(
        *("run", "--hosts", "one", "--launcher", launcher, "--", "sh", "-c", script),
        env={**variables, "LOCKSTEP_ADDRESS": "127.0.0.1"},
    )
    assert "TOKEN=hunter2 https://me:hunter3@host []" in done.stdout
    assert (lockstep.folder / "copy").read_text() == "[0] TOKEN=… https://…@host []\n"
