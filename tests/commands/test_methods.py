"""`lockstep methods`, and plug-ins from outside the tree."""

import shutil
import subprocess
from pathlib import Path

import pytest
from built import need_method

ROOT = Path(__file__).resolve().parents[2]
HEADERS = ROOT / "collectives" / "include"
EXAMPLE = ROOT / "examples" / "plugin"


def listing(lockstep, *arguments, **settings):
    lines = lockstep("methods", *arguments, **settings).stdout.splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def library_of(lockstep, method):
    need_method(method)
    lockstep("methods", "--method", method, "--out", method)
    return Path(lockstep.records(method, "method")[0]["path"])


def altered_example(folder, old="", new=""):
    source = (EXAMPLE / "postbox.c").read_text()
    assert old in source
    (folder / "altered.c").write_text(source.replace(old, new, 1))
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{HEADERS}", "altered.c", "-o", "altered.so"], cwd=folder, check=True
    )
    return "altered.so"


def test_lists_every_engine_and_algorithm(lockstep):
    methods = listing(lockstep, "--out", "out")
    assert {"shm", "tcp", "shm:ring", "tcp:tree", "mpi", "mpich", "gloo", "gloo:bcube"} <= set(methods)
    assert methods["shm"].startswith("Lockstep")
    assert [record["method"] for record in lockstep.records("out", "method")] == list(methods)


def test_an_unknown_method_is_refused_with_the_valid_ones(lockstep):
    assert "gloo:ring_chunked" in lockstep("methods", "--method", "gloo:rung", status=2).stderr


def test_a_plugin_that_was_not_built_says_what_to_install(lockstep):
    alone = shutil.copy(lockstep.path, lockstep.folder)
    assert "libgloo-dev" in listing(lockstep, "--method", "gloo", program=alone, status=77)["gloo"]


@pytest.mark.parametrize(
    ("method", "name"), [("mpi", "libmpi.so.40"), ("mpich", "libmpi.so.12"), ("gloo", "libgloo.so.0")]
)
def test_another_build_is_chosen_by_file_prefix_or_search_path(lockstep, method, name):
    prefix = lockstep.folder.resolve() / "another build"
    (prefix / "lib").mkdir(parents=True)
    copy = shutil.copy(library_of(lockstep, method), prefix / "lib" / name)
    for choice in (copy, prefix, "another build"):
        assert str(copy) in listing(lockstep, "--method", method, "--library", choice)[method]
    assert str(copy) in listing(lockstep, env={"LD_LIBRARY_PATH": str(prefix / "lib")})[method]


def test_the_launcher_is_the_one_beside_the_library(lockstep):
    for folder in ("lib", "bin"):
        (lockstep.folder / folder).mkdir()
    shutil.copy(library_of(lockstep, "mpi"), lockstep.folder / "lib" / "libmpi.so.40")
    launcher = lockstep.folder.resolve() / "bin" / "mpirun"
    launcher.touch(mode=0o755)
    assert listing(lockstep, "--method", "mpi", "--library", ".")["mpi"].endswith(f"started by {launcher}")

    launcher.unlink()
    found = listing(lockstep, "--method", "mpi", "--library", ".", env={"PATH": "/nowhere"}, status=77)
    assert "its launcher" in found["mpi"]


@pytest.mark.parametrize(("method", "other"), [("mpi", "mpich"), ("mpich", "mpi"), ("gloo", "mpi")])
def test_a_library_with_another_abi_is_refused(lockstep, method, other):
    library_of(lockstep, method)
    found = listing(lockstep, "--method", method, "--library", library_of(lockstep, other), status=77)
    assert f"does not have the ABI that {method} needs" in found[method]


def test_a_library_that_is_none_is_bad_input(lockstep):
    library_of(lockstep, "mpi")
    (lockstep.folder / "notes.txt").write_text("not a library")
    for name in ("missing.so", "notes.txt"):
        assert name in lockstep("methods", "--library", name, status=2).stderr


def test_the_example_builds_outside_the_tree_and_passes_the_check(lockstep):
    shutil.copytree(EXAMPLE, lockstep.folder / "source")
    settings = [f"-DCMAKE_PREFIX_PATH={HEADERS.parent}", "-DCMAKE_C_FLAGS=-Wall -Wextra -pedantic -Werror"]
    lockstep("-S", "source", "-B", "built", *settings, program="cmake")
    lockstep("--build", "built", program="cmake")
    assert "postbox.so" in listing(lockstep, "--plugin", "built/postbox.so")["postbox"]

    lockstep("check", "--plugin", "built/postbox.so", "--ranks", 3, "--budget", 3, "--out", "out")
    passed = [record for record in lockstep.records("out", "check") if record["status"] == "pass"]
    assert ("postbox", "all_reduce", "float32") in {
        (r["method"], r["collective"], r["dtype"]) for r in passed
    }


def test_the_check_fails_a_plugin_that_is_wrong(lockstep):
    plugin = altered_example(lockstep.folder, "sums[i] + values[i]", "sums[i] - values[i]")
    lockstep("check", "--plugin", plugin, "--ranks", 2, "--budget", 0.1, "--out", "out", status=1)
    assert "fail" in {record["status"] for record in lockstep.records("out", "check")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= LOCKSTEP_PLUGIN_VERSION", "= 99", "has interface version 99, but Lockstep"),
        ("lockstep_plugin_entry", "another_name", "is not a Lockstep plug-in"),
        (".struct_size = sizeof plugin,", "", "must set struct_size"),
        (".run = run,", "", "has no run()"),
        ('"postbox"', '"Post Box"', "lower-case letters"),
        ('"postbox"', '"mpi"', "give it another name"),
    ],
)
def test_a_faulty_plugin_is_refused(lockstep, old, new, message):
    plugin = altered_example(lockstep.folder, old, new)
    for command in ("methods", "check"):
        assert message in lockstep(command, "--plugin", plugin, status=2).stderr


def test_a_missing_plugin_is_refused(lockstep):
    assert "missing.so" in lockstep("methods", "--plugin", "missing.so", status=2).stderr


def test_fields_past_the_struct_size_are_not_read(lockstep):
    older = ".struct_size = offsetof(lockstep_plugin, flags), .algorithms = (void*)1, .describe = (void*)1,"
    plugin = altered_example(lockstep.folder, ".struct_size = sizeof plugin,", older)
    assert "altered.so" in listing(lockstep, "--plugin", plugin)["postbox"]


def test_a_library_that_crashes_is_unavailable_and_the_rest_are_listed(lockstep):
    plugin = altered_example(lockstep.folder, ".run = run,", ".run = run, .describe = (void*)abort,")
    methods = listing(lockstep, "--plugin", plugin)
    assert methods["postbox"].startswith("unavailable: loading it crashed")
    assert "shm" in methods
