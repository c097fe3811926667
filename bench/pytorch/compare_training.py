"""Times `lockstep train` and PyTorch DDP over Gloo in turn, on the same models, with one thread a rank.

Exits 1 if a model misses its target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from ddp_peer import SAMPLES_PER_RANK, samples_per_second
from torch_data import FASHION_MNIST
from torch_ranks import PATIENCE_SECONDS, RANKS, PyTorchRanks

STEPS = {"mlp": 150, "lenet": 50, "resnet20": 8}  # A second or two of PyTorch each.
TARGETS = {"mlp": 2.0, "lenet": 1.5, "resnet20": 1.3}


def lockstep_speed(program: Path, model: str, out: Path) -> float:
    flags = {
        "--model": model,
        "--data": FASHION_MNIST,
        "--ranks": RANKS,
        "--batch": RANKS * SAMPLES_PER_RANK,
        "--steps": 2 * STEPS[model],
        "--lr": 0.05,
        "--momentum": 0.9,
        "--out": out,
    }
    command = [
        str(program),
        "train",
        "--no-evaluate",
        *(str(word) for flag in flags.items() for word in flag),
    ]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    if run.returncode != 0:
        sys.exit(f"lockstep train failed:\n{run.stderr}")
    records = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    return next(float(record["samples_per_second"]) for record in records if record["kind"] == "training")


def print_row(model: str, pairs: list[tuple[float, float]]) -> bool:
    """Returns whether the median of the rounds' ratios meets the target."""
    ratios = [ours / theirs for ours, theirs in pairs]
    ratio = statistics.median(ratios)
    ours, theirs = (statistics.median(speeds) for speeds in zip(*pairs, strict=True))
    met = ratio >= TARGETS[model]
    print(
        f"{model:<9}{ours:>10.0f}{theirs:>10.0f}{ratio:>8.2f}   {min(ratios):.2f} to {max(ratios):.2f}"
        f"{TARGETS[model]:>8.1f}  {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/training-against-pytorch", description=__doc__)
    parser.add_argument("--lockstep", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--model", choices=list(STEPS), action="append", help="may be repeated; all by default"
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes; 5 by default")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.lockstep.is_file():
        parser.error(f"{arguments.lockstep} is missing; build it with: cmake --build --preset release")
    if not FASHION_MNIST.is_dir():
        parser.error(f"{FASHION_MNIST} is missing; install Debian's dataset-fashion-mnist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    print(f"Samples/s, {RANKS} ranks of {SAMPLES_PER_RANK}, medians of {arguments.rounds} rounds")
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}")
    print("model      Lockstep   PyTorch   ratio   range         target", flush=True)
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        pytorch = PyTorchRanks(scratch)
        for model in dict.fromkeys(arguments.model or STEPS):
            pairs = []
            for turn in range(arguments.rounds):
                # First, so that its start-up is over before ours is timed.
                theirs = min(pytorch.run("gloo", samples_per_second, model, STEPS[model]))
                pairs.append((lockstep_speed(arguments.lockstep, model, scratch / f"{model}-{turn}"), theirs))
            verdicts.append(print_row(model, pairs))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
