"""Waveforms in batches: what the feature extractors accept and return, and which clips go together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BatchFeature

from .log_mel import SAMPLING_RATE


def checked_waveforms(raw_speech: Any, sampling_rate: int | None) -> list[Tensor]:
    """From one mono waveform, or a batch of them."""
    if sampling_rate not in (None, SAMPLING_RATE):
        raise ValueError(
            f"The audio is at {sampling_rate} Hz, and the model takes {SAMPLING_RATE} Hz. "
            "Resample it, or use emotone's Recognizer or pipeline, which do."
        )
    is_batch = len(raw_speech) > 0 and np.ndim(raw_speech[0]) > 0
    clips = [
        clip.float() if isinstance(clip, Tensor) else torch.tensor(np.ascontiguousarray(clip)).float()
        for clip in (raw_speech if is_batch else [raw_speech])
    ]
    for number, clip in enumerate(clips, 1):
        if clip.ndim != 1 or len(clip) == 0:
            raise ValueError(f"Waveform {number} has shape {tuple(clip.shape)}. Pass mono samples.")
        if not clip.sum().isfinite():
            raise ValueError(f"Waveform {number} holds NaN or infinite samples. Mend its source.")
    return clips


def as_batch(tensors: dict[str, Tensor], return_tensors: str | None) -> BatchFeature:
    if return_tensors == "pt":
        return BatchFeature(tensors)
    return BatchFeature({key: value.cpu().numpy() for key, value in tensors.items()}, return_tensors)


def batches_by_length(lengths: Sequence[float], budget: float, padding: float = 1) -> list[list[int]]:
    """Indices, longest first. A padded batch fits `budget`, and no clip in it is over `padding` padding."""
    batches: list[list[int]] = []
    longest = 0.0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if (
            batches
            and lengths[index] >= (1 - padding) * longest
            and (len(batches[-1]) + 1) * longest <= budget
        ):
            batches[-1].append(index)
        else:
            batches.append([index])
            longest = lengths[index]
    return batches
