"""Other people's launchers, as the tests start them. Open MPI 5 and torchrun are optional."""

import os
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from built import BUILD, has_method

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
OPEN_MPI_5 = os.environ.get("LOCKSTEP_OPENMPI5", BUILD / "peers/openmpi5")
# The flags that make a command use each library.
MPIS = {
    "openmpi": ("--method", "mpi"),
    "openmpi5": ("--method", "mpi", "--library", OPEN_MPI_5),
    "hydra": ("--method", "mpich"),
}
PROGRAMS = {
    "openmpi": "mpirun.openmpi",
    "openmpi5": f"{OPEN_MPI_5}/bin/mpirun",
    "hydra": "mpiexec.hydra",
    "torchrun": f"{BUILD}/pytorch-venv/bin/torchrun",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find(launcher):
    return shutil.which(PROGRAMS[launcher]) or pytest.skip(f"{PROGRAMS[launcher]} is not installed")


def under(lockstep, launcher, ranks, *command, env=None, start=False, **settings):
    """Runs a command as that many ranks on this host, or with `start` only starts it."""
    if launcher == "torchrun":
        flags = ("--master-addr=127.0.0.1", f"--master-port={free_port()}", f"--nproc-per-node={ranks}")
        flags += ("--no-python",)
    else:
        flags = ("-n", ranks, *(() if launcher == "hydra" else ("--oversubscribe", "--bind-to", "none")))
    call = lockstep.start if start else lockstep
    return call(*flags, *command, program=find(launcher), env={**OPEN_MPI, **(env or {})}, **settings)


def across(lockstep, network, launcher, slots, *command, env=None, **settings):
    """Runs a command from the first host, as `slots` ranks on each, with a stand-in for ssh."""
    agent = network.folder / "rsh"
    agent.write_text(
        f'#!/bin/sh\nhost=$1\nshift\nexec {shlex.quote(str(network.enter))} "$host" sh -c "$*"\n'
    )
    agent.chmod(0o755)
    hosts = ",".join(f"{host}:{slots}" for host in network.hosts)
    if launcher == "hydra":
        flags = ("-launcher", "rsh", "-launcher-exec", agent, "-hosts", hosts)
    else:
        flags = ("--host", hosts, "--bind-to", "none")
    agents = dict.fromkeys(("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"), str(agent))
    variables = {**OPEN_MPI, **agents, **(env or {})}
    words = (network.hosts[0], find(launcher), *flags, "-n", slots * len(network.hosts), *command)
    return lockstep(*words, program=network.enter, env=variables, **settings)


def has_mpi(name):
    return has_method(MPIS[name][1]) and (name != "openmpi5" or Path(PROGRAMS[name]).exists())
