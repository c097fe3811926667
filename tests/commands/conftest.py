"""Drives the built `lockstep` as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import time

import networks
import pytest
import training_runs
from built import BUILD, need_models


class Lockstep:
    """Runs the program in a test's own folder. `env` adds to the environment."""

    def __init__(self, folder):
        self.build = BUILD
        self.path = BUILD / "bin" / "lockstep"
        self.folder = folder
        self._started = []

    def start(self, *arguments, env=None, program=None, **popen):
        """Starts it in a process group of its own, which is killed when the test ends."""
        settings = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in (program or self.path, *arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            text=True,
            errors="replace",
            **{"start_new_session": True, **settings, **popen},
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, status=0, timeout=200, **settings):
        """Runs it to its end and asserts its exit status, unless that is None."""
        process = self.start(*arguments, **settings)
        stdout, stderr = process.communicate(timeout=timeout)
        assert status in (None, process.returncode), f"exit status {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def records(self, out, kind=None):
        """The records that a run left in the folder `out`: all, or those of one kind."""
        lines = (self.folder / out / "results.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if kind in (None, record["kind"])]

    def bad_host(self, plan):
        """The variables that plant a fault of bad_host.c, such as "node2 flip"."""
        return {"LD_PRELOAD": str(BUILD / "tests" / "commands" / "bad_host.so"), "BAD_HOST": plan}

    def interrupt_once_there(self, process, name):
        """Presses Ctrl-C once the run has made the named file, and returns what it printed."""
        deadline = time.monotonic() + 100
        while not (self.folder / name).exists():
            assert process.poll() is None and time.monotonic() < deadline, f"{name} never appeared"
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        return process.communicate(timeout=100)[0]

    def close(self):
        for process in self._started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@pytest.fixture
def lockstep(tmp_path):
    with contextlib.closing(Lockstep(tmp_path)) as program:
        yield program


@pytest.fixture
def network(tmp_path):
    """Has no hosts until add_hosts()."""
    if reason := networks.why_unavailable():
        pytest.skip(reason)
    with contextlib.closing(networks.Network(tmp_path)) as made:
        yield made


@pytest.fixture
def unreliable():
    """The flags that select unreliable_plugin.c."""
    return ("--plugin", BUILD / "tests" / "commands" / "unreliable_plugin.so", "--ranks", 1)


@pytest.fixture
def training_data(lockstep):
    """A folder `data`, whose epochs are 7 steps of training_runs.QUICK, the last of them short."""
    need_models()
    return training_runs.write_images(lockstep.folder / "data", 40)
