"""Fashion-MNIST as tensors."""

import gzip
from pathlib import Path

import torch

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def read_bytes(path: Path, header: int, count: int) -> torch.Tensor:
    with gzip.open(path) as file:
        file.seek(header)
        return torch.frombuffer(bytearray(file.read(count)), dtype=torch.uint8)


def first_samples(folder: Path, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Up to `count` training images, scaled to [0, 1], and their labels."""
    pixels = read_bytes(folder / "train-images-idx3-ubyte.gz", 16, count * 28 * 28)
    labels = read_bytes(folder / "train-labels-idx1-ubyte.gz", 8, count)
    return pixels.view(-1, 1, 28, 28).float() / 255, labels.long()
