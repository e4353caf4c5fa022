"""SETEAB. Equation numbers are the paper's; tensors are `(batch, time, channels)` throughout."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.modeling_outputs import BaseModelOutputWithPooling

from .configuration_seteab import SeteabConfig
from .head import EmotionHead
from .log_mel import MEL_BANDS
from .masking import MaskedBatchNorm, frame_mask, mean_over_time, reverse_time, zero_padding
from .modeling_emotone import EmotionOutput, EmotonePreTrainedModel
from .modeling_mel import MelForAudioClassification, is_silent, padded_lengths
from .seteab_kernels import FastDropout, causal_grouped_convolution, dilated_convolution, subsample

KERNEL = 3
RES2_SCALE = 4
RES2_DILATION = 2
SQUEEZE = 4


def subsampled(size: int, rate: int) -> int:
    """Equation 9, applied log2(rate) times."""
    return (size + 1) // rate - 1 if rate > 1 else size


class Subsampling(nn.Module):
    """Equations 7 and 8. No convolution pads, so a real output frame sees real input frames alone."""

    def __init__(self, config: SeteabConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.convolutions = nn.Sequential()
        if config.subsampling >= 2:
            self.convolutions.extend([nn.Conv2d(1, width, KERNEL, 2), nn.ReLU(inplace=True)])
        if config.subsampling == 4:
            depthwise, pointwise = (
                nn.Conv2d(width, width, KERNEL, 2, groups=width),
                nn.Conv2d(width, width, 1),
            )
            self.convolutions.extend([depthwise, pointwise, nn.ReLU(inplace=True)])
        channels = width if config.subsampling > 1 else 1
        self.projection = nn.Linear(subsampled(MEL_BANDS, config.subsampling) * channels, width)

    def forward(self, features: Tensor) -> Tensor:
        image = subsample(self.convolutions, features[..., None].permute(0, 3, 1, 2))
        projected: Tensor = self.projection(image.permute(0, 2, 3, 1).flatten(2))
        return projected


class SeRes2Block(nn.Module):
    """Equations 10 to 12."""

    def __init__(self, config: SeteabConfig) -> None:
        super().__init__()
        width, part = config.hidden_size, config.hidden_size // RES2_SCALE
        self.first = nn.Linear(width, width)
        self.scales = nn.ModuleList(nn.Linear(KERNEL * part, part) for _ in range(RES2_SCALE - 1))
        self.last = nn.Linear(width, width)
        self.norms = nn.ModuleList(MaskedBatchNorm(width) for _ in range(3))
        self.squeeze = nn.Linear(width, width // SQUEEZE)
        self.excite = nn.Linear(width // SQUEEZE, width)

    def forward(self, frames: Tensor, mask: Tensor | None) -> Tensor:
        kept, *parts = self.norms[0](F.relu(self.first(frames)), mask).chunk(RES2_SCALE, dim=-1)
        outputs = [kept]
        for scale, part in zip(self.scales, parts, strict=True):
            inputs = zero_padding(part if len(outputs) == 1 else part + outputs[-1], mask)
            outputs.append(dilated_convolution(scale, inputs, RES2_DILATION))
        hidden = self.norms[1](F.relu(torch.cat(outputs, dim=-1)), mask)
        hidden = self.norms[2](F.relu(self.last(hidden)), mask)
        gate = torch.sigmoid(self.excite(F.relu(self.squeeze(mean_over_time(hidden, mask)))))
        refined: Tensor = frames + gate[:, None] * hidden
        return refined


class TemporalFilter(nn.Module):
    """A causal, dilated convolution in `width` groups, each of `expansion` channels to one.

    Input channel `j * width + c` feeds output `c`, and `weight[k]` looks `k * dilation` frames back.
    """

    def __init__(self, width: int, expansion: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.weight = nn.Parameter(torch.empty(KERNEL, expansion, width))
        self.bias = nn.Parameter(torch.empty(width))

    def reset_parameters(self) -> None:
        bound = (KERNEL * self.weight.shape[1]) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, hidden: Tensor) -> Tensor:
        return causal_grouped_convolution(hidden, self.weight, self.dilation, self.training) + self.bias


class Teab(nn.Module):
    """The Temporal Enhanced Aware Block, equations 13 to 16."""

    def __init__(self, config: SeteabConfig, dilation: int) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(config.hidden_size)
        self.expand = nn.Linear(config.hidden_size, config.expansion * config.hidden_size)
        self.filter = TemporalFilter(config.hidden_size, config.expansion, dilation)
        self.gate_norm = MaskedBatchNorm(config.hidden_size)
        self.dropout = FastDropout(config.dropout)

    def forward(self, frames: Tensor, mask: Tensor | None) -> Tensor:
        hidden = F.relu(self.expand(self.input_norm(frames)))
        gate = torch.sigmoid(self.dropout(self.gate_norm(F.relu(self.filter(hidden)), mask)))
        return torch.addcmul(frames, gate, frames)


class LevelFusion(nn.Module):
    """Equations 18 and 19: one weight for each direction, and one for each level."""

    def __init__(self, config: SeteabConfig) -> None:
        super().__init__()
        self.directions = nn.Parameter(torch.empty(2))
        self.levels = nn.Parameter(torch.empty(config.num_levels))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.directions, 0.5)
        nn.init.constant_(self.levels, 1 / len(self.levels))

    def forward(self, pooled: Tensor) -> Tensor:
        """`(direction, level, batch, channels)` to `(batch, channels)`."""
        # A TEAB starts by scaling its input by 1.5. Undoing that here, rather than in the first weights,
        # also lets one learning rate suit every level.
        growth = 1.5 ** torch.arange(1, len(self.levels) + 1, device=pooled.device)
        return (pooled * (self.directions[:, None] * self.levels / growth)[..., None, None]).sum((0, 1))


class SeteabModel(EmotonePreTrainedModel):
    """The network without its head: `pooler_output` is the utterance's representation, equation 19."""

    config: SeteabConfig
    config_class = SeteabConfig
    base_model_prefix = "seteab"
    main_input_name = "input_features"

    def __init__(self, config: SeteabConfig) -> None:
        super().__init__(config)
        self.subsampling = Subsampling(config)
        self.reverse_subsampling = Subsampling(config) if config.subsample_each_direction else None
        self.se_res2 = SeRes2Block(config) if config.se_res2 else None
        self.forward_teabs = nn.ModuleList(Teab(config, 2**level) for level in range(config.num_levels))
        self.reverse_teabs = nn.ModuleList(Teab(config, 2**level) for level in range(config.num_levels))
        self.fusion = LevelFusion(config)
        self.post_init()  # type: ignore[no-untyped-call]

    def levels(self, features: Tensor, lengths: Tensor | None) -> tuple[list[list[Tensor]], Tensor | None]:
        """Each TEAB's output, by direction and level, and each clip's number of frames in them."""
        rate = self.config.subsampling
        frames = self.subsampling(features).to(features.dtype)
        steps = lengths if lengths is None or rate == 1 else (lengths + 1) // rate - 1
        mask = frame_mask(frames, steps)
        if self.reverse_subsampling is None:
            reverse = reverse_time(frames, steps)
        else:
            reverse = self.reverse_subsampling(reverse_time(features, lengths)).to(features.dtype)
        if self.se_res2 is not None:
            # One batch, so that the block's batch norms see both directions, in training as in prediction.
            both = self.se_res2(torch.cat([frames, reverse]), None if mask is None else mask.repeat(2, 1, 1))
            frames, reverse = both.chunk(2)
        directions = []
        for hidden, teabs in ((frames, self.forward_teabs), (reverse, self.reverse_teabs)):
            levels = []
            for teab in teabs:
                hidden = teab(hidden, mask)
                levels.append(hidden)
            directions.append(levels)
        return directions, steps

    def pool(self, directions: list[list[Tensor]], steps: Tensor | None) -> Tensor:
        mask = frame_mask(directions[0][0], steps)
        means = [torch.stack([mean_over_time(level, mask) for level in levels]) for levels in directions]
        fused: Tensor = self.fusion(torch.stack(means))
        return fused

    def embed(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        return self.pool(*self.levels(features, lengths))

    def embed_with_states(
        self, features: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """A state for each level: both directions side by side, in the order of time."""
        directions, steps = self.levels(features, lengths)
        mask = frame_mask(directions[0][0], steps)
        states = (
            zero_padding(torch.cat([forward, reverse_time(reverse, steps)], dim=2), mask)
            for forward, reverse in zip(*directions, strict=True)
        )
        return self.pool(directions, steps), tuple(states)

    def forward(
        self,
        input_features: Tensor,
        attention_mask: Tensor | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        pooled, states = self.embed_with_states(input_features, padded_lengths(attention_mask))
        output = BaseModelOutputWithPooling(
            last_hidden_state=states[-1],
            pooler_output=pooled,
            hidden_states=states if self.wants_hidden_states(output_hidden_states) else None,
        )
        return self.as_asked(output, return_dict)


class SeteabForAudioClassification(MelForAudioClassification):
    config: SeteabConfig
    config_class = SeteabConfig
    base_model_prefix = "seteab"

    def __init__(self, config: SeteabConfig) -> None:
        super().__init__(config)
        self.seteab = SeteabModel(config)
        self.head = EmotionHead(config.hidden_size, config)
        self.frame_width = 4 * config.hidden_size
        self.post_init()  # type: ignore[no-untyped-call]

    def embed(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        return self.seteab.embed(features, lengths)

    def embed_with_states(
        self, features: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self.seteab.embed_with_states(features, lengths)

    def feature_encoder_parts(self) -> list[nn.Module]:
        return list(filter(None, (self.seteab.subsampling, self.seteab.reverse_subsampling)))

    def score(self, features: Tensor, lengths: Tensor | None, labels: Tensor | None = None) -> EmotionOutput:
        if not self.training:
            return super().score(features, lengths, labels)
        (forward, reverse), steps = levels = self.seteab.levels(features.to(self.dtype), lengths)
        output = self.classify(self.seteab.pool(*levels), is_silent(features), labels)
        middle = (len(forward) - 1) // 2
        behind = reverse_time(torch.cat([reverse[middle], reverse[-1]], dim=2), steps)
        frames = torch.cat([forward[middle], forward[-1], behind], dim=2)
        output["frames"] = F.layer_norm(frames.unflatten(2, (4, -1)), (self.config.hidden_size,)).flatten(2)
        return output

    def multiply_accumulates(self, frames: int) -> int:
        """Counted from the layers, since a profiler would count padding too."""
        rate, total = self.config.subsampling, 0
        steps = subsampled(frames, rate)
        for name, layer in self.seteab.named_modules():
            if isinstance(layer, nn.Conv2d):
                stage = 2 if layer.in_channels == 1 else 4
                total += layer.weight.numel() * subsampled(frames, stage) * subsampled(MEL_BANDS, stage)
            elif isinstance(layer, nn.Linear | TemporalFilter):
                uses = 1 if name.endswith(("squeeze", "excite")) else steps
                total += layer.weight.numel() * uses * (2 if name.startswith("se_res2") else 1)
        return total + self.head.emotion.weight.numel()
