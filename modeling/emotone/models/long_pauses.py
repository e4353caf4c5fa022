"""Cutting long pauses short: the preprocessing that checkpoints of formats 1 and 2 were trained with.

Their extractors do not say `shortens_pauses`, so it is true unless said. Training now saves it as false.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

FRAME = 320  # 20 ms
MARGIN_FRAMES = 20
# Ratios of energy. A pause is next to nothing beside the clip's peak, or else near its quietest stretch and
# either faint or a steady noise: quiet speech is neither.
NEXT_TO_NOTHING, FAINT, LOUDEST_NOISE = 1e-5, 1e-3, 0.05
NEAR, STEADY = 4.0, 8.0


def local_maximum(values: Tensor) -> Tensor:
    return F.max_pool1d(values[None, None], 2 * MARGIN_FRAMES + 1, 1, MARGIN_FRAMES).flatten()


def shorten_pauses(clip: Tensor) -> Tensor:
    """`(1, samples)`, at least a frame long, without what lies more than 0.4 s from any sound."""
    whole = clip.shape[1] // FRAME * FRAME
    frames = clip[:, :whole].reshape(-1, FRAME)
    energy = (frames - frames.mean(1, keepdim=True)).square().mean(1)
    highest, lowest, peak = local_maximum(energy), -local_maximum(-energy), energy.max()
    steady_noise = (highest < lowest * STEADY) & (highest < peak * LOUDEST_NOISE)
    background = (highest < highest.min() * NEAR) & ((highest < peak * FAINT) | steady_noise)
    pause = background | (highest < peak * NEXT_TO_NOTHING)
    kept = frames.index_select(0, (~pause).nonzero().flatten())
    return torch.cat([kept.reshape(1, -1), clip[:, whole:]], dim=1)
