"""The voice finder's network: levels relative to the last second, then dilated convolutions over time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emotone.inference.voice import LOWEST_BIN, TAPER

BANDS, WIDTH = 48, 48
# Time is counted in pairs of frames. Each convolution has its dilation, and how far it sees ahead.
LAYERS = ((1, 1), (2, 2), (4, 4), (8, 0), (1, 1), (4, 4))
BEFORE, AFTER = 27, 4  # the surroundings that give the peak and each band's floor
DEEPEST, HIGHEST = -16.0, 8.0  # in natural logarithms of power: 70 dB under the peak, 35 dB over the floor


def band_filters() -> Tensor:
    """Triangles: one bin wide at the bottom, where they follow the pitch, and wider from there on."""
    widths = 1.0335 ** np.arange(BANDS + 1)
    edges = LOWEST_BIN - 1 + np.append(0, np.cumsum(widths))
    bins = np.arange(len(TAPER) // 2 + 1)
    filters = np.array([np.interp(bins, edges[band : band + 3], (0, 1, 0)) for band in range(BANDS)])
    return torch.tensor(filters / filters.sum(axis=1, keepdims=True), dtype=torch.float32).T


def over_time(values: Tensor, combine: Callable[[Tensor, Tensor], Tensor], *steps: int) -> Tensor:
    """Each step doubles the frames that are combined, which ONNX Runtime does faster than pooling."""
    for step in steps:
        values = combine(values[:, step:], values[:, :-step])
    return values


class Network(nn.Module):
    """Spectra `(clips, pairs, 2, bins)` to logits `(clips, pairs, 2, 2)`: of any voice, and of speech."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", band_filters())
        self.register_buffer("centres", torch.tensor([-5.0, 2.0]).repeat_interleave(BANDS))
        self.stem = nn.Linear(4 * BANDS, WIDTH)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in LAYERS)
        self.head = nn.Linear(WIDTH, 4)

    def features(self, spectra: Tensor) -> Tensor:
        powers = (spectra * spectra) @ self.filters + 1e-24
        levels, pairs = powers.log(), powers[:, :, :1] + powers[:, :, 1:]
        around = F.pad(pairs, (0, 0, 0, 0, BEFORE, AFTER), "replicate")
        peak = (over_time(around.mean(3, keepdim=True), torch.maximum, 1, 2, 4, 8, 16) / 2).log()
        floor = (over_time(over_time(around, torch.add, 1), torch.minimum, 2, 4, 8, 16) / 4).log()
        relative = torch.cat([(levels - peak).clamp(min=DEEPEST), (levels - floor).clamp(-2, HIGHEST)], 3)
        return ((relative - self.centres) / 3).flatten(2)

    def forward(self, spectra: Tensor) -> Tensor:
        hidden = self.stem(self.features(spectra)).relu()
        for layer, (step, ahead) in zip(self.layers, LAYERS, strict=True):
            padded = F.pad(hidden, (0, 0, 2 * step - ahead, ahead))
            taps = [padded[:, : -2 * step], padded[:, step:-step], padded[:, 2 * step :]]
            hidden = hidden + layer(torch.cat(taps, 2)).relu()
        return self.head(hidden).reshape(len(spectra), -1, 2, 2)
