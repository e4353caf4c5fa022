"""The arithmetic of the hybrid's backbones, in two forms that compute the same thing.

Everything is time-major: (batch, frames, channels).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .hybrid_frames import attend, split_heads
from .waveforms import batches_by_length

GROUP_SAMPLES = 16 * 16_000
LONGEST_UNFUSED_ATTENTION = 800


class Kernels:
    """Plain PyTorch: has gradients, runs on any device and exports to ONNX."""

    #: How many frames of one clip the waveform convolutions take at a time; None takes the batch whole.
    piece_frames: int | None = None

    def group_clips(self, samples: Tensor) -> list[list[int]] | None:
        """Which clips of these lengths run together; None runs the batch whole."""
        return None

    def product(self, inputs: Tensor, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
        """Apply (batch, outputs, inputs) weights that differ from clip to clip."""
        outputs = inputs @ weight.mT + bias
        return functional.gelu(outputs) if gelu else outputs

    def linear(self, layer: nn.Module, inputs: Tensor, gelu: bool = False) -> Tensor:
        outputs: Tensor = layer(inputs)
        return functional.gelu(outputs) if gelu else outputs

    def pointwise(self, layer: nn.Conv1d, inputs: Tensor) -> Tensor:
        """A convolution of width one, which is a linear layer."""
        return functional.linear(inputs, layer.weight[..., 0], layer.bias)

    def convolution(self, layer: nn.Conv1d, inputs: Tensor, gelu: bool = True) -> Tensor:
        outputs: Tensor = layer(inputs.mT).mT
        return functional.gelu(outputs) if gelu else outputs

    def attend(self, query: Tensor, key: Tensor, value: Tensor, valid: Tensor, heads: int) -> Tensor:
        return attend(query, key, value, valid, heads)


class PackedKernels(Kernels):
    """oneDNN, for inference on a processor: weights are cast and laid out once, and GELU is fused.

    It keeps its own copy of each weight from the first call on, so make a new one when weights change.
    """

    piece_frames = 100  # 13 MB after the first convolution: stays in the cache, and off malloc's slow path

    def __init__(self) -> None:
        self.packed: dict[tuple[nn.Module, torch.dtype], Any] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # oneDNN's tensors cannot be copied or pickled

    def group_clips(self, samples: Tensor) -> list[list[int]]:
        """Like lengths, so that padding costs little, and few enough to stay in the cache."""
        return batches_by_length(samples.tolist(), GROUP_SAMPLES, padding=0.1)

    @staticmethod
    def dtype() -> torch.dtype:
        asked = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
        return torch.bfloat16 if asked and cpu_runs_bfloat16() else torch.float32

    def product(self, inputs: Tensor, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight[0], bias, *_activation(gelu))
        return outputs

    def linear(self, layer: nn.Module, inputs: Tensor, gelu: bool = False) -> Tensor:
        if not isinstance(layer, nn.Linear | nn.Conv1d):  # wrapped by LoRA
            return super().linear(layer, inputs, gelu)
        dtype = self.dtype()
        if (layer, dtype) not in self.packed:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().flatten(1).to(dtype), 256)
            self.packed[layer, dtype] = weight, _bias(layer, dtype)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs.to(dtype), *self.packed[layer, dtype], *_activation(gelu)
        )
        return outputs

    def pointwise(self, layer: nn.Conv1d, inputs: Tensor) -> Tensor:
        return self.linear(layer, inputs)

    def convolution(self, layer: nn.Conv1d, inputs: Tensor, gelu: bool = True) -> Tensor:
        dtype = self.dtype()
        inputs = inputs.to(dtype)
        if padding := int(layer.padding[0]):  # oneDNN is slower when it pads
            inputs = functional.pad(inputs, (0, 0, padding, padding))
        image = inputs.contiguous()[:, None].permute(0, 3, 1, 2)  # time-major is channels-last
        geometry = [0, 0], [1, layer.stride[0]], [1, 1], layer.groups
        if (layer, dtype) not in self.packed:
            weight = layer.weight.detach().to(dtype)[:, :, None].contiguous(memory_format=torch.channels_last)
            weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(image.shape))
            self.packed[layer, dtype] = weight, _bias(layer, dtype)
        outputs: Tensor = torch.ops.mkldnn._convolution_pointwise(
            image, *self.packed[layer, dtype], *geometry, *_activation(gelu)
        )
        return outputs[:, :, 0].mT

    def attend(self, query: Tensor, key: Tensor, value: Tensor, valid: Tensor, heads: int) -> Tensor:
        # PyTorch's fused attention leaves the bfloat16 instructions unused, but it needs no square of scores.
        if query.dtype != torch.bfloat16 or query.shape[1] > LONGEST_UNFUSED_ATTENTION:
            return super().attend(query, key, value, valid, heads)
        query, key, value = (split_heads(part, heads).contiguous() for part in (query, key, value))
        query *= query.shape[-1] ** -0.5
        padding = torch.zeros_like(valid, dtype=query.dtype).masked_fill_(~valid, -torch.inf)
        for clip in range(len(query)):
            query[clip] = (query[clip] @ key[clip].mT).add_(padding[clip]).softmax(dim=-1) @ value[clip]
        return query.transpose(1, 2).flatten(2)


def inference_kernels(weight: Tensor) -> Kernels:
    """The fastest kernels for a module that holds this weight."""
    if not (weight.is_cpu and weight.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return Kernels()
    return PackedKernels()


@cache
def cpu_runs_bfloat16() -> bool:
    """oneDNN is asked, and not the processor, because `ONEDNN_MAX_CPU_ISA` can hold it to less."""
    return bool(torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def cpu_has_fast_bfloat16() -> bool:
    """Plain AVX-512 emulates it, more slowly than float32."""
    return cpu_runs_bfloat16() and bool(torch.cpu._is_avx512_bf16_supported())


def _activation(gelu: bool) -> tuple[str, list[float], str]:
    return ("gelu", [], "none") if gelu else ("none", [], "")


def _bias(layer: nn.Linear | nn.Conv1d, dtype: torch.dtype) -> Tensor | None:
    return None if layer.bias is None else layer.bias.detach().to(dtype)
