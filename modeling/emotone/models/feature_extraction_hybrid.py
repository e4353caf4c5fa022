"""Waveforms to the inputs of both streams."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from .feature_extraction_emotone import EmotoneFeatureExtractor
from .hybrid_frames import clear_padding
from .log_mel import HOP, SAMPLING_RATE, STFT_WINDOW, LogMel
from .masking import frame_mask, mean_over_time, valid_frames

# Wav2Vec2's first frame needs 25 ms.
MIN_SAMPLES = 400


class WhisperLogMel(LogMel):
    """The frames of Whisper's own log-Mel that belong to each clip."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        bank = mel_filter_bank(
            STFT_WINDOW // 2 + 1, bands, 0, SAMPLING_RATE / 2, SAMPLING_RATE, "slaney", "slaney"
        )
        self.filters = torch.from_numpy(bank).float()

    def forward(self, waveform: Tensor, samples: Tensor | None) -> Tensor:  # type: ignore[override]
        frames = None if samples is None else samples // HOP
        reflection = waveform[:, 1 : STFT_WINDOW // 2 + 1].flip(1)
        padded = functional.pad(torch.cat([reflection, waveform], dim=1), (0, STFT_WINDOW // 2 - HOP))
        power = self.power_spectrum(padded) @ self.filters
        power = clear_padding(power.reshape(waveform.shape[0], -1, power.shape[-1]), frames)
        decades = power.clamp(min=1e-10).log10()
        decades = decades.maximum(decades.amax(dim=(1, 2), keepdim=True) - 8)
        return clear_padding((decades + 4) / 4, frames)


class HybridFrontEnd(nn.Module):
    """Zero-padded `(batch, samples)`, at least `MIN_SAMPLES` wide, to the model's keyword arguments."""

    def __init__(self, mel_bands: int) -> None:
        super().__init__()
        self.log_mel = WhisperLogMel(mel_bands)

    def forward(self, waveform: Tensor, samples: Tensor) -> dict[str, Tensor]:
        with torch.autocast(waveform.device.type, enabled=False):
            levelled = self.normalise_peak(waveform, samples)
            samples = samples.clamp(min=MIN_SAMPLES)
            return {
                "input_values": self.standardise(levelled, samples),
                "attention_mask": valid_frames(levelled, samples).long(),
                "input_features": self.log_mel(levelled, samples),
            }

    @staticmethod
    def normalise_peak(waveform: Tensor, samples: Tensor | None) -> Tensor:
        """Remove any offset and bring the peak to 1. A constant signal becomes exactly zero."""
        shifted = waveform - waveform[:, :1]
        if samples is None:
            centred = shifted - shifted.mean(dim=1, keepdim=True)
            centred = centred - centred.mean(dim=1, keepdim=True)  # what ONNX Runtime's long sum left
        else:
            mask = frame_mask(waveform, samples)
            centred = clear_padding((shifted - mean_over_time(shifted[..., None], mask))[..., None], samples)[
                ..., 0
            ]
        return centred / centred.abs().amax(dim=1, keepdim=True).clamp(min=1e-30)

    @staticmethod
    def standardise(levelled: Tensor, samples: Tensor) -> Tensor:
        """Unit variance, as Wav2Vec2 was trained."""
        return levelled * (levelled.square().sum(dim=1, keepdim=True) / samples[:, None] + 1e-7).rsqrt()


@cache
def front_end_on(device: torch.device, mel_bands: int) -> HybridFrontEnd:
    return HybridFrontEnd(mel_bands).to(device)


class HybridFeatureExtractor(EmotoneFeatureExtractor):
    """`feature_size` is the number of Whisper's Mel bands: 80, or 128 from large-v3 on."""

    model_input_names = ["input_values", "attention_mask", "input_features"]  # noqa: RUF012

    def __init__(self, feature_size: int = 80, shortens_pauses: bool = True, **kwargs: Any) -> None:
        kwargs |= {"sampling_rate": SAMPLING_RATE, "padding_value": 0.0}
        super().__init__(feature_size, **kwargs)
        self.shortens_pauses = shortens_pauses

    def stride(self, name: str) -> int:
        return HOP if name == "input_features" else 1

    def extract(self, waveforms: Tensor, samples: Tensor) -> dict[str, Tensor]:
        """Wav2Vec2's `input_values` with their `attention_mask`, and Whisper's `input_features`."""
        waveforms = functional.pad(waveforms, (0, max(0, MIN_SAMPLES - waveforms.shape[1])))
        batch: dict[str, Tensor] = front_end_on(waveforms.device, self.feature_size)(waveforms, samples)
        return batch
