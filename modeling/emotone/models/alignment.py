"""Framing a clip by its own sound, so that the answer does not depend on where the recording was cut.

Strides make a network hear a clip differently when it starts a few milliseconds later.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

PERIOD = 640  # 40 ms: a whole number of the networks' frames
# As a share of the energy. A steady sound has no phase, and this keeps rounding errors from giving it one.
PULL_TO_ZERO = 1e-4


def align_frames(clip: Tensor) -> Tensor:
    """`(1, samples)`, rotated by at most 20 ms, until its energy's rhythm at `PERIOD` is in phase."""
    energy = (clip - clip.mean()).square()
    folded = F.pad(energy, (0, PERIOD - clip.shape[1] % PERIOD)).reshape(-1, PERIOD).sum(0)
    angles = torch.arange(PERIOD, device=clip.device) * (2 * torch.pi / PERIOD)
    sine, cosine = (folded * angles.sin()).sum(), (folded * (angles.cos() + PULL_TO_ZERO)).sum()
    start = (torch.atan2(sine, cosine + 1e-30) * (PERIOD / 2 / torch.pi)).round().long()
    return torch.cat([clip[:, start:], clip[:, :start]], dim=1)
