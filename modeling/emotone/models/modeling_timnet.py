"""The baselines TIM-Net (Ye et al. 2023) and MS-SENet (Li et al. 2024), written from their descriptions.

A batch's clips are laid end to end as `(frames, channels)`, so there is no padding to leak or to pay for.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from .configuration_timnet import TimNetConfig
from .head import EmotionHead
from .log_mel import MEL_BANDS
from .modeling_mel import MelForAudioClassification

COEFFICIENTS = 39
KERNELS = ((11, 1), (1, 9), (3, 3))  # (time, frequency)


def cepstrum(log_mel: Tensor) -> Tensor:
    """MFCCs: the first rows of the orthonormal DCT-II."""
    bands, orders = (torch.arange(size, device=log_mel.device) for size in (MEL_BANDS, COEFFICIENTS))
    basis = torch.cos(math.pi / MEL_BANDS * (bands[:, None] + 0.5) * orders)
    return log_mel @ F.normalize(basis, dim=0).to(log_mel.dtype)


class Scale(nn.Module):
    """A same-padded 2-D convolution and its batch norm, folded into one matrix over the input's patches.

    The norm's statistics follow from the patches' small covariance, which spares every pass that it would
    make over the output, forwards and backwards.
    """

    def __init__(self, kernel: tuple[int, int], filters: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.taps = nn.Linear(kernel[0] * kernel[1], filters, bias=False)
        self.norm = nn.BatchNorm1d(filters)

    def patches(self, clip: Tensor) -> Tensor:
        """`(taps, frames * coefficients)`."""
        height, width = self.kernel
        padded = F.pad(clip, (width // 2, width // 2, height // 2, height // 2))
        shifts = [(row, column) for row in range(height) for column in range(width)]
        return torch.stack([padded[r : r + clip.shape[0], c : c + COEFFICIENTS] for r, c in shifts]).flatten(
            1
        )

    def forward(self, clips: list[Tensor]) -> list[Tensor]:
        """Each clip's `(filters, frames * coefficients)`, after the ReLU."""
        patches, weight = [self.patches(clip) for clip in clips], self.taps.weight
        mean, variance = self.norm.running_mean, self.norm.running_var
        assert mean is not None and variance is not None
        if self.norm.training:
            with torch.autocast(weight.device.type, enabled=False):
                every = torch.cat(patches, dim=1).float()
                batch_mean = weight @ every.mean(1)
                batch_variance = (weight @ every.cov(correction=0) * weight).sum(1).clamp(min=0)
            mean.lerp_(batch_mean.detach(), 0.1)
            variance.lerp_(batch_variance.detach(), 0.1)
            mean, variance = batch_mean, batch_variance
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        weight, bias = weight * scale[:, None], (self.norm.bias - mean * scale)[:, None]
        return [torch.addmm(bias, weight, clip).relu_() for clip in patches]


class MultiScaleFront(nn.Module):
    """MS-SENet: three scales joined along frequency, squeeze-excite, a 1x1 convolution, and the input."""

    def __init__(self, config: TimNetConfig) -> None:
        super().__init__()
        self.scales = nn.ModuleList(Scale(kernel, config.hidden_size) for kernel in KERNELS)
        self.dropout = nn.Dropout(config.multi_scale_dropout)
        self.squeeze = nn.Linear(config.hidden_size, config.hidden_size)
        self.excite = nn.Linear(config.hidden_size, config.hidden_size)
        self.merge = nn.Linear(config.hidden_size, 1)

    def forward(self, clips: list[Tensor]) -> list[Tensor]:
        maps = list(zip(*(scale(clips) for scale in self.scales), strict=True))
        means = torch.stack([torch.stack([each.sum(1) / each.shape[1] for each in clip]) for clip in maps])
        kept = self.dropout(torch.ones_like(means))
        gates = torch.sigmoid(self.excite(F.relu(self.squeeze((means * kept).mean(1)))))
        # Dropout, the gate and the 1x1 convolution each scale whole channels, so they are applied as one.
        mixes = kept * gates[:, None] * self.merge.weight
        joined = []
        for clip, scales, mix in zip(clips, maps, mixes, strict=True):
            merged = [
                F.relu(row[None] @ each + self.merge.bias) for row, each in zip(mix, scales, strict=True)
            ]
            joined.append(torch.cat([*(part.reshape(-1, COEFFICIENTS) for part in merged), clip], dim=1))
        return joined


class TemporalBlock(nn.Module):
    """Two causal width-2 convolutions, whose sigmoid gates the block's input."""

    def __init__(self, config: TimNetConfig, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.taps = nn.ModuleList(nn.Linear(2 * config.hidden_size, config.hidden_size) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm1d(config.hidden_size) for _ in range(2))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, frames: Tensor, position: Tensor, owner: Tensor, clips: int) -> Tensor:
        hidden, has_past = frames, (position >= self.dilation)[:, None].to(frames.dtype)
        for taps, norm in zip(self.taps, self.norms, strict=True):
            past = F.pad(hidden, (0, 0, self.dilation, 0))[: -self.dilation] * has_past
            hidden = norm(taps(torch.cat([past, hidden], dim=1))).relu_()
            if self.training:
                hidden = hidden * self.dropout(hidden.new_ones(clips, hidden.shape[1])).index_select(0, owner)
        return frames * torch.sigmoid(hidden)


class Direction(nn.Module):
    def __init__(self, config: TimNetConfig) -> None:
        super().__init__()
        self.front = MultiScaleFront(config) if config.multi_scale else None
        width = COEFFICIENTS * (len(KERNELS) + 1) if config.multi_scale else MEL_BANDS
        self.projection = nn.Linear(width, config.hidden_size)
        self.blocks = nn.ModuleList(TemporalBlock(config, 2**level) for level in range(config.num_levels))

    def forward(self, clips: list[Tensor], position: Tensor, owner: Tensor, levels: Tensor) -> Tensor:
        """The levels' weighted sum at each frame."""
        hidden = self.projection(torch.cat(clips if self.front is None else self.front(clips)))
        mixed = torch.zeros_like(hidden, dtype=levels.dtype)
        for level, block in enumerate(self.blocks):
            hidden = block(hidden, position, owner, len(clips))
            mixed = mixed + levels[level] * hidden
        return mixed


class TimNet(nn.Module):
    def __init__(self, config: TimNetConfig) -> None:
        super().__init__()
        self.multi_scale = config.multi_scale
        self.forwards, self.backwards = Direction(config), Direction(config)
        self.levels = nn.Parameter(torch.empty(config.num_levels))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.levels, 1 / len(self.levels))

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled clips, and the frames of each direction."""
        with torch.autocast(features.device.type, enabled=False):
            clips = list(cepstrum(features) if self.multi_scale else features)
        if lengths is not None:
            clips = [clip[:length] for clip, length in zip(clips, lengths.tolist(), strict=True)]
        positions = [torch.arange(clip.shape[0], device=clip.device) for clip in clips]
        position = torch.cat(positions)
        owner = torch.cat([torch.full_like(frames, index) for index, frames in enumerate(positions)])
        forwards = self.forwards(clips, position, owner, self.levels)
        backwards = self.backwards([clip.flip(0) for clip in clips], position, owner, self.levels)
        mixed = forwards + backwards
        members = (owner == torch.arange(len(clips), device=owner.device)[:, None]).to(mixed.dtype)
        return members @ mixed / members.sum(1, keepdim=True), forwards, backwards


class TimNetForAudioClassification(MelForAudioClassification):
    config: TimNetConfig
    config_class = TimNetConfig
    base_model_prefix = "timnet"

    def __init__(self, config: TimNetConfig) -> None:
        super().__init__(config)
        self.timnet = TimNet(config)
        self.head = EmotionHead(config.hidden_size, config)
        self.post_init()  # type: ignore[no-untyped-call]

    def embed(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        pooled: Tensor = self.timnet(features, lengths)[0]
        return pooled

    def embed_with_states(
        self, features: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """One state: the weighted sum of the levels and the directions, whose mean is the embedding."""
        pooled, forwards, backwards = self.timnet(features, lengths)
        sizes = [features.shape[1]] * len(features) if lengths is None else lengths.tolist()
        pairs = zip(forwards.split(sizes), backwards.split(sizes), strict=True)
        return pooled, (pad_sequence([ahead + behind.flip(0) for ahead, behind in pairs], batch_first=True),)

    def feature_encoder_parts(self) -> list[nn.Module]:
        directions = self.timnet.forwards, self.timnet.backwards
        return [part for each in directions for part in (each.front, each.projection) if part is not None]
