import ast
import graphlib
import os
import subprocess
import sys
from pathlib import Path

from samples import passing

PACKAGE = Path(__file__).parents[2] / "reports"
HALVES = (PACKAGE, PACKAGE.with_name("python"))


def python(*arguments, path, folder):
    environment = {**os.environ, "PYTHONPATH": str(path)}
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def test_folders_import_each_other_one_way_only():
    files = {file: file.relative_to(half) for half in HALVES for file in half.glob("lockstep/**/*.py")}
    folders, uses = {name.parent for name in files.values()}, {}
    for file, name in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
                target = Path(*f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split("."))
                # The package's top holds only entry points, and the errors and the binding that all use.
                used = next((it for it in (target, *target.parents) if it in folders), None)
                if used and len(used.parts) > 1 and used != name.parent:
                    uses.setdefault(name.parent, set()).add(used)
    order = [folder.name for folder in graphlib.TopologicalSorter(uses).static_order()]
    assert order.index("support") < order.index("recording") < order.index("torch") > order.index("backend")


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
