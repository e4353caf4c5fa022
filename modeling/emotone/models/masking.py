"""Operations on padded `(batch, time, channels)` tensors whose result the padding cannot reach.

`lengths` or `mask` is None when nothing is padded, which spares the work.
"""

import torch
from torch import Tensor, nn


def frame_mask(frames: Tensor, lengths: Tensor | None) -> Tensor | None:
    """True on real frames, shaped `(batch, time, 1)`."""
    if lengths is None:
        return None
    return (torch.arange(frames.shape[1], device=frames.device) < lengths[:, None])[..., None]


def zero_padding(frames: Tensor, mask: Tensor | None) -> Tensor:
    return frames if mask is None else frames * mask


def mean_over_time(frames: Tensor, mask: Tensor | None) -> Tensor:
    return frames.mean(1) if mask is None else (frames * mask).sum(1) / mask.sum(1)


def reverse_time(frames: Tensor, lengths: Tensor | None) -> Tensor:
    """Reverse each clip within its own length, so that the padding still comes last."""
    if lengths is None:
        return frames.flip(1)
    index = (lengths[:, None] - 1 - torch.arange(frames.shape[1], device=frames.device)).clamp(min=0)
    return frames.gather(1, index[..., None].expand(-1, -1, frames.shape[2]))


class MaskedBatchNorm(nn.BatchNorm1d):
    """Batch norm over the last dimension, with statistics from real frames alone."""

    weight: nn.Parameter
    bias: nn.Parameter
    running_mean: Tensor
    running_var: Tensor

    def forward(self, frames: Tensor, mask: Tensor | None = None) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            rows = frames.float().flatten(0, -2)
            real = torch.ones_like(rows[:, :1]) if mask is None else mask.expand(*frames.shape[:-1], 1)
            real = real.reshape(-1, 1).float()
            count = real.sum()
            mean = (rows * real).sum(0) / count
            variance = ((rows - mean).square() * real).sum(0) / count
            with torch.no_grad():
                self.running_mean.lerp_(mean, 0.1)
                self.running_var.lerp_(variance * count / (count - 1).clamp(min=1), 0.1)
        scale = self.weight * torch.rsqrt(variance + self.eps)
        return frames * scale + (self.bias - mean * scale)
