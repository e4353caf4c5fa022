"""Waveforms to the normalised log-Mel that SETEAB and the baselines read."""

from functools import cache
from typing import Any

import torch
from transformers import BatchFeature, SequenceFeatureExtractor

from .log_mel import MEL_BANDS, SAMPLING_RATE, LogMel, checked_normalization, count_frames
from .masking import valid_frames
from .waveforms import as_batch, pad_waveforms


@cache
def log_mel_on(device: torch.device) -> LogMel:
    """Shared, and not an attribute, because an extractor saves its attributes as JSON."""
    return LogMel().to(device)


class SeteabFeatureExtractor(SequenceFeatureExtractor):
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

    def __call__(
        self,
        raw_speech: Any,
        sampling_rate: int | None = None,
        return_tensors: str | None = None,
        device: str | torch.device | None = None,
        **_: Any,
    ) -> BatchFeature:
        """`input_features` `(batch, frames, 80)` and `attention_mask`, padded to the longest clip."""
        waveforms, samples = (
            tensor.to(device) for tensor in pad_waveforms(raw_speech, sampling_rate, self.shortens_pauses)
        )
        padded = bool(samples.min() < samples.max())
        features = log_mel_on(waveforms.device)(waveforms, samples if padded else None, self.normalization)
        mask = valid_frames(features, count_frames(samples))
        batch = {"input_features": features, "attention_mask": mask.long()}
        return as_batch(batch, return_tensors)
