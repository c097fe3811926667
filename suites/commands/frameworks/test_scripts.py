"""Whole scripts, each in processes of its own."""

import pytest
from conftest import BUILD
from installed import HERE, environment
from pages import follow


def test_ddp_as_the_manual_has_it(lockstep, tmp_path):
    variables = {**environment("ddp"), "PYTHONPATH": ""}
    lockstep("--install", BUILD, "--prefix", tmp_path / "prefix", program="cmake")
    printed = follow(lockstep, tmp_path / "prefix", "audit-your-job.md", variables)
    assert "steps 1 to 1050 on 2 ranks at the end, in 2 generations\n" in printed
    assert "the state came through 1 reset" in printed
    assert "dropped at the reset" in (tmp_path / "findings/report.html").read_text()


@pytest.mark.parametrize("framework", ["ddp", "horovod"])
def test_odd_jobs_are_left_unharmed(lockstep, framework):
    lockstep("python", HERE / "odd_jobs.py", program="env", env=environment(framework))
    lockstep("audit", "jobs")
