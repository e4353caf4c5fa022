"""The part of the hybrid that trains: cross-attention, MS-TCT and pooling.

Every residual branch starts at zero, so training starts from a linear probe and adds to it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_hybrid import FRAMES_PER_SECOND, HybridConfig
from .hybrid_frames import attend, split_heads
from .masking import frame_mask, mean_over_time, valid_frames

RECEPTIVE_FIELD_SECONDS = 1.8
FRAMES_TO_FIT_STANDARDISER = 200_000


class BranchEnd(nn.Linear):
    """The last layer of a residual branch, which starts at zero."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class ChannelDropout(nn.Dropout):
    """Drops a channel for a whole clip: pooling would average away a mask drawn for each frame."""

    def forward(self, input: Tensor) -> Tensor:
        return input * super().forward(torch.ones_like(input[:, :1])) if self.training else input


class Standardiser(nn.Module):
    """Scales each backbone feature by statistics of the first training frames, which then stay fixed.

    A few features of a pretrained layer are many times larger than the rest, and would otherwise rule.
    """

    mean: Tensor
    variance: Tensor
    frames_seen: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("frames_seen", torch.zeros((), dtype=torch.long))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        if self.training and self.frames_seen < FRAMES_TO_FIT_STANDARDISER:
            self._fit(features.detach()[valid_frames(features, lengths)].float())
        scale = (self.variance + 1e-4).rsqrt()
        return torch.addcmul(-self.mean * scale, features, scale)

    def settle(self) -> None:
        """Keep the present statistics, however few frames they came from."""
        self.frames_seen.clamp_(min=FRAMES_TO_FIT_STANDARDISER)

    def _fit(self, frames: Tensor) -> None:
        self.frames_seen += len(frames)
        share = len(frames) / self.frames_seen
        variance, mean = torch.var_mean(frames, dim=0, correction=0)
        shift = mean - self.mean
        self.variance += share * (variance - self.variance + (1 - share) * shift.square())
        self.mean += share * shift


class Projection(nn.Module):
    """One stream, from its backbone's width to the fusion's."""

    def __init__(self, width: int, config: HybridConfig) -> None:
        super().__init__()
        self.standardiser = Standardiser(width)
        self.dropout = ChannelDropout(config.feature_dropout)
        self.linear = nn.Linear(width, config.width)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        projected: Tensor = self.linear(self.dropout(self.standardiser(features, lengths)))
        return projected


class Attention(nn.Module):
    def __init__(self, config: HybridConfig, output: type[nn.Linear]) -> None:
        super().__init__()
        self.heads = config.attention_heads
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.value = nn.Linear(config.width, config.width)
        self.output = output(config.width, config.width)
        self.dropout = ChannelDropout(config.dropout)

    def forward(self, queries: Tensor, keys: Tensor, valid: Tensor) -> Tensor:
        attended = attend(self.query(queries), self.key(keys), self.value(keys), valid, self.heads)
        output: Tensor = self.dropout(self.output(attended))
        return output

    def weights(self, queries: Tensor, keys: Tensor, valid: Tensor) -> Tensor:
        """The softmax of the paper's Equation 1: (batch, heads, queries, keys)."""
        query, key = split_heads(self.query(queries), self.heads), split_heads(self.key(keys), self.heads)
        scores = query @ key.mT / math.sqrt(query.shape[-1])
        return scores.masked_fill(~valid[:, None, None], -math.inf).softmax(dim=-1)


class CausalBlock(nn.Module):
    """A residual width-3 convolution over the present and two earlier frames."""

    def __init__(self, dilation: int, config: HybridConfig) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(config.width)
        self.taps = BranchEnd(3 * config.width, config.width)
        self.dropout = ChannelDropout(config.dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        step = self.dilation
        past = functional.pad(functional.gelu(self.norm(hidden)), (0, 0, 2 * step, 0))
        taps = torch.cat([past[:, : -2 * step], past[:, step:-step], past[:, 2 * step :]], dim=2)
        change: Tensor = self.dropout(self.taps(taps))
        return hidden + change


def dilations(frame_pooling: int) -> list[int]:
    """Powers of three, and a remainder that brings the receptive field to 1.8 s."""
    left, chosen = int(RECEPTIVE_FIELD_SECONDS * FRAMES_PER_SECOND / frame_pooling / 2), list[int]()
    while left:
        chosen.append(min(3 ** len(chosen), left))
        left -= chosen[-1]
    return sorted(chosen)


class MultiScaleTemporalTransformer(nn.Module):
    """MS-TCT: causal convolutions from 1 frame to 1.8 s, then one transformer layer over the clip."""

    def __init__(self, config: HybridConfig) -> None:
        super().__init__()
        self.scales = nn.Sequential(*(CausalBlock(step, config) for step in dilations(config.frame_pooling)))
        self.attention_norm = nn.LayerNorm(config.width)
        self.attention = Attention(config, BranchEnd)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, 2 * config.width),
            nn.GELU(),
            BranchEnd(2 * config.width, config.width),
            ChannelDropout(config.dropout),
        )

    def forward(self, hidden: Tensor, valid: Tensor) -> Tensor:
        hidden = self.scales(hidden)
        normalised = self.attention_norm(hidden)
        hidden = hidden + self.attention(normalised, normalised, valid)
        output: Tensor = hidden + self.feed_forward(hidden)
        return output


class Fusion(nn.Module):
    """The streams' frames -> one vector for each clip."""

    def __init__(self, widths: dict[str, int], config: HybridConfig) -> None:
        super().__init__()
        self.projections = nn.ModuleDict({name: Projection(width, config) for name, width in widths.items()})
        attends = len(widths) == 2 and config.fusion == "cross_attention"
        self.cross_attention = Attention(config, nn.Linear) if attends else None
        self.temporal = MultiScaleTemporalTransformer(config) if config.temporal == "ms_tct" else None
        self.with_deviation = config.pooling == "mean_deviation"
        self.frame_weight = BranchEnd(config.width, 1) if config.pooling == "attention" else None
        self.width = config.width * (1 + self.with_deviation)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, streams: dict[str, tuple[Tensor, Tensor]], output_attentions: bool
    ) -> tuple[Tensor, Tensor | None, tuple[Tensor, Tensor]]:
        """The vectors, the cross-attention's weights if asked, and the fused frames with their lengths."""
        projected = [(layer(*streams[name]), streams[name][1]) for name, layer in self.projections.items()]
        (hidden, lengths), weights = projected[0], None  # Whisper's, when there are two
        if len(projected) == 2:
            acoustic, acoustic_lengths = projected[1]
            if self.cross_attention is None:
                # The sum of two projections is one projection of the concatenation.
                # Whisper has as many frames as the acoustic stream, or one more.
                acoustic = acoustic[:, : hidden.shape[1]]  # w2v-BERT's may end in one more of padding
                hidden, lengths = hidden[:, : acoustic.shape[1]] + acoustic, acoustic_lengths
            else:
                valid = valid_frames(acoustic, acoustic_lengths)
                if output_attentions:
                    weights = self.cross_attention.weights(hidden, acoustic, valid)
                hidden = hidden + self.cross_attention(hidden, acoustic, valid)
        if self.temporal is None:
            hidden = hidden.relu()
        else:
            hidden = self.temporal(hidden, valid_frames(hidden, lengths))
        return self.dropout(self._pool(hidden.float(), lengths)), weights, (hidden, lengths)

    def _pool(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        mask = frame_mask(hidden, lengths)
        if self.frame_weight is not None:
            mask = (self.frame_weight(hidden).float().sigmoid() + 1e-6) * mask
        mean = mean_over_time(hidden, mask)
        if not self.with_deviation:
            return mean
        variance = mean_over_time((hidden - mean[:, None]).square(), mask)
        return torch.cat([mean, (variance + 1e-4).sqrt()], dim=1)
