"""Each known vendor bug is confirmed by a program that uses none of our code."""

import json
import shutil
from pathlib import Path

import pytest
from built import has_gpu, library_version

FOLDER = Path(__file__).resolve().parents[2] / "suites" / "conformance" / "vendor_bugs"
BUGS = json.loads((FOLDER / "known.json").read_text())["bugs"]
METHODS = {"Open MPI": "mpi", "MPICH": "mpich", "Gloo": "gloo", "NCCL": "nccl"}
LAUNCHERS = {
    "Open MPI": [
        "mpirun.openmpi",
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,vader",
        "-n",
        2,
    ],
    "MPICH": ["mpirun.mpich", "-n", 2],
    "Gloo": [],
    "NCCL": [],
}


def numbers(version):
    return [int(part) for part in version.split(".")]


def test_every_entry_has_a_reproducer_and_a_row_in_the_manual():
    sources = [*FOLDER.glob("*.c"), *FOLDER.glob("*.cpp")]
    assert sorted(source.stem for source in sources) == sorted(bug["id"] for bug in BUGS)
    assert not [source for source in sources if "lockstep" in source.read_text().lower()]
    manual = (FOLDER.parents[2] / "docs/reference/vendor-bugs.md").read_text()
    assert [bug["id"] for bug in BUGS if f"`{bug['id']}`" not in manual] == []
    assert all(bug["touches"] and bug["avoid"] for bug in BUGS)


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug["id"])
def test_the_reproducer_and_the_checker_both_show_it(lockstep, bug):
    method = bug.get("methods", [METHODS[bug["library"]]])[0]
    if method == "nccl" and not has_gpu():
        pytest.skip("there is no GPU")
    version = library_version(method)
    command = [*LAUNCHERS[bug["library"]], lockstep.build / "reproducers" / bug["id"]]
    if not version or not all(map(shutil.which, LAUNCHERS[bug["library"]][:1])):
        pytest.skip(f"{bug['library']} is not installed as Debian installs it")
    if not numbers(bug["from"]) <= numbers(version) <= numbers(bug["through"]):
        pytest.skip(f"this is {bug['library']} {version}")
    if "cpu_flag" in bug and bug["cpu_flag"] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU has no {bug['cpu_flag']}")

    lockstep("check", "--method", method, "--case", bug["example"], "--allow", bug["id"], "--out", "out")
    (loaded,) = lockstep.records("out", "method")
    assert (loaded["library"], loaded["version"]) == (bug["library"], version)
    if not bug.get("intermittent"):
        assert [finding["known_bug"] for finding in lockstep.records("out", "finding")] == [bug["id"]]

    lockstep(*command[1:], "control", program=command[0])
    shown = lockstep(*command[1:], program=command[0], status=None)
    assert shown.returncode != 0, "it no longer reproduces"
    assert "crash" in bug["symptoms"] or "BUG" in shown.stdout, shown.stderr
