"""Whole scripts, each in processes of its own."""

import re
import shutil

import pytest
from installed import HERE, SOURCE, environment, launch

EXAMPLE = SOURCE / "examples/audit/train.py"


def test_ddp_as_the_manual_has_it(lockstep, tmp_path):
    page = (SOURCE / "docs/audit-your-job.md").read_text()
    shutil.copytree(EXAMPLE.parent, tmp_path / "examples/audit")
    printed = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        if not line.startswith("pip install"):
            status = 1 if "exits 1" in line else 0
            printed += lockstep("-c", line, program="bash", env=environment("ddp"), status=status).stdout
    for shown in re.findall(r"```text\n(.*?)```", page, re.S):
        assert shown in printed
    assert "dropped at the reset" in (tmp_path / "findings/report.html").read_text()


def test_ddp_restarted_by_torchrun(lockstep):
    launch(lockstep, "ddp", 2, HERE / "dying.py", EXAMPLE, "job", restarts=1)
    printed = lockstep("audit", "job").stdout
    assert "steps 1 to 63 on 2 ranks at the end, in 2 generations\n" in printed
    assert "the state came through 1 reset" in printed


@pytest.mark.parametrize("framework", ["ddp", "horovod"])
def test_odd_jobs_are_left_unharmed(lockstep, framework):
    lockstep("python", HERE / "odd_jobs.py", program="env", env=environment(framework))
    lockstep("audit", "jobs")
