"""The power spectrum as small matrix products, which every ONNX runtime does well.

ONNX's own STFT is slow, and the DFT as one matrix costs more than all of SETEAB. One Cooley-Tukey step,
400 = 25 x 16, needs a sixth of that matrix's multiplications.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from emotone.models.log_mel import HOP, STFT_WINDOW, LogMel

PHASES = 16
STEPS = STFT_WINDOW // PHASES
# A real signal's spectrum is symmetric, so half of the first stage's bins give every power.
RESIDUES = STEPS // 2 + 1
HOPS_PER_WINDOW = -(-STFT_WINDOW // HOP)


def rotations(frequencies: Tensor, times: Tensor, period: int) -> Tensor:
    return torch.exp(-2j * torch.pi * (frequencies * times).double() / period)


def first_stage(window: Tensor) -> Tensor:
    """A grouped convolution over hops: one group for each phase, with window and twiddles folded in."""
    samples = torch.arange(STFT_WINDOW).view(STEPS, PHASES).T[:, None]
    weights = window[samples] * rotations(torch.arange(RESIDUES)[:, None], samples, STFT_WINDOW)
    weights = torch.cat([weights.real, weights.imag], dim=1)
    weights = F.pad(weights, (0, HOPS_PER_WINDOW * HOP // PHASES - STEPS))
    return weights.reshape(-1, HOPS_PER_WINDOW, HOP // PHASES).transpose(1, 2).float().contiguous()


def second_stage() -> tuple[Tensor, Tensor]:
    """The real and imaginary rows of a DFT over the phases, for interleaved real and imaginary inputs."""
    weights = rotations(torch.arange(PHASES)[:, None], torch.arange(PHASES), PHASES)
    real = torch.stack([weights.real, -weights.imag], dim=-1)
    imaginary = torch.stack([weights.imag, weights.real], dim=-1)
    return real.flatten(1).float(), imaginary.flatten(1).float()


def reorder_filters(filters: Tensor) -> Tensor:
    """Mel filters in the order in which the bins come out. A few come out twice and count half each."""
    bins = (STEPS * torch.arange(PHASES)[:, None] + torch.arange(RESIDUES)).flatten()
    bins = torch.minimum(bins, STFT_WINDOW - bins)
    return filters[bins] / bins.bincount()[bins, None]


class FactoredSpectrum:
    """One clip `(1, samples)` to its powers `(1, frames, bins)`, in the order of `reorder_filters`."""

    def __init__(self, window: Tensor) -> None:
        self.by_phase = torch.arange(HOP).view(-1, PHASES).T.flatten()
        self.first = first_stage(window)
        self.real, self.imaginary = second_stage()

    def __call__(self, waveform: Tensor) -> Tensor:
        # The last window ends in the middle of a hop; the rest of that hop meets zero weights.
        overhang = HOPS_PER_WINDOW * HOP - STFT_WINDOW
        hops = F.pad(waveform, (0, overhang - (waveform.shape[1] + overhang) % HOP)).reshape(-1, HOP).T
        phases = F.conv1d(hops[self.by_phase][None], self.first, groups=PHASES).reshape(2 * PHASES, -1)
        real, imaginary = self.real @ phases, self.imaginary @ phases
        return (real * real + imaginary * imaginary).reshape(1, PHASES * RESIDUES, -1).transpose(1, 2)


def factor_dft(log_mel: LogMel) -> LogMel:
    """Change a log-Mel, in place, to do without `torch.fft`. It then takes one clip at a time."""
    vars(log_mel)["power_spectrum"] = FactoredSpectrum(log_mel.window)
    log_mel.filters = reorder_filters(log_mel.filters)
    return log_mel
