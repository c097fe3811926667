"""Batch normalization over the samples of all ranks. PyTorch's own runs only on GPUs."""

from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from lockstep.torch import job


class SyncBatchNorm(_BatchNorm):
    """Takes BatchNorm's arguments. In training, every rank must make every pass, if need be on no samples."""

    @classmethod
    def convert(cls, module: torch.nn.Module) -> torch.nn.Module:
        """Returns the module with each BatchNorm replaced. Their parameters and buffers are kept."""
        if isinstance(module, _BatchNorm):
            settings = (module.eps, module.momentum, module.affine, module.track_running_stats)
            replacement = cls(module.num_features, *settings).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(replacement, name, getattr(module, name))
            return replacement
        for name, child in module.named_children():
            setattr(module, name, cls.convert(child))
        return module

    def _check_input_dim(self, batch: torch.Tensor) -> None:
        if batch.dim() < 2:
            raise ValueError(f"expected at least 2 dimensions, but the input has {batch.dim()}")

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return super().forward(batch)
        self._check_input_dim(batch)
        others = [0, *range(2, batch.dim())]
        per_channel = [-1] + [1] * (batch.dim() - 2)
        sums = batch.sum(others, dtype=torch.float64)
        totals = _SumOverRanks.apply(torch.cat([sums, sums.new_tensor([batch.numel() // batch.shape[1]])]))
        count = totals[-1].item()
        if count < 2:
            raise ValueError(
                f"training needs more than 1 value for each channel, but all ranks have {count:g}"
            )
        mean = totals[:-1] / count
        centered = batch - mean.to(torch.promote_types(batch.dtype, torch.float32)).view(per_channel)
        variance = _SumOverRanks.apply(centered.square().sum(others, dtype=torch.float64)) / count
        if self.track_running_stats:
            self._track(mean.detach(), variance.detach() * count / (count - 1))
        result = centered * (variance + self.eps).rsqrt().to(centered.dtype).view(per_channel)
        if self.weight is not None:
            result = result * self.weight.view(per_channel)
        if self.bias is not None:
            result = result + self.bias.view(per_channel)
        return result.to(batch.dtype)

    def _track(self, mean: torch.Tensor, variance: torch.Tensor) -> None:
        self.num_batches_tracked.add_(1)
        rate = 1 / self.num_batches_tracked.item() if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean.to(self.running_mean.dtype), rate)
        self.running_var.lerp_(variance.to(self.running_var.dtype), rate)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, own: torch.Tensor) -> torch.Tensor:
        total = own.detach().clone(memory_format=torch.contiguous_format)
        job.communicator().all_reduce(total)
        return total

    @staticmethod
    def backward(_context: Any, gradient: torch.Tensor) -> torch.Tensor:
        # Each rank's loss counts by its samples, and the optimizer will multiply by this rank's again.
        samples = 1 if job.pass_samples is None else job.pass_samples
        total = (gradient.detach() * samples if samples else torch.zeros_like(gradient)).contiguous()
        job.communicator().all_reduce(total)
        return total / max(samples, 1)
