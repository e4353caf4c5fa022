"""SETEAB as the paper writes it: librosa's log-Mel, and one `nn` layer for each equation.

The real model must match this one, and the benchmark measures against it. It knows nothing of padding.
"""

import librosa
import numpy as np
import torch
from torch import nn


def log_mel(waveform):
    """(frames, 80), within 70 dB of the peak, less each band's mean."""
    power = librosa.feature.melspectrogram(
        y=waveform, sr=16_000, n_fft=400, hop_length=160, n_mels=80, fmin=50, center=False
    )
    features = np.log(np.maximum(power, power.max() * 1e-7)).T
    return torch.from_numpy(features - features.mean(0))


class Subsampling(nn.Module):
    def __init__(self, rate, width):
        super().__init__()
        layers = [] if rate == 1 else [nn.Conv2d(1, width, 3, 2), nn.ReLU()]
        if rate == 4:
            layers += [nn.Conv2d(width, width, 3, 2, groups=width), nn.Conv2d(width, width, 1), nn.ReLU()]
        self.convolutions = nn.Sequential(*layers)
        self.projection = nn.Linear({1: 80, 2: 39 * width, 4: 19 * width}[rate], width)

    def forward(self, features):
        image = self.convolutions(features[:, None])
        return self.projection(image.permute(0, 2, 3, 1).flatten(2)).transpose(1, 2)


class SeRes2Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.last = nn.Conv1d(width, width, 1), nn.Conv1d(width, width, 1)
        self.scales = nn.ModuleList(nn.Conv1d(width // 4, width // 4, 3, 1, 2, 2) for _ in range(3))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))
        self.squeeze, self.excite = nn.Linear(width, width // 4), nn.Linear(width // 4, width)

    def forward(self, z):
        x1, x2, x3, x4 = self.norms[0](self.first(z).relu()).chunk(4, dim=1)
        y2 = self.scales[0](x2)
        y3 = self.scales[1](x3 + y2)
        y4 = self.scales[2](x4 + y3)
        u2 = self.norms[1](torch.cat([x1, y2, y3, y4], dim=1).relu())
        u3 = self.norms[2](self.last(u2).relu())
        s = self.excite(self.squeeze(u3.mean(2)).relu()).sigmoid()
        return z + s[..., None] * u3


class Teab(nn.Module):
    def __init__(self, width, expansion, dilation, dropout):
        super().__init__()
        self.input_norm = nn.LayerNorm(width)
        self.expand = nn.Conv1d(width, expansion * width, 1)
        self.causal = nn.ConstantPad1d((2 * dilation, 0), 0)
        self.filter = nn.Conv1d(expansion * width, width, 3, dilation=dilation, groups=width)
        self.gate_norm = nn.BatchNorm1d(width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, f):
        h = self.expand(self.input_norm(f.transpose(1, 2)).transpose(1, 2)).relu()
        g = self.dropout(self.gate_norm(self.filter(self.causal(h)).relu()))
        return f + g.sigmoid() * f


class TextbookSeteab(nn.Module):
    """Built from a `SeteabConfig`. Gives the logits, and with `labels` a loss, as a Trainer wants."""

    def __init__(self, config):
        super().__init__()
        width, levels = config.hidden_size, config.num_levels
        self.subsampling = Subsampling(config.subsampling, width)
        self.reverse_subsampling = (
            Subsampling(config.subsampling, width) if config.subsample_each_direction else None
        )
        self.se_res2 = SeRes2Block(width) if config.se_res2 else nn.Identity()
        self.forward_teabs, self.reverse_teabs = (
            nn.ModuleList(Teab(width, config.expansion, 2**i, config.dropout) for i in range(levels))
            for _ in range(2)
        )
        self.directions = nn.Parameter(torch.full((2,), 0.5))
        self.levels = nn.Parameter(torch.full((levels,), 1 / levels))
        self.emotion = nn.Linear(width, len(config.emotions))

    def forward(self, input_features, labels=None):
        z = self.subsampling(input_features)
        rev = (
            z.flip(2)
            if self.reverse_subsampling is None
            else self.reverse_subsampling(input_features.flip(1))
        )
        forward, reverse = self.se_res2(torch.cat([z, rev])).chunk(2)
        (a, b), f = self.directions, 0
        for i, weight in enumerate(self.levels):
            forward, reverse = self.forward_teabs[i](forward), self.reverse_teabs[i](reverse)
            f = f + weight / 1.5 ** (i + 1) * (a * forward + b * reverse).mean(2)
        logits = self.emotion(f)
        if labels is None:
            return {"logits": logits}
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def textbook_tensors(tensors, config):
    """The real model's weights, or their gradients, under the textbook's names and in its layout."""
    width, converted = config.hidden_size, {}
    for name, tensor in tensors.items():
        name = name.removeprefix("seteab.").removeprefix("fusion.").removeprefix("head.")
        if ".expand." in name:
            tensor = tensor.unflatten(0, (-1, width)).transpose(0, 1).flatten(0, 1)
        if name.endswith(("expand.weight", "first.weight", "last.weight")):
            tensor = tensor[..., None]
        elif name.endswith("filter.weight"):
            tensor = tensor.flip(0).permute(2, 1, 0)
        elif ".scales." in name and name.endswith("weight"):
            tensor = tensor.unflatten(1, (3, -1)).transpose(1, 2)
        if not name.startswith("voice."):
            converted[name] = tensor
    return converted


def textbook_twin(model):
    twin = TextbookSeteab(model.config)
    twin.load_state_dict(textbook_tensors(model.state_dict(), model.config))
    return twin.train(model.training)
