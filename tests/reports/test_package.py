import ast
import graphlib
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


def test_folders_import_each_other_one_way_only():
    uses = {}
    for file in PACKAGE.glob("lockstep/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            )
            for name in names:
                parts = f"{getattr(node, 'module', '')}.{name}".strip(".").split(".")
                if parts[0] == "lockstep":
                    folder = PACKAGE.joinpath(*parts[:2])
                    uses.setdefault(file.parent, set()).add(folder if folder.is_dir() else folder.parent)
    order = graphlib.TopologicalSorter(
        {folder: used - {folder} for folder, used in uses.items()}
    ).static_order()
    assert next(order).name == "support"


def test_no_module_of_a_recorder_evaluates_its_annotations():
    """The recorders run on Python 3.9, where `float | None` raises."""
    listing = "import sys, lockstep.numpy; print(*sys.modules)"
    names = python("-B", "-c", listing, path=PACKAGE, folder=PACKAGE).stdout.split()
    files = {PACKAGE / f"{name.replace('.', '/')}.py" for name in names if name.startswith("lockstep.")}
    files = {
        *filter(Path.is_file, files),
        PACKAGE / "lockstep/torch.py",
        *PACKAGE.glob("*/recording/[a-z]*.py"),
    }
    assert PACKAGE / "lockstep/support/text.py" in files
    assert [file.name for file in files if "from __future__ import annotations" not in file.read_text()] == []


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
    table = python("-S", "-m", "lockstep", "report", "run", "--table", path=PACKAGE, folder=tmp_path)
    assert (table.returncode, table.stdout.split()[:3]) == (0, ["method", "verdict", "latency"])
    assert "no page was written" in table.stderr
