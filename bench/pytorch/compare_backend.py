"""Times Lockstep inside PyTorch against PyTorch's Gloo and torchrun, in turns.

Exits 1 if a target is missed.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from ddp_peer import SAMPLES_PER_RANK, samples_per_second
from torch_data import FASHION_MNIST
from torch_ranks import RANKS, PyTorchRanks, let_gloo_preempt

JOB = Path(__file__).resolve().with_name("recovering_job.py")
SIZES = [8 << power for power in range(24)]  # Bytes, up to 64 MiB.
DDP_STEPS = 150
RECOVERY_RANKS = 4


def all_reduce_seconds(group: dist.ProcessGroup, size: int) -> float:
    """The mean of a call, in a series whose last result is checked."""
    calls = max(4, min(300, (64 << 20) // size))
    tensor = torch.zeros(size // 4)  # A sum of anything else would overflow in the series.
    for _ in range(2):
        dist.all_reduce(tensor, group=group)
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor, group=group)
    seconds = (time.perf_counter() - start) / calls
    dist.all_reduce(tensor.fill_(group.rank() + 1), group=group)
    if not (tensor == RANKS * (RANKS + 1) / 2).all():
        sys.exit(f"a sum of {size} bytes is wrong")
    return seconds


def step_seconds(group: dist.ProcessGroup, reduces: bool = True) -> float:
    return RANKS * SAMPLES_PER_RANK / samples_per_second(group, "mlp", DDP_STEPS, reduces)


def untuned_step_seconds(group: dist.ProcessGroup) -> float:
    let_gloo_preempt(True)
    seconds = step_seconds(group)
    let_gloo_preempt(False)
    return seconds


def print_row(name: str, pairs: list[tuple[float, float]]) -> float:
    """Takes each round's seconds for us and for the peer, and returns the median of their ratios."""
    ratios = [theirs / ours for ours, theirs in pairs]
    ours, theirs = (1e6 * statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(ratios)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{name:<24}{ours:>12,.1f}{theirs:>14,.1f}{ratio:>8.2f}   {spread}", flush=True)
    return ratio


def compare_all_reduce(ranks: PyTorchRanks, rounds: int, size: int) -> float:
    def slowest(backend: str) -> float:
        return max(ranks.run(backend, all_reduce_seconds, size))

    return print_row(f"all_reduce, {size} B", [(slowest("lockstep"), slowest("gloo")) for _ in range(rounds)])


def compare_steps(ranks: PyTorchRanks, rounds: int) -> float:
    """A step that reduces nothing shows the most that any back end could gain."""
    ours, theirs, untuned, alone = [], [], [], []
    for _ in range(rounds):
        ours.append(max(ranks.run("lockstep", step_seconds)))
        theirs.append(max(ranks.run("gloo", step_seconds)))
        untuned.append(max(ranks.run("gloo", untuned_step_seconds)))
        alone.append(max(ranks.run("gloo", step_seconds, False)))
    ratio = print_row("DDP step of the mlp", list(zip(ours, theirs, strict=True)))
    print_row("  against untuned Gloo", list(zip(ours, untuned, strict=True)))
    print_row("  if we reduced nothing", list(zip(alone, theirs, strict=True)))
    return ratio


def recovery_pairs(rounds: int, out: Path) -> list[tuple[float, float]]:
    programs = Path(sys.executable).parent
    ours = [programs / "lockstep", "run", f"--ranks={RECOVERY_RANKS}", "--min-ranks=1", "--", sys.executable]
    theirs = [programs / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--max-restarts=1"]
    theirs += [f"--nproc-per-node={RECOVERY_RANKS}", "--monitor-interval=0.005"]
    peers = {"lockstep.torch": [*ours, JOB], "torchrun": [*theirs, JOB]}
    command = [str(programs / "lockstep"), "bench", "reset", f"--ranks={RECOVERY_RANKS}", f"--out={out}"]
    command += ["-N", str(rounds), "--method=shm"]
    command += [f"--peer={name}={shlex.join(map(str, words))}" for name, words in peers.items()]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300 * rounds)
    if run.returncode != 0:
        sys.exit(f"lockstep bench reset failed:\n{run.stdout}{run.stderr}")
    records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    resets = [record for record in records if record["kind"] == "reset"]
    times = ([it["recovery_ms"] / 1e3 for it in resets if it["method"] == name] for name in peers)
    return list(zip(*times, strict=True))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/inside-pytorch", description=__doc__)
    parser.add_argument("--only", choices=["all_reduce", "ddp", "recovery"], action="append")
    parser.add_argument("--rounds", type=int, default=7, help="turns that each side takes; 7 by default")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not FASHION_MNIST.is_dir():
        parser.error(f"{FASHION_MNIST} is missing; install Debian's dataset-fashion-mnist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    parts, rounds = arguments.only or ["all_reduce", "ddp", "recovery"], arguments.rounds
    print(f"PyTorch {torch.__version__}, medians of {rounds} rounds")
    print(f"{'':<24}{'Lockstep, us':>12}{'PyTorch, us':>14}   ratio   range", flush=True)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        ranks = PyTorchRanks(Path(folder))
        if "all_reduce" in parts:
            ratios = [compare_all_reduce(ranks, rounds, size) for size in SIZES]
            results.append(("all_reduce, geometric mean", statistics.geometric_mean(ratios), 8.0))
            results.append(("all_reduce, worst size", min(ratios), 3.0))
        if "ddp" in parts:
            results.append(("DDP step", compare_steps(ranks, rounds), 1.5))
        if "recovery" in parts:
            pairs = recovery_pairs(rounds, Path(folder, "resets"))
            results.append(("recovery", print_row("SIGKILL to next step", pairs), 50.0))
    print()
    for name, ratio, target in results:
        print(f"{name:<28}{ratio:>7.2f} times   target {target:g}: {'met' if ratio >= target else 'MISSED'}")
    return 0 if all(ratio >= target for _, ratio, target in results) else 1


if __name__ == "__main__":
    sys.exit(main())
