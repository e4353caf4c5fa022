"""The acoustic streams that read the waveform: Wav2Vec2, and HuBERT and WavLM, which share its layout."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_hybrid import HybridConfig
from .hybrid_frames import clear_padding, sliding_windows
from .hybrid_kernels import Kernels
from .hybrid_streams import AcousticStream, self_attention


class Wav2Vec2Stream(AcousticStream):
    lora_targets = ".*(_proj|_dense)"

    def __init__(self, config: HybridConfig, backbone: Any) -> None:
        super().__init__(config, backbone)
        self.norm_first = backbone.config.do_stable_layer_norm
        self.hop, self.field = 1, 1
        for size, stride in zip(backbone.config.conv_kernel, backbone.config.conv_stride, strict=True):
            self.hop, self.field = self.hop * stride, self.field + (size - 1) * self.hop

    def count_frames(self, samples: Tensor) -> Tensor:
        return (samples - self.field) // self.hop + 1

    def embed(self, waveform: Tensor, samples: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        lengths = self.count_frames(samples)
        projection, encoder = self.backbone.feature_projection, self.backbone.encoder
        features = self._convolve(waveform, samples, kernels).to(waveform.dtype)
        if getattr(self.backbone.config, "feat_proj_layer_norm", True):  # which a HuBERT may lack
            features = projection.layer_norm(features)
        hidden = clear_padding(kernels.linear(projection.projection, features), lengths)
        positions = kernels.convolution(encoder.pos_conv_embed.conv, hidden)
        hidden = hidden.to(waveform.dtype) + positions[:, : hidden.shape[1]]
        return hidden if self.norm_first else encoder.layer_norm(hidden), lengths

    def run_layer(
        self, layer: Any, hidden: Tensor, valid: Tensor, kernels: Kernels, dropout: float
    ) -> Tensor:
        def attention(inputs: Tensor) -> Tensor:
            return functional.dropout(self_attention(layer.attention, inputs, valid, kernels), dropout)

        def feed_forward(inputs: Tensor) -> Tensor:
            inner = kernels.linear(layer.feed_forward.intermediate_dense, inputs, gelu=True)
            return functional.dropout(kernels.linear(layer.feed_forward.output_dense, inner), dropout)

        if self.norm_first:
            hidden = hidden + attention(layer.layer_norm(hidden))
            return hidden + feed_forward(layer.final_layer_norm(hidden))
        hidden = layer.layer_norm(hidden + attention(hidden))
        output: Tensor = layer.final_layer_norm(hidden + feed_forward(hidden))
        return output

    def _convolve(self, waveform: Tensor, samples: Tensor, kernels: Kernels) -> Tensor:
        first = self.backbone.feature_extractor.conv_layers[0]
        size, stride = first.conv.kernel_size[0], first.conv.stride[0]
        windows, weight, bias = _fold_group_norm(
            first, sliding_windows(waveform, size, stride), (samples - size) // stride + 1
        )
        if kernels.piece_frames is None:
            return self._convolve_piece(windows, weight, bias, kernels)

        per_frame, overlap = self.hop // stride, (self.field - self.hop - size) // stride + 1
        frames = (waveform.shape[1] - self.field) // self.hop + 1
        features = waveform.new_zeros(len(waveform), frames, self.backbone.config.conv_dim[-1])
        for clip, length in enumerate(self.count_frames(samples).tolist()):
            for start in range(0, length, kernels.piece_frames):
                end = min(start + kernels.piece_frames, frames)
                piece = windows[clip, None, start * per_frame : end * per_frame + overlap]
                features[clip, start:end] = self._convolve_piece(piece, weight[clip, None], bias, kernels)[0]
        return features

    def _convolve_piece(self, windows: Tensor, weight: Tensor, bias: Tensor, kernels: Kernels) -> Tensor:
        first, *others = self.backbone.feature_extractor.conv_layers
        norm_each_frame = self.backbone.config.feat_extract_norm == "layer"
        # Samples in bfloat16 would carry noise 48 dB down, which the quiet bands' norm then amplifies.
        with torch.autocast(windows.device.type, enabled=False):
            hidden = kernels.product(windows, weight, bias, gelu=not norm_each_frame)
        if norm_each_frame:
            hidden = functional.gelu(first.layer_norm(hidden))
        for layer in others:
            hidden = kernels.convolution(layer.conv, hidden, gelu=not norm_each_frame)
            if norm_each_frame:
                hidden = functional.gelu(layer.layer_norm(hidden))
        return hidden


class WavLMStream(Wav2Vec2Stream):
    """Its layers are transformers' own, which keep padding out."""

    lora_targets = ".*_dense"  # its attention reads the projections' weights, and would pass LoRA by

    def run_layer(
        self, layer: Any, hidden: Tensor, valid: Tensor, kernels: Kernels, dropout: float
    ) -> Tensor:
        frames = hidden.shape[1]
        bias = self.backbone.encoder.layers[0].attention.compute_bias(frames, frames)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")  # of its own making
            output: Tensor = layer(hidden, valid, bias.repeat(hidden.shape[0], 1, 1))[0]
        return output


def _fold_group_norm(layer: Any, windows: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Windows, each clip's weights, and a bias whose product is the first convolution after its group norm.

    A channel's variance over time is w'Cw, where C is the 10 x 10 covariance of the clip's own windows. So
    the norm needs no pass over the convolution's output, the largest tensor in the model.
    """
    weight = layer.conv.weight[:, 0]
    if not isinstance(layer.layer_norm, nn.GroupNorm):
        bias = weight.new_zeros(weight.shape[0]) if layer.conv.bias is None else layer.conv.bias
        return windows, weight.expand(windows.shape[0], -1, -1), bias
    total = counts[:, None, None].double()
    precise = clear_padding(windows, counts).double()  # a quiet band's variance is a small difference
    mean = precise.sum(dim=1, keepdim=True) / total
    # Not a transpose and a product, which ONNX Runtime 1.25 and older fuse into one that lacks float64.
    covariance = torch.einsum("bti,btj->bij", precise, precise) / total - mean.mT * mean
    variance = (weight.double() @ covariance * weight.double()).sum(dim=2)
    scale = layer.layer_norm.weight * (variance + layer.layer_norm.eps).to(weight.dtype).rsqrt()
    return windows - mean.to(windows.dtype), weight * scale[..., None], layer.layer_norm.bias
