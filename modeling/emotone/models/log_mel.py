"""The log-Mel spectrogram: 25 ms Hann windows every 10 ms, 80 Slaney bands, no centring."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers.audio_utils import mel_filter_bank

from .masking import frame_mask, mean_over_time, zero_padding

SAMPLING_RATE = 16_000
STFT_WINDOW = 400
HOP = 160
MEL_BANDS = 80
FRAMES_PER_SECOND = SAMPLING_RATE / HOP
# A constant offset leaks into the 0 and 40 Hz bins alone, so bands from 50 Hz are deaf to it.
LOWEST_FREQUENCY = 50.0
# Eight frames, the fewest that the subsampling turns into one with room to spare.
MIN_SAMPLES = STFT_WINDOW + 7 * HOP
POWER_FLOOR = 1e-20
DECIBEL = float(np.log(10)) / 10
# How far under a clip's loudest band each normalisation hears. Where actors share one room, its noise tells
# how loudly they spoke, and a model that hears it takes a quiet room for a loud voice.
DYNAMIC_RANGES = {"plain": 70 * DECIBEL, "robust": 40 * DECIBEL}
# A frame's weight in the robust mean rises from 0 to 1 between these levels.
SILENT, SOUNDING = -35 * DECIBEL, -25 * DECIBEL
BELOW_MEAN = 25 * DECIBEL


def count_frames(samples: Tensor) -> Tensor:
    return (samples.clamp(min=MIN_SAMPLES) - STFT_WINDOW) // HOP + 1


def mel_filters() -> Tensor:
    """`(frequency bins, bands)`."""
    bank = mel_filter_bank(
        STFT_WINDOW // 2 + 1,
        MEL_BANDS,
        LOWEST_FREQUENCY,
        SAMPLING_RATE / 2,
        SAMPLING_RATE,
        "slaney",
        "slaney",
    )
    return torch.from_numpy(bank).float()


def checked_normalization(name: str) -> str:
    if name not in DYNAMIC_RANGES:
        raise ValueError(f"normalization is {name}. Set it to {' or '.join(DYNAMIC_RANGES)}.")
    return name


def below_peak(log_mel: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """The log-Mel less each clip's peak, and how far each frame counts as sounding, from 0 to 1."""
    if mask is not None:
        log_mel = log_mel.masked_fill(~mask, float(np.log(POWER_FLOOR)))
    levels = log_mel.amax(2, keepdim=True)
    peak = levels.amax(1, keepdim=True)
    return log_mel - peak, zero_padding(((levels - peak - SILENT) / (SOUNDING - SILENT)).clamp(0, 1), mask)


def normalize(log_mel: Tensor, lengths: Tensor | None, normalization: str) -> Tensor:
    """Limit the range below each clip's peak and subtract each band's mean: the level drops out.

    Digital silence becomes all zeros, which is how the models know it.
    """
    mask = frame_mask(log_mel, lengths)
    relative, sounding = below_peak(log_mel, mask)
    relative = relative.clamp(min=-DYNAMIC_RANGES[normalization])
    # The robust mean is so that the voice looks the same, however much silence is around it.
    weights = sounding if normalization == "robust" else mask
    return zero_padding(relative - mean_over_time(relative, weights)[:, None], mask)


def equalize(log_mel: Tensor, lengths: Tensor) -> Tensor:
    """Subtract each band's mean over the sounding frames, and limit the range below that mean.

    A microphone's colour drops out, and faint bands keep their detail.
    """
    mask = frame_mask(log_mel, lengths)
    relative, sounding = below_peak(log_mel, mask)
    relative = relative.clamp(min=-DYNAMIC_RANGES["plain"])
    return zero_padding((relative - mean_over_time(relative, sounding)[:, None]).clamp(min=-BELOW_MEAN), mask)


class LogMel(nn.Module):
    """`(batch, samples)`, zero-padded, to normalised `(batch, frames, bands)`."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(STFT_WINDOW))
        self.register_buffer("filters", mel_filters())

    def power_spectrum(self, waveform: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(waveform.unfold(-1, STFT_WINDOW, HOP) * self.window)
        power: Tensor = spectrum.real.square() + spectrum.imag.square()
        return power

    def unnormalized(self, waveform: Tensor) -> Tensor:
        """Natural log of the band powers: what training caches and augments."""
        if waveform.shape[-1] < MIN_SAMPLES:
            waveform = nn.functional.pad(waveform, (0, MIN_SAMPLES - waveform.shape[-1]))
        with torch.autocast(waveform.device.type, enabled=False):
            return (self.power_spectrum(waveform) @ self.filters).clamp(min=POWER_FLOOR).log()

    def forward(
        self, waveform: Tensor, samples: Tensor | None = None, normalization: str = "plain"
    ) -> Tensor:
        lengths = None if samples is None else count_frames(samples)
        return normalize(self.unnormalized(waveform), lengths, normalization)
