"""PyTorch's own tests of torch.distributed, on its Gloo and on our back end."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

SUITE = Path(__file__).with_name("pytorchs_suite.py")
# docs/reference/python.md says why.
NOT_PASSED = {"test_ddp_logging_data_cpu"}


def passed(lockstep, backend, ranks):
    variables = {"UNDER_TEST": backend, "BACKEND": "gloo", "WORLD_SIZE": str(ranks), "INIT_METHOD": "file://"}
    flags = ("-p", "no:cacheprovider", "--noconftest", f"--junitxml={backend}.xml")
    lockstep("-m", "pytest", *flags, SUITE, program="python", env=variables, status=None, timeout=1400)
    cases = ElementTree.parse(lockstep.folder / f"{backend}.xml").iter("testcase")
    return {case.get("name") for case in cases if len(case) == 0}


# Some of its tests need exactly 4 ranks, and some 8 or more.
@pytest.mark.parametrize("ranks", [4, 8])
def test_we_pass_what_gloo_passes(lockstep, ranks):
    theirs, ours = passed(lockstep, "gloo", ranks), passed(lockstep, "lockstep", ranks)
    print(f"{ranks} ranks: Gloo passes {len(theirs)}, and Lockstep {len(ours)}")
    assert len(theirs) > 80 and theirs - ours == NOT_PASSED
