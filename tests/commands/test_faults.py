"""Our engines under real signals, strangers and tight limits."""

import contextlib
import json
import os
import random
import resource
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

METHODS = ["shm", "shm:ring", "tcp:ring", "tcp:tree", "tcp:hierarchical"]


def line_of(process):
    return json.loads(process.stdout.readline())


def start_ranks(lockstep, method, size, task="sum", timeout=120, wrapper=(), **popen):
    program = lockstep.build / "tests" / "commands" / "engine_rank"
    address = line_of(lockstep.start("store", program=program, stdin=subprocess.PIPE))["address"]
    common = {"SIZE": size, "STORE": address, "TOKEN": "token", "METHOD": method, "TIMEOUT": timeout}
    first, *rest = *wrapper, program, task
    ranks = []
    for rank in range(size):
        own = {**common, "RANK": rank, "HOST": rank % 2 if "hierarchical" in method else 0}
        env = {f"LOCKSTEP_{name}": str(value) for name, value in own.items()}
        ranks.append(lockstep.start(*rest, program=first, env=env, stdin=subprocess.PIPE, **popen))
    return ranks


def running_ranks(*arguments, **settings):
    ranks = start_ranks(*arguments, **settings)
    assert [line_of(rank) for rank in ranks] == [{"kind": "ready"}] * len(ranks)
    return ranks


def finish(ranks):
    ranks[0].stdin.write("stop\n")
    ranks[0].stdin.flush()
    assert [line_of(rank) for rank in ranks] == [{"kind": "finished"}] * len(ranks)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("victim", [0, 3])
def test_every_survivor_names_a_killed_rank(lockstep, method, victim):
    ranks = running_ranks(lockstep, method, 5)
    ranks.pop(victim).kill()
    for error in map(line_of, ranks):
        assert (error["code"], error["peer"]) == ("peer_lost", victim), error


@pytest.mark.parametrize("method", ["shm", "tcp:ring", "tcp:hierarchical"])
def test_every_rank_names_a_stopped_one_and_not_its_neighbour(lockstep, method):
    ranks = running_ranks(lockstep, method, 5, timeout=3)
    stopped = ranks.pop(2)
    stopped.send_signal(signal.SIGSTOP)
    errors = [line_of(rank) for rank in ranks]
    stopped.send_signal(signal.SIGCONT)
    for error in [*errors, line_of(stopped)]:
        assert (error["code"], error["peer"]) == ("timeout", 2), error


def listening_ports(pid, protocol):
    """As (address in hexadecimal, port)."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    rows = [row.split() for row in Path(f"/proc/{pid}/net/{protocol}").read_text().splitlines()[1:]]
    local = {row[1] for row in rows if f"socket:[{row[9]}]" in sockets and row[2].endswith(":0000")}
    return [(entry.split(":")[0], int(entry.split(":")[1], 16)) for entry in local]


def test_ranks_listen_on_loopback_and_ignore_strangers(lockstep):
    ranks = running_ranks(lockstep, "tcp", 3)
    noise = random.Random(1)
    claims_to_be_rank_1 = bytes(16) + struct.pack("<ii", 1, 0)
    with contextlib.ExitStack() as strangers:
        for rank in ranks:
            [(address, port)] = listening_ports(rank.pid, "tcp")
            [(notice_address, notice_port)] = listening_ports(rank.pid, "udp")
            assert address == notice_address == "0100007F"
            for greeting in [b"", b"GET /", claims_to_be_rank_1 + b"\xff" * 99, *[b""] * 80]:
                strangers.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(greeting)
            with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
                for length in range(400, 520):
                    datagrams.sendto(noise.randbytes(length), ("127.0.0.1", notice_port))
        finish(ranks)


def test_a_tiny_dev_shm_does_not_matter(lockstep):
    script = 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("mounting needs root")
    finish(running_ranks(lockstep, "shm", 2, wrapper=wrapper))


def test_too_little_shared_memory_is_an_error_and_no_signal(lockstep):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    ranks = start_ranks(lockstep, "shm", 2, preexec_fn=limit)
    assert "ulimit -f" in line_of(ranks[0])["message"]
    assert [rank.wait(60) for rank in ranks] == [1, 1]


@pytest.mark.parametrize("method", ["shm", "shm:bruck", "tcp"])
def test_memory_is_bounded_and_calls_allocate_nothing(lockstep, method):
    for cost in map(line_of, start_ranks(lockstep, method, 3, task="cost")):
        assert cost["extra_kib"] < 16 * 1024, "with a message of 48 MiB"
        assert cost["counted_at_all"]
        assert cost["allocations"] == 0
