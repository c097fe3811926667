import os
import shutil
import subprocess
import sys
from pathlib import Path

from samples import passing

PACKAGE = Path(__file__).parents[2] / "reports"


def python(*arguments, path, folder):
    environment = {**os.environ, "PYTHONPATH": str(path)}
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def test_the_installed_package_works_from_any_folder(results, tmp_path):
    source, site = shutil.copytree(PACKAGE, tmp_path / "source"), tmp_path / "site"
    offline = ("--no-index", "--no-deps", "--no-build-isolation")
    install = python("-m", "pip", "install", *offline, "--target", site, source, path="", folder=tmp_path)
    assert install.returncode == 0, install.stderr
    assert (site / "lockstep/results/schema.json").exists()
    run = results(passing())
    report = python("-m", "lockstep", "report", ".", path=site, folder=run)
    assert (report.returncode, report.stdout) == (0, f"{run}/report.html\n")


def test_without_matplotlib_the_other_formats_are_written_and_the_fix_is_named(results, tmp_path):
    report = python(
        "-S",
        "-m",
        "lockstep",
        "report",
        results(passing()),
        "--markdown",
        "v.md",
        path=PACKAGE,
        folder=tmp_path,
    )
    assert report.returncode == 2
    assert "pip install matplotlib Jinja2" in report.stderr
    assert (tmp_path / "v.md").read_text().startswith("# Lockstep: PASS")
