"""The hybrid's arithmetic for one unpadded clip, in the forms that ONNX Runtime does fastest."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emotone.models.hybrid_frames import split_heads
from emotone.models.hybrid_kernels import Kernels


class GraphKernels(Kernels):
    def convolution(self, layer: nn.Conv1d, inputs: Tensor, gelu: bool = True) -> Tensor:
        if layer.groups == layer.in_channels:  # the runtime has a depthwise kernel only for images
            image, geometry = inputs.mT[:, :, None], ((1, layer.stride[0]), (0, int(layer.padding[0])))
            filtered = F.conv2d(image, layer.weight[:, :, None], layer.bias, *geometry, groups=layer.groups)
            outputs = filtered.squeeze(2).mT
        elif (layer.kernel_size, layer.stride, layer.padding) == ((3,), (2,), (1,)):
            # Whisper's second convolution. As a product it can be done in int8.
            padded = F.pad(inputs, (0, 0, 1, 1))
            taps = torch.cat([padded[:, :-2:2], padded[:, 1:-1:2], padded[:, 2::2]], dim=2)
            weight = layer.weight.numpy().T.reshape(-1, layer.out_channels)  # a constant to the tracer
            outputs = taps @ torch.from_numpy(weight) + (0 if layer.bias is None else layer.bias)
        else:
            return super().convolution(layer, inputs, gelu)
        return F.gelu(outputs) if gelu else outputs

    def attend(self, query: Tensor, key: Tensor, value: Tensor, valid: Tensor, heads: int) -> Tensor:
        """Every frame is valid."""
        query, key, value = (split_heads(part, heads) for part in (query, key, value))
        weights: Tensor = (query @ key.mT * int(query.shape[-1]) ** -0.5).softmax(dim=-1)
        return (weights @ value).transpose(1, 2).flatten(2)
