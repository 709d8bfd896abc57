"""Batch normalization over the batches of all ranks."""

import torch
from torch import Tensor

from .._basics import Sum, size
from ..errors import InvalidError
from ._ops import allreduce

__all__ = ["SyncBatchNorm"]


class SyncBatchNorm(torch.nn.modules.batchnorm._BatchNorm):
    """Is BatchNorm1d, 2d or 3d with the statistics of all ranks, whose batches may differ in size or be empty."""

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise InvalidError(f"the input has shape {tuple(input.shape)}; want (batch, {self.num_features}, ...)")

    def forward(self, input: Tensor) -> Tensor:
        if (not self.training and self.running_mean is not None) or size() == 1:
            return super().forward(input)
        self._check_input_dim(input)
        x = input.to(torch.promote_types(input.dtype, torch.float32))
        mean, variance, count = _moments(x)
        if count < 2:
            raise InvalidError(f"all ranks together have {count} values for each channel; want 2 or more")
        if self.training and self.track_running_stats:
            self._track(mean.detach(), variance.detach() * (count / (count - 1)))
        channels = (-1, *[1] * (x.dim() - 2))
        centered, scale = x - mean.view(channels), torch.rsqrt(variance + self.eps)
        if self.weight is not None:
            scale = scale * self.weight
        output = centered * scale.view(channels)
        return (output if self.bias is None else output + self.bias.view(channels)).to(input.dtype)

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        if self.running_mean is None or self.running_var is None or self.num_batches_tracked is None:
            return
        self.num_batches_tracked.add_(1)
        share = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean.to(self.running_mean.dtype), share)
        self.running_var.lerp_(variance.to(self.running_var.dtype), share)


def _moments(x: Tensor) -> tuple[Tensor, Tensor, int]:
    """Returns each channel's mean and variance over all ranks, with gradients, and the number of its values."""
    dims, count = [0, *range(2, x.dim())], x.numel() // x.shape[1]
    # An empty batch must still take part in the backward pass.
    variance, mean = torch.var_mean(x, dims, unbiased=False) if count else (x.sum(dims), x.sum(dims))
    # In float64, a large mean does not swallow the variance.
    variance, mean = variance.cpu().double(), mean.cpu().double()
    sums = allreduce(torch.stack([mean, variance + mean * mean, torch.ones_like(mean)]) * count, name="braid/batch_norm", op=Sum)
    total = int(sums[2, 0].item())
    mean = sums[0] / total
    return mean.to(x), (sums[1] / total - mean * mean).clamp(min=0).to(x), total
