"""`pip install` from a git URL, which builds everything in a folder of pip's."""

import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]


def commit_the_source(folder):
    """As it is now, and not as it was last committed."""
    git = [
        "git",
        f"--git-dir={folder}",
        f"--work-tree={SOURCE}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test",
    ]
    subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True, timeout=60)
    for words in (["add", "--all"], ["commit", "--quiet", "--message=test"]):
        subprocess.run([*git, *words], check=True, timeout=60)
    return f"git+{folder.as_uri()}"


def test_it_names_what_is_missing_and_then_installs_all_that_can_be_built(lockstep, tmp_path):
    url = commit_the_source(tmp_path / "source.git")
    lockstep("-m", "venv", "venv", program=sys.executable)
    programs = tmp_path / "venv/bin"
    hidden = {"CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"}
    refusal = lockstep("install", url, program=programs / "pip", env=hidden, status=1, timeout=600).stderr
    assert "apt-get install libhwy-dev libcli11-dev\n" in refusal

    lockstep("install", url, program=programs / "pip", timeout=2400)
    listings = [lockstep("methods", program=it).stdout for it in (programs / "lockstep", lockstep.path)]
    installed, built = ([line.split()[:3] for line in listing.splitlines()] for listing in listings)
    assert installed == built
    lockstep("check", "--method", "shm", "--out", "out", program=programs / "lockstep")
    lockstep("report", "out", program=programs / "lockstep")
    script = "import lockstep, lockstep.numpy; print(lockstep.Communicator.from_environment().size)"
    ranks = lockstep(
        "run", "--ranks", 2, "--", programs / "python", "-c", script, program=programs / "lockstep"
    )
    assert sorted(ranks.stdout.splitlines()) == ["[0] 2", "[1] 2"]
