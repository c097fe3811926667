"""ci/includes.py, on a small tree with planted faults."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "ci" / "includes.py"
CLEAN = {
    "low/one.hpp": "#pragma once\ninline int one() { return 1; }\n",
    "high/two.hpp": '#pragma once\n#include "low/one.hpp"\ninline int two() { return 2 * one(); }\n',
    "high/a.cpp": '#include "low/one.hpp"\n#include "high/two.hpp"\nint a() { return two(); }\n',
    "high/b.cpp": '#include "low/one.hpp"\nint b() { return one(); }\n',
}


def check(tree, changes):
    files = {**CLEAN, **changes}
    united = tree / "build/unity.cxx"
    command = ["c++", f"-I{tree}", "-o", str(tree / "build/unity.o"), "-c", str(united)]
    generated = {
        "build/unity.cxx": f'#include "{tree}/high/a.cpp"\n#include "{tree}/high/b.cpp"\n',
        "build/compile_commands.json": json.dumps([{"command": " ".join(command), "file": str(united)}]),
    }
    for name, text in {**files, **generated}.items():
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_text(text)
    (tree / "ci").mkdir()
    shutil.copy(SCRIPT, tree / "ci")
    # The united file hides each of these faults.
    subprocess.run(command, check=True, timeout=60)
    return subprocess.run(
        [sys.executable, tree / "ci/includes.py", *files], capture_output=True, text=True, timeout=60
    )


def test_a_clean_tree_passes(tmp_path):
    done = check(tmp_path, {})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"high/b.cpp": "int b() { return one(); }\n"}, "b.cpp does not compile alone"),
        ({"high/two.hpp": "inline int two() { return 2 * one(); }\n"}, "two.hpp does not compile alone"),
        ({"low/three.hpp": '#include "high/two.hpp"\n'}, "These folders include each other"),
    ],
)
def test_a_planted_fault_is_named(tmp_path, changes, complaint):
    done = check(tmp_path, changes)
    assert done.returncode == 1
    assert complaint in done.stderr
