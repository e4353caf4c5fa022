"""Operations on padded (batch, frames, channels) sequences that padding never reaches."""

import torch
from torch import Tensor
from torch.nn import functional

from .masking import frame_mask, zero_padding


def clear_padding(sequence: Tensor, lengths: Tensor | None) -> Tensor:
    return zero_padding(sequence, frame_mask(sequence, lengths))


def sliding_windows(samples: Tensor, size: int, hop: int) -> Tensor:
    """(batch, samples) -> (batch, windows, size). Unlike `unfold`, it exports with a free length."""
    starts = torch.arange(0, samples.shape[1] - size + 1, hop, device=samples.device)
    index = starts[:, None] + torch.arange(size, device=samples.device)
    return samples.index_select(1, index.flatten()).reshape(samples.shape[0], -1, size)


def average_frames(sequence: Tensor, lengths: Tensor, factor: int) -> tuple[Tensor, Tensor]:
    """Average each run of `factor` frames, the last run over what it has. Padding must be zero."""
    if factor == 1:
        return sequence, lengths
    padded = functional.pad(sequence, (0, 0, 0, factor - 1))
    frames = sequence.shape[1]
    total = padded[:, :frames:factor]
    for offset in range(1, factor):
        total = total + padded[:, offset : offset + frames : factor]
    starts = torch.arange(total.shape[1], device=sequence.device) * factor
    counts = (lengths[:, None] - starts).clamp(1, factor)
    return total / counts[..., None].to(total.dtype), (lengths + factor - 1) // factor


def split_heads(sequence: Tensor, heads: int) -> Tensor:
    return sequence.reshape(sequence.shape[0], -1, heads, sequence.shape[2] // heads).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor, valid: Tensor, heads: int) -> Tensor:
    """Multi-head attention to the valid keys."""
    query, key, value = (split_heads(part, heads) for part in (query, key, value))
    if query.is_cpu and query.requires_grad and query.dtype == torch.bfloat16:
        # The fused kernel's bfloat16 gradient would be nearly half of a training step.
        with torch.autocast("cpu", enabled=False):
            query, key, value = query.float(), key.float(), value.float()
            attended = functional.scaled_dot_product_attention(query, key, value, valid[:, None, None])
    else:
        attended = functional.scaled_dot_product_attention(query, key, value, valid[:, None, None])
    return attended.transpose(1, 2).flatten(2)
