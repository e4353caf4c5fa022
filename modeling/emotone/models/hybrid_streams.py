"""What the hybrid's pretrained streams share, and the semantic one: Whisper's encoder.

transformers' modules hold the weights, but their encoders' `forward` is not used: Wav2Vec2's lets padding
into its group norm, Whisper's demands 30 s, and none can stop at the layers that train or use packed weights.
A stream's output is the mean of the normalised layers that it reads.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_hybrid import HybridConfig
from .hybrid_frames import average_frames, clear_padding
from .hybrid_kernels import Kernels
from .log_mel import equalize
from .masking import valid_frames

# Whisper reads (log10(power) + 4) / 4. Its features of speech lie around this value.
WHISPER_UNIT, WHISPER_CENTRE = 4 * 2.302585092994046, 0.3


def self_attention(module: Any, hidden: Tensor, valid: Tensor, kernels: Kernels) -> Tensor:
    if torch.is_autocast_enabled(hidden.device.type):  # once, instead of in each projection
        hidden = hidden.to(torch.get_autocast_dtype(hidden.device.type))
    query, key, value = (kernels.linear(p, hidden) for p in (module.q_proj, module.k_proj, module.v_proj))
    return kernels.linear(module.out_proj, kernels.attend(query, key, value, valid, module.num_heads))


def normalised(hidden: Tensor, width: int) -> Tensor:
    return functional.layer_norm(hidden, (width,))


class AcousticStream(nn.Module):
    """A self-supervised encoder, cut after the last layer read. Layer 0 is the first layer's input."""

    hop: int  # samples to a frame
    norm_first = False  # whether the state between layers is left without a norm
    lora_targets: str  # a pattern for the linear layers that LoRA adapts

    def __init__(self, config: HybridConfig, backbone: Any) -> None:
        super().__init__()
        self.config, self.backbone = config, backbone
        self.layers_read = config.acoustic_layers
        self.width: int = backbone.config.hidden_size

    @property
    def frozen_layers(self) -> int:
        return max(self.layers_read) - self.config.trainable_layers

    @property
    def all_frozen(self) -> bool:
        return self.config.trainable_layers == 0

    @property
    def carries_sum(self) -> bool:
        """Layers that train need the state below them, and the sum of whatever was read before it."""
        return not self.all_frozen and min(self.layers_read) < self.frozen_layers

    def upper_layers(self) -> Any:
        return self.backbone.encoder.layers[self.frozen_layers :]

    def frozen_parameters(self) -> Iterator[Tensor]:
        upper = {id(parameter) for parameter in self.upper_layers().parameters()}
        return (parameter for parameter in self.parameters() if id(parameter) not in upper)

    def frozen(self, waveform: Tensor, samples: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        """The stream's output if nothing in it trains, and otherwise what `finish` starts from."""
        hidden, lengths = self.embed(waveform, samples, kernels)
        valid = valid_frames(hidden, lengths)
        total = torch.zeros_like(hidden)
        for index, layer in enumerate(self.backbone.encoder.layers[: self.frozen_layers]):
            if index in self.layers_read:
                total += normalised(hidden, self.width)
            hidden = self.run_layer(layer, hidden, valid, kernels, dropout=0.0)
        if self.all_frozen:
            return (total + normalised(hidden, self.width)) / len(self.layers_read), lengths
        return torch.cat([hidden, total], dim=2) if self.carries_sum else hidden, lengths

    def finish(self, state: Tensor, lengths: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        """Run the layers that train."""
        hidden = state[..., : self.width]
        total = state[..., self.width :] if self.carries_sum else torch.zeros_like(hidden)
        valid = valid_frames(hidden, lengths)
        dropout = self.backbone.config.hidden_dropout if self.training else 0.0
        for index, layer in enumerate(self.upper_layers(), start=self.frozen_layers):
            if index in self.layers_read:
                total = total + normalised(hidden, self.width)
            hidden = self.run_layer(layer, hidden, valid, kernels, dropout)
        mean = (total + normalised(hidden, self.width)) / len(self.layers_read)
        return clear_padding(mean, lengths), lengths

    def embed(self, waveform: Tensor, samples: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        """The first layer's input, and each clip's number of frames."""
        raise NotImplementedError

    def run_layer(
        self, layer: Any, hidden: Tensor, valid: Tensor, kernels: Kernels, dropout: float
    ) -> Tensor:
        raise NotImplementedError


class SemanticStream(nn.Module):
    """Whisper's encoder on the clip's own frames, cut after the last layer read.

    Where it trains, its log-Mel is equalised, and the frames are averaged in pairs first. That
    halves its work, and only weights that train can follow either change.
    """

    carries_sum = False

    def __init__(self, config: HybridConfig, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.layers_read = config.semantic_layers
        self.all_frozen = not config.trains_semantic
        self.frozen_layers = max(self.layers_read) if self.all_frozen else 0
        self.width: int = backbone.config.d_model

    def frozen_parameters(self) -> Iterator[Tensor]:
        return self.parameters() if self.all_frozen else iter(())

    def run(self, features: Tensor, frames: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        """From Whisper's `input_features`."""
        encoder, lengths = self.backbone, (frames + 1) // 2
        hidden = kernels.convolution(encoder.conv1, clear_padding(features, frames))
        hidden = kernels.convolution(encoder.conv2, clear_padding(hidden, frames))
        # Prediction never gets to the table's end, but a training clip may.
        positions = torch.arange(hidden.shape[1], device=hidden.device) % encoder.max_source_positions
        hidden = hidden + encoder.embed_positions(positions)
        valid, read = valid_frames(hidden, lengths), []
        for number, layer in enumerate(encoder.layers, 1):
            hidden = hidden + self_attention(
                layer.self_attn, layer.self_attn_layer_norm(hidden), valid, kernels
            )
            inner = kernels.linear(layer.fc1, layer.final_layer_norm(hidden), gelu=True)
            hidden = hidden + kernels.linear(layer.fc2, inner)
            if number in self.layers_read:
                read.append(normalised(hidden, self.width))
        return sum(read[1:], read[0]) / len(read), lengths

    frozen = run

    def finish(self, log_mel: Tensor, frames: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        """The stream that trains, from the natural log of the band powers, at any level."""
        halved, frames = average_frames(equalize(log_mel, frames), frames, 2)
        hidden, lengths = self.run(halved / WHISPER_UNIT + WHISPER_CENTRE, frames, kernels)
        return clear_padding(hidden, lengths), lengths
