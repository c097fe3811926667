"""Builds a Communicator of ranks that share one of PyTorch's stores."""

import ipaddress
import json
import os
import secrets
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import torch.distributed as dist

import lockstep


def polls(timeout: float) -> Iterator[None]:
    """Yields at once, and then ever less often until the timeout.

    PyTorch's own wait answers no Ctrl-C, and logs a warning each time that it runs out.
    """
    deadline = time.monotonic() + timeout
    pause = 0.0002
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, 0.05)
        yield


class Store:
    """A part of PyTorch's store, in the form that a Communicator takes."""

    def __init__(self, store: dist.Store, prefix: str) -> None:
        self._store = dist.PrefixStore(prefix, store)

    def set(self, key: str, value: bytes) -> None:
        self._store.set(key, value)

    def wait(self, key: str, timeout: float) -> bytes | None:
        for _ in polls(timeout):
            if self._store.check([key]):
                return bytes(self._store.get(key))
        return None

    def compare_and_swap(self, key: str, expected: bytes, desired: bytes) -> bytes:
        # For a key that was never set, PyTorch answers with what was expected.
        if expected and not self._store.check([key]):
            return b""
        return bytes(self._store.compare_set(key, expected, desired))


def connect(store: dist.Store, rank: int, size: int, timeout: float) -> lockstep.Communicator:
    """Collective. Ranks that all share a loopback interface listen only on that."""
    own_address = _address_towards(_host_of(store))
    introduction = json.dumps({"network": _network_identity(), "address": own_address}).encode()
    if rank == 0:
        fresh = _admit_all(store, size, introduction, timeout)
    else:
        fresh = _await_admission(store, rank, introduction, timeout)
    # Rank 0 gives up first, and says on whom.
    welcome = json.loads(fresh.wait("welcome", timeout + 1) or b'{"absent": 0}')
    if "absent" in welcome:
        raise _absence(welcome["absent"], timeout)

    address = os.environ.get("LOCKSTEP_ADDRESS", "")
    if not address and welcome["spans_hosts"]:
        address = os.environ.get("GLOO_SOCKET_IFNAME") or own_address or _address_by(welcome["landmark"])
    return lockstep.Communicator(
        rank,
        size,
        fresh,
        timeout=timeout,
        address=address,
        method=os.environ.get("LOCKSTEP_METHOD", ""),
        host=os.environ.get("LOCKSTEP_HOST", ""),
        tuning=os.environ.get("LOCKSTEP_TUNING", ""),
    )


# A job that torchrun restarts finds its old keys in the store. So each rank asks under a random name of its
# own, and rank 0 answers there with a new prefix.
def _admit_all(store: dist.Store, size: int, introduction: bytes, timeout: float) -> Store:
    shared, prefix = Store(store, "lockstep"), secrets.token_hex(16)
    fresh = Store(store, prefix)
    members = {0: json.loads(introduction)}
    for _ in polls(timeout):
        for rank in set(range(size)) - members.keys():
            if theirs := fresh.wait(f"introduction/{rank}", 0):
                members[rank] = json.loads(theirs)
            elif name := shared.wait(f"request/{rank}", 0):
                shared.set(name.decode(), prefix.encode())
        if len(members) == size:
            break
    if len(members) < size:
        welcome = {"absent": min(set(range(size)) - members.keys())}
    else:
        welcome = {
            "spans_hosts": len({member["network"] for member in members.values()}) > 1,
            "landmark": max(member["address"] for member in members.values()),
        }
    fresh.set("welcome", json.dumps(welcome).encode())
    return fresh


def _await_admission(store: dist.Store, rank: int, introduction: bytes, timeout: float) -> Store:
    shared, name = Store(store, "lockstep"), secrets.token_hex(16)
    shared.set(f"request/{rank}", name.encode())
    prefix = shared.wait(name, timeout)
    if prefix is None:
        raise _absence(0, timeout)
    fresh = Store(store, prefix.decode())
    fresh.set(f"introduction/{rank}", introduction)
    return fresh


def _absence(rank: int, timeout: float) -> lockstep.Error:
    return lockstep.TimeoutError(f"rank {rank} did not join the process group within {timeout:g} s", rank)


def _network_identity() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/net")


def _host_of(store: dist.Store) -> str:
    """Empty for a store that is on no network, such as a file."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return str(store.host) if isinstance(store, dist.TCPStore) else ""


def _address_towards(host: str) -> str:
    """The address from which this host would reach another. Empty for loopback. It sends nothing."""
    try:
        candidates = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM) if host else []
    except OSError:
        return ""
    for family, kind, _, _, target in candidates:
        try:
            with socket.socket(family, kind) as probe:
                probe.connect(target)
                address = ipaddress.ip_address(probe.getsockname()[0])
        except OSError:
            continue
        if not address.is_loopback and not (address.version == 6 and address.is_link_local):
            return str(address)
    return ""


def _address_by(landmark: str) -> str:
    """For a rank that reached the store over loopback or a file. A landmark is some other rank's address."""
    address = _address_towards(landmark) or _address_towards(socket.gethostname())
    if not address:
        raise lockstep.InvalidArgumentError(
            f"the job spans hosts, but the name of this one, {socket.gethostname()}, has no address that the "
            "others could reach; set LOCKSTEP_ADDRESS to an address, an interface or a subnet"
        )
    return address
