"""Ranks in user namespaces of their own, as under rootless Apptainer, and systems as old as RHEL 8."""

import ctypes
import errno
import struct
import subprocess
from pathlib import Path

import pytest
from built import CACHE
from launchers import under
from test_faults import line_of, running_ranks

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def container():
    words = ("unshare", "--user", "--map-root-user")
    if subprocess.run([*words, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this system makes no user namespaces")
    return words


def test_ranks_in_separate_containers_share_memory(lockstep, container):
    output = under(lockstep, "hydra", 3, *container, lockstep.build / "test-bin" / "foreign_rank").stdout
    assert sorted(output.splitlines()) == [f"rank {rank} of 3 on shm: sum 3" for rank in range(3)]


def test_ranks_in_separate_containers_allocate_shared_buffers(lockstep, container):
    program = lockstep.build / "test-bin" / "guest_rank"
    assert lockstep("run", "--method", "shm", "--", *container, program, "closed").stderr.count("done") == 2


def forget_pidfd_open():
    """A seccomp filter makes the kernel answer as one before Linux 5.3 does."""
    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    pidfd_open, with_errno, allow = 434, 0x50000, 0x7FFF0000
    rules = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, pidfd_open),
        (answer, 0, 0, with_errno | errno.ENOSYS),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    assert prctl(set_seccomp, ctypes.c_ulong(by_filter), program) == 0


@pytest.mark.parametrize("is_reaped", [False, True])
def test_a_death_is_noticed_without_pidfd_open(lockstep, is_reaped):
    ranks = running_ranks(lockstep, "shm", 3, timeout=20, preexec_fn=forget_pidfd_open)
    victim = ranks.pop(1)
    victim.kill()
    if is_reaped:
        victim.wait()
    for error in map(line_of, ranks):
        assert (error["code"], error["peer"]) == ("peer_lost", 1), error


def test_it_compiles_with_headers_that_lack_pidfd_open(tmp_path):
    (tmp_path / "sys").mkdir()
    (tmp_path / "sys" / "syscall.h").write_text(
        "#include_next <sys/syscall.h>\n#undef SYS_pidfd_open\n#undef __NR_pidfd_open\n"
    )
    sources = [file for room in ("lib", "collectives", "launch") for file in (ROOT / room).rglob("*.cpp")]
    users = [file for file in sources if "pidfd_open" in file.read_text()]
    assert users
    folders = (ROOT, ROOT / "lib" / "include", ROOT / "collectives" / "include")
    flags = ["-std=c++20", "-fsyntax-only", "-isystem", tmp_path, *(f"-I{folder}" for folder in folders)]
    subprocess.run([CACHE["CMAKE_CXX_COMPILER"], *flags, *users], check=True, timeout=200)
