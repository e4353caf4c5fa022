"""Faster ways to compute SETEAB's layers on a processor. Each gives what the plain layer would."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FRAMES_IN_CACHE = 768


class FastDropout(nn.Dropout):
    """Takes four decisions from each random number: torch's own would be a tenth of a training step."""

    def forward(self, frames: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return frames
        bits = torch.empty(frames.numel() // 4, dtype=torch.int64, device=frames.device).random_(
            -(2**63), None
        )
        kept = bits.view(torch.int16).view(frames.shape) >= round(self.p * 2**16) - 2**15
        return frames * (kept.to(frames.dtype) / (1 - self.p))


def subsample(convolutions: nn.Sequential, image: Tensor) -> Tensor:
    """`convolutions(image)`. With a depthwise one, as its third layer, that would be slow to train."""
    if len(convolutions) < 3:
        return cast(Tensor, convolutions(image))
    wide, narrow = convolutions[:3], convolutions[3:]
    with torch.autocast("cpu", enabled=False):  # it has no fast bfloat16 gradient
        # A few clips at a time, so that the first convolution's output stays in the cache.
        in_turns = convolutions.training and image.is_cpu
        turns = image.split(max(FRAMES_IN_CACHE // image.shape[2], 1)) if in_turns else [image]
        image = torch.cat([wide(clips) for clips in turns])
    return cast(Tensor, narrow(image))


def dilated_convolution(layer: nn.Module, frames: Tensor, dilation: int) -> Tensor:
    """A centred convolution of width three, as a linear layer on the three frames that it sees."""
    padded = F.pad(frames, (0, 0, dilation, dilation))
    return cast(
        Tensor, layer(torch.cat([padded[:, : -2 * dilation], frames, padded[:, 2 * dilation :]], dim=-1))
    )


def causal_grouped_convolution(hidden: Tensor, weight: Tensor, dilation: int, training: bool) -> Tensor:
    """As a depthwise convolution and a sum, which is several times as fast as `Conv1d` with groups."""
    batch, steps, channels = hidden.shape
    # Folded into rows of `dilation` frames, the convolution is undilated: 50 times faster backwards.
    row, dilation = (min(dilation, steps), 1) if training else (1, dilation)
    taps = min(len(weight), -(-steps // row)) if training else len(weight)
    padded = F.pad(hidden, (0, 0, (taps - 1) * row * dilation + -steps % row, 0))
    image = padded.view(batch, -1, row, channels).permute(0, 3, 1, 2)
    kernel = weight[:taps].flip(0).flatten(1).T[:, None, :, None]
    filtered = F.conv2d(image, kernel, dilation=(dilation, 1), groups=channels).permute(0, 2, 3, 1)
    first, *others = filtered.reshape(batch, -1, *weight.shape[1:]).unbind(2)
    return sum(others, first)[:, -steps:]
