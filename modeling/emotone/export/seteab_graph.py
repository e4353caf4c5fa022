"""SETEAB's trained weights, rearranged for ONNX Runtime. One clip at a time, so nothing is masked.

The torch model is laid out for training. Here the same sums become convolutions, which the runtime fuses
with their activations and keeps in whatever blocked layout suits the processor.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emotone.models.masking import MaskedBatchNorm
from emotone.models.modeling_seteab import KERNEL, RES2_DILATION, RES2_SCALE, SeteabModel, Subsampling


class ExportedSubsampling(nn.Module):
    """The projection as a convolution over all bands, which spares a transposition of the widest tensor."""

    def __init__(self, trained: Subsampling) -> None:
        super().__init__()
        self.convolutions = trained.convolutions
        width = trained.projection.out_features
        channels = width if len(trained.convolutions) else 1
        self.weight = trained.projection.weight.view(width, 1, -1, channels).permute(0, 3, 1, 2).contiguous()
        self.bias = trained.projection.bias

    def forward(self, features: Tensor) -> Tensor:
        projected = F.conv2d(self.convolutions(features[None]), self.weight, self.bias)
        return projected.permute(0, 2, 3, 1).reshape(1, 1, -1, len(self.weight))


def convolve(hidden: Tensor, layer: Any, taps: int = 1, dilation: int = 1) -> Tensor:
    """A linear layer over `taps` frames, on `(batch, channels, 1, time)`."""
    weight = layer.weight.reshape(layer.out_features, 1, taps, -1).permute(0, 3, 1, 2)
    return F.conv2d(hidden, weight, layer.bias, padding=(0, taps // 2 * dilation), dilation=(1, dilation))


def joined_norm(*norms: MaskedBatchNorm) -> nn.BatchNorm2d:
    """Batch norms side by side, as the one operator that the runtime fuses with its neighbours."""
    joined = nn.BatchNorm2d(sum(norm.num_features for norm in norms), norms[0].eps)
    for name in ("weight", "bias", "running_mean", "running_var"):
        getattr(joined, name).copy_(torch.cat([getattr(norm, name) for norm in norms]))
    return joined


class ExportedSeRes2(nn.Module):
    """On `(direction, 1, time, channels)`."""

    def __init__(self, trained: Any) -> None:
        super().__init__()
        self.trained, self.norms = trained, nn.ModuleList(map(joined_norm, trained.norms))

    def forward(self, frames: Tensor) -> Tensor:
        block, frames = self.trained, frames.permute(0, 3, 1, 2)
        hidden = self.norms[0](F.relu(convolve(frames, block.first)))
        kept, *parts = hidden.split([block.scales[0].out_features] * RES2_SCALE, dim=1)
        outputs = [kept]
        for scale, part in zip(block.scales, parts, strict=True):
            inputs = part if len(outputs) == 1 else part + outputs[-1]
            outputs.append(convolve(inputs, scale, KERNEL, RES2_DILATION))
        hidden = self.norms[1](F.relu(torch.cat(outputs, dim=1)))
        hidden = self.norms[2](F.relu(convolve(hidden, block.last)))
        squeezed = F.relu(convolve(F.adaptive_avg_pool2d(hidden, 1), block.squeeze))
        refined: Tensor = frames + torch.sigmoid(convolve(squeezed, block.excite)) * hidden
        return refined.permute(0, 2, 3, 1)


class CausalDepthwise(torch.autograd.Function):
    """ONNX's Conv can pad one side alone, without a copy. Torch has no way to say so."""

    @staticmethod
    def forward(_: Any, hidden: Tensor, weight: Tensor, bias: Tensor, dilation: int, groups: int) -> Tensor:
        padded = F.pad(hidden, ((KERNEL - 1) * dilation, 0))
        return F.conv2d(padded, weight, bias, dilation=(1, dilation), groups=groups)

    @staticmethod
    def symbolic(graph: Any, hidden: Any, weight: Any, bias: Any, dilation: int, groups: int) -> Any:
        pads = [0, (KERNEL - 1) * dilation, 0, 0]
        return graph.op("Conv", hidden, weight, bias, pads_i=pads, dilations_i=[1, dilation], group_i=groups)


causal_depthwise: Callable[..., Tensor] = CausalDepthwise.apply


class TeabPair(nn.Module):
    """One level's two TEABs at once, on `(1, 1, time, 2 * channels)`.

    A group's `expansion` channels become rows of one channel, so that its filter is depthwise: the runtime
    has fast kernels for that, and none for groups of four.
    """

    def __init__(self, *pair: Any) -> None:
        super().__init__()
        _, self.expansion, self.width = pair[0].filter.weight.shape
        self.dilation, self.epsilon = pair[0].filter.dilation, pair[0].input_norm.eps
        rows = torch.arange(self.expansion * self.width).view(self.expansion, -1).T.flatten()
        # The layer norm's scale and shift fold into the expansion.
        weights = [(teab.expand.weight * teab.input_norm.weight)[rows] for teab in pair]
        self.expand_weight = torch.cat(weights)[..., None, None]
        self.expand_bias = torch.cat([teab.expand(teab.input_norm.bias)[rows] for teab in pair])
        self.filter_weight = torch.cat([teab.filter.weight.flip(0).permute(2, 1, 0) for teab in pair])[
            :, None
        ]
        self.filter_bias = torch.cat([teab.filter.bias for teab in pair])
        self.gate_norm = joined_norm(*(teab.gate_norm for teab in pair))

    def forward(self, frames: Tensor) -> Tensor:
        both = 2 * self.width
        normal = F.layer_norm(frames.reshape(-1, self.width), (self.width,), eps=self.epsilon)
        channels_first = normal.reshape(1, 1, -1, both).permute(0, 3, 1, 2)
        hidden = F.relu(F.conv2d(channels_first, self.expand_weight, self.expand_bias, groups=2))
        rows = hidden.reshape(1, both, self.expansion, -1)
        filtered = causal_depthwise(rows, self.filter_weight, self.filter_bias, self.dilation, both)
        gate = torch.sigmoid(self.gate_norm(F.relu(filtered))).permute(0, 2, 3, 1)
        return frames + gate * frames


class ExportedSeteab(nn.Module):
    """Stands in for `SeteabModel`. Build it under `torch.no_grad()`."""

    def __init__(self, trained: SeteabModel) -> None:
        super().__init__()
        self.width = trained.config.hidden_size
        self.subsampling = ExportedSubsampling(trained.subsampling)
        reverse = trained.reverse_subsampling
        self.reverse_subsampling = None if reverse is None else ExportedSubsampling(reverse)
        self.se_res2 = nn.Identity() if trained.se_res2 is None else ExportedSeRes2(trained.se_res2)
        self.fusion = trained.fusion
        self.levels = nn.ModuleList(map(TeabPair, trained.forward_teabs, trained.reverse_teabs))

    def embed(self, features: Tensor, lengths: None) -> Tensor:
        frames = self.subsampling(features)
        reverse = self.reverse_subsampling(features.flip(1)) if self.reverse_subsampling else frames.flip(2)
        both = self.se_res2(torch.cat([frames, reverse]))
        hidden = both.reshape(2, -1, self.width).transpose(0, 1).reshape(1, 1, -1, 2 * self.width)
        # As a matrix product the mean over time is three times as fast as ReduceMean.
        mean_over_time = torch.ones(1, hidden.shape[2]) / hidden.shape[2]
        levels = []
        for level in self.levels:
            hidden = level(hidden)
            levels.append(mean_over_time @ hidden)
        fused: Tensor = self.fusion(torch.cat(levels).reshape(-1, 2, 1, self.width).transpose(0, 1))
        return fused
