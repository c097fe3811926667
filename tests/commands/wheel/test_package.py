"""The wheel as a whole: alone in a new environment, and beside PyTorch."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from built import HAS_MODELS, need_method
from pages import follow

import lockstep as ls

SOURCE = Path(__file__).resolve().parents[3]
PACKAGE = Path(ls.__file__).parent


def test_the_guide_to_pytorch(lockstep):
    follow(lockstep, PACKAGE, "guides/pytorch.md")


def test_the_references_example(lockstep):
    follow(lockstep, PACKAGE, "reference/python.md")


def test_it_qualifies_this_host_from_a_new_environment_with_no_compiler(lockstep, tmp_path):
    (wheel,) = SOURCE.glob("build-wheel/dist/*.whl")
    lockstep("-m", "venv", "venv", program=sys.executable)
    programs = tmp_path / "venv/bin"
    alone = {"PATH": str(programs)}
    lockstep("install", "--only-binary=:all:", wheel, program=programs / "pip", env=alone, timeout=600)
    flags = ("--method", "shm", "--out", "out")
    lockstep("qualify", *flags, program=programs / "lockstep", env=alone, timeout=600)
    assert "PASS" in (tmp_path / "out/report.html").read_text()
    assert bool(lockstep.records("out", "training")) == HAS_MODELS


def test_it_takes_from_the_system_only_what_every_linux_has():
    allowed = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so\.")
    for file in [*PACKAGE.glob("bin/*"), *PACKAGE.rglob("*.so")]:
        loaded = re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", file], text=True, timeout=60))
        outside = [name for name, path in loaded if not path.startswith(str(PACKAGE))]
        assert [name for name in outside if not allowed.match(name)] == [], file


@pytest.mark.parametrize(
    ("imports", "method"), [("torch, lockstep._native", "gloo"), ("lockstep._native, torch", "shm")]
)
def test_it_loads_beside_pytorchs_own_libraries(lockstep, imports, method):
    """PyTorch holds fmt, oneDNN, OpenMP and Gloo."""
    need_method(method)
    script = f"""import {imports}
comm = lockstep.Communicator.from_environment()
result = torch.conv2d(torch.ones(8, 8, 32, 32), torch.ones(8, 8, 3, 3))
comm.all_reduce(result)
assert (result == 144).all()
comm.broadcast(result, 7)"""
    run = lockstep("run", "--ranks", 2, "--method", method, "--", "python", "-c", script, status=1)
    assert "InvalidArgumentError" in run.stderr and "AssertionError" not in run.stderr


def test_a_cpp_program_links_the_library_in_it(lockstep):
    example = PACKAGE / "share/doc/lockstep/examples/elastic"
    lockstep("-S", example, "-B", "build", f"-DCMAKE_PREFIX_PATH={PACKAGE}", program="cmake")
    lockstep("--build", "build", program="cmake")
    assert (
        "30 steps" in lockstep("run", "--ranks", 2, "--", "build/elastic_fit", 30, program="lockstep").stdout
    )


def parameters(function):
    return [it.arg for it in (*function.args.args, *function.args.kwonlyargs) if it.arg != "self"]


@pytest.mark.parametrize(
    "name", ["Communicator", "AsynchronousCalls", "Request", "Accumulator", "ElasticGroup", "Sampler"]
)
def test_the_stubs_have_the_bindings_members_and_parameters(name):
    stubs = ast.parse((PACKAGE / "_native.pyi").read_text()).body
    bodies = {it.name: it.body for it in stubs if isinstance(it, ast.ClassDef)}
    body = bodies[name] + (bodies["_Calls"] if name in ("Communicator", "AsynchronousCalls") else [])
    declared = {
        it.name: parameters(it) for it in body if isinstance(it, ast.FunctionDef) and it.name[0] != "_"
    }
    bound = {}
    for member, value in vars(getattr(ls._native, name)).items():
        if member[0] != "_":
            signature = getattr(value, "fget", value).__nb_signature__[0][0]
            # A property has no name there, and a default is a backslash and a number.
            text = "def f" + signature[signature.index("(") :].replace("\\", "") + ": ..."
            bound[member] = parameters(ast.parse(text).body[0])
    assert declared == bound


def test_the_stubs_find_a_users_mistake(lockstep, tmp_path):
    (tmp_path / "user.py").write_text(
        "import lockstep, numpy\n"
        "comm = lockstep.Communicator.from_environment(timeout=5)\n"
        "comm.asynchronous.all_reduce(numpy.ones(2), 'max').wait()\n"
        "comm.all_reduce(numpy.ones(2), 'mean')\n"
    )
    errors = lockstep("-m", "mypy", "--strict", "user.py", program="python", status=1).stdout
    assert re.findall(r"user.py:(\d+): error", errors) == ["4"]
