"""How a recorder learns its rank from a launcher's variables."""

import os
import re
import struct
import sys
from pathlib import Path

import pytest
from built import PYTHON_PACKAGE

sys.path.insert(0, str(PYTHON_PACKAGE))
from lockstep.recording.world import LAUNCHERS, current_world

ROOT = Path(__file__).parents[2]
RANK_VARIABLE = re.compile(r'"((?:[A-Z0-9]+_)*(?:RANK|[A-Z]*RANKID|PROCID))"')
OURS = {rank for rank, _ in LAUNCHERS}


def test_the_recorders_know_every_launcher_that_the_library_does():
    source = (ROOT / "collectives/communicator/foreign_launch.cpp").read_text()
    # The library reads a rank with one of these two calls. It looks at other variables only to refuse them.
    calls = re.findall(r"(?:placed_by|launchers_integer)\([^;]*", source)
    assert set(RANK_VARIABLE.findall("".join(calls))) == OURS - {"LOCKSTEP_RANK", "HOROVOD_RANK"}
    assert set(re.findall(r'placed_by\([^;]*?"(\w+)", "(\w+)"\)', source)) <= set(LAUNCHERS)


def test_no_other_module_reads_a_rank_variable():
    files = [*ROOT.glob("reports/lockstep/**/*.py"), *ROOT.glob("python/lockstep/**/*.py")]
    assert [file.name for file in files if RANK_VARIABLE.search(file.read_text())] == ["world.py"]


@pytest.mark.parametrize(
    ("variables", "version", "world"),
    [({}, 5, (2, 3)), ({"PMI_SIZE": "4"}, None, (2, 4)), ({"WORLD_SIZE": "4"}, 99, (2, 4)), ({}, 99, (0, 1))],
)
def test_cray_pals_gives_the_size_in_a_file_or_a_variable(monkeypatch, tmp_path, variables, version, world):
    if version:
        tables = (*[0] * 6, 12, 160, 3, 68, 196, 1)
        (tmp_path / "apinfo").write_bytes(struct.pack("iN" + "NNi" * 4, version, 0, *tables))
    job = {"PALS_RANKID": "2", "PALS_APINFO": str(tmp_path / "apinfo"), **variables}
    monkeypatch.setattr(os, "environ", job)
    assert current_world() == world
