import json
from collections import namedtuple

import pytest

from lockstep.__main__ import main

Finished = namedtuple("Finished", "status out err")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a scratch folder. A new process takes a second."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run


@pytest.fixture
def results(tmp_path):
    """Writes records as a run's folder."""

    def write(records, name="run"):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        (folder / "results.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return folder

    return write
