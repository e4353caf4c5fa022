"""Waveforms to the normalised log-Mel that SETEAB and the baselines read."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from .feature_extraction_emotone import EmotoneFeatureExtractor
from .log_mel import MEL_BANDS, SAMPLING_RATE, LogMel, checked_normalization, count_frames
from .masking import valid_frames


@cache
def log_mel_on(device: torch.device) -> LogMel:
    """Shared, and not an attribute, because an extractor saves its attributes as JSON."""
    return LogMel().to(device)


class SeteabFeatureExtractor(EmotoneFeatureExtractor):
    model_input_names = ["input_features", "attention_mask"]  # noqa: RUF012

    def __init__(self, normalization: str = "plain", shortens_pauses: bool = True, **kwargs: Any) -> None:
        fixed: dict[str, Any] = {
            "feature_size": MEL_BANDS,
            "sampling_rate": SAMPLING_RATE,
            "padding_value": 0.0,
        }
        super().__init__(**kwargs | fixed)
        self.normalization = checked_normalization(normalization)
        self.shortens_pauses = shortens_pauses

    def extract(self, waveforms: Tensor, samples: Tensor) -> dict[str, Tensor]:
        """`input_features` `(batch, frames, 80)` and their `attention_mask`."""
        padded = bool(samples.min() < waveforms.shape[1])
        features = log_mel_on(waveforms.device)(waveforms, samples if padded else None, self.normalization)
        mask = valid_frames(features, count_frames(samples))
        return {"input_features": features, "attention_mask": mask.long()}
