"""Times allreduce across simulated hosts: network namespaces on this machine, with rate-limited links.

Usage, as root: python3 bench/networks.py [--only hierarchy|line-rate] [--rounds N]
The variants take turns, and each figure is the median over the rounds. See docs/reference/performance.md.
"""

import argparse
import contextlib
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PERF = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve() / "bin" / "all_reduce_perf"
CONGESTION_CONTROL = Path("/proc/sys/net/ipv4/tcp_congestion_control")
sys.path.insert(0, str(ROOT / "tests" / "commands"))
networks: Any = __import__("networks")

# The receiver leaves out the first part, in which TCP starts slowly and the link's bucket is full.
RECEIVER = """
import socket, time
listener = socket.create_server(("", 5001))
print(flush=True)
stream, block = listener.accept()[0], bytearray(16 << 20)
stream.recv_into(block, len(block), socket.MSG_WAITALL)
start = time.perf_counter()
total = sum(iter(lambda: stream.recv_into(block, len(block), socket.MSG_WAITALL), 0))
print(total / (time.perf_counter() - start))
"""
SENDER = "import socket, sys; socket.create_connection((sys.argv[1], 5001)).sendall(bytes(128 << 20))"


@contextlib.contextmanager
def hosts(count: int, rate: str) -> Iterator[Any]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(networks.Network(Path(folder))) as network,
    ):
        for host in network.add_hosts(count):
            network.limit_host(host, rate)
        yield network


def all_reduce_seconds(network: Any, places: list[str], method: str, mebibytes: int) -> float:
    """Out of place, with rank r on places[r]. Every timed call is verified."""
    job = {"WORLD_SIZE": str(len(places)), "MASTER_ADDR": places[0], "LOCKSTEP_TOKEN": secrets.token_hex(16)}
    size = f"{mebibytes}M"
    flags = ["-b", size, "-e", size, "-n", "2", "-w", "1", "-a", "3", "--method", method]
    ranks = [
        subprocess.Popen(
            [network.enter, host, PERF, *flags],
            env={**os.environ, **job, "RANK": str(rank)},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank, host in enumerate(places)
    ]
    outputs = [process.communicate(timeout=300)[0] for process in ranks]
    if any(process.returncode for process in ranks):
        sys.exit(f"{method} failed:\n{outputs[0]}")
    rows = [line.split() for line in outputs[0].splitlines() if line.strip() and not line.startswith("#")]
    return float(rows[0][5]) / 1e6


def stream_bytes_per_second(network: Any) -> float:
    source, target = network.hosts[:2]
    words = [network.enter, target, sys.executable, "-c", RECEIVER]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as receiver:
        assert receiver.stdout
        receiver.stdout.readline()
        subprocess.run([network.enter, source, sys.executable, "-c", SENDER, target], check=True, timeout=300)
        return float(receiver.stdout.readline())


def medians(variants: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    turns = [{name: measure() for name, measure in variants.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in variants}


def hierarchy_under(control: str, rounds: int) -> None:
    print(f"8 MiB on 4 simulated hosts of 2 ranks, 400 Mbit/s each way, with TCP's {control}")
    with hosts(4, "400mbit") as network:
        for host in network.hosts:
            networks.run(network.enter, host, "sh", "-c", f"echo {control} > {CONGESTION_CONTROL}")
        blocks, dealt = sorted(network.hosts * 2), network.hosts * 2
        variants: dict[str, Callable[[], float]] = {
            "tcp:hierarchical": lambda: all_reduce_seconds(network, blocks, "tcp:hierarchical", 8),
            "tcp:ring, neighbours together": lambda: all_reduce_seconds(network, blocks, "tcp:ring", 8),
            "tcp:ring, ranks dealt in turn": lambda: all_reduce_seconds(network, dealt, "tcp:ring", 8),
        }
        times = medians(variants, rounds)
    for name, seconds in times.items():
        print(f"  {name:30} {1000 * seconds:7.1f} ms  {seconds / times['tcp:hierarchical']:.2f}x")


def hierarchy(rounds: int) -> None:
    """Under this machine's congestion control, and under reno, which every namespace may choose."""
    for control in dict.fromkeys([CONGESTION_CONTROL.read_text().strip(), "reno"]):
        hierarchy_under(control, rounds)


def line_rate(rounds: int) -> None:
    print("32 MiB on simulated hosts of 1 rank, 1 Gbit/s each way: bus bandwidth")
    with hosts(4, "1gbit") as network:

        def bus_bandwidth(ranks: int) -> float:
            sent = 2 * (ranks - 1) / ranks * (32 << 20)
            return sent / all_reduce_seconds(network, network.hosts[:ranks], "tcp", 32)

        variants: dict[str, Callable[[], float]] = {
            "one TCP stream": lambda: stream_bytes_per_second(network),
            "tcp, 2 hosts": lambda: bus_bandwidth(2),
            "tcp, 4 hosts": lambda: bus_bandwidth(4),
        }
        rates = medians(variants, rounds)
    for name, rate in rates.items():
        print(f"  {name:30} {rate / 1e6:7.1f} MB/s  {rate / rates['one TCP stream']:.0%}")


def main() -> int:
    comparisons = {"hierarchy": hierarchy, "line-rate": line_rate}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=comparisons)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", default=3)
    arguments = parser.parse_args()
    if reason := networks.why_unavailable() or (not PERF.exists() and f"{PERF} is not built"):
        print(reason, file=sys.stderr)
        return 77
    for name, compare in comparisons.items():
        if arguments.only in (None, name):
            compare(arguments.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
