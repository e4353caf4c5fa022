"""The acoustic stream of w2v-BERT 2.0: Kaldi's filter banks, then conformer layers."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank, window_function

from .hybrid_frames import clear_padding, sliding_windows, split_heads
from .hybrid_kernels import Kernels
from .hybrid_streams import AcousticStream
from .log_mel import HOP, MEL_BANDS, SAMPLING_RATE, STFT_WINDOW
from .masking import frame_mask, mean_over_time

FFT_SIZE, PREEMPHASIS, LOWEST_FREQUENCY = 512, 0.97, 20
# Of a waveform at unit variance: about the rounding noise of 16 bits. Digital silence would lie so far under
# any room that it ruled each band's variance.
QUIETEST_POWER = 1e-6


@cache
def kaldi_matrices() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A frame's centring, pre-emphasis, window and DFT as one matrix, for ONNX; and the Mel filters."""
    emphasis = np.eye(STFT_WINDOW) - PREEMPHASIS * np.eye(STFT_WINDOW, k=1)
    emphasis[0, 0] -= PREEMPHASIS
    framing = (
        (np.eye(STFT_WINDOW) - 1 / STFT_WINDOW)
        @ emphasis
        * window_function(STFT_WINDOW, "povey", periodic=False)
    )
    spectrum = np.fft.rfft(framing, FFT_SIZE)
    filters = mel_filter_bank(
        FFT_SIZE // 2 + 1, MEL_BANDS, LOWEST_FREQUENCY, SAMPLING_RATE / 2, SAMPLING_RATE, None, "kaldi", True
    )
    return np.hstack([spectrum.real, spectrum.imag]).astype("f4"), np.vstack([filters, filters]).astype("f4")


def filter_banks(waveform: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Pairs of log-Mel frames side by side, with each band standardised over its clip; and their number."""
    transform, filters = (torch.from_numpy(matrix).to(waveform.device) for matrix in kaldi_matrices())
    # The padding gives the shortest clip a pair, and every clip a spare frame to complete its last.
    windows = sliding_windows(functional.pad(waveform.float(), (0, HOP)), STFT_WINDOW, HOP)
    frames = ((samples - STFT_WINDOW) // HOP + 1).clamp(min=2)
    with torch.autocast(waveform.device.type, enabled=False):
        log_mel = ((windows @ transform).square() @ filters).clamp(min=QUIETEST_POWER).log()
    mask = frame_mask(log_mel, frames)
    centred = log_mel - mean_over_time(log_mel, mask)[:, None]
    variance = mean_over_time(centred.square(), mask) * (frames / (frames - 1))[:, None]
    standard = centred * (variance[:, None] + 1e-4).rsqrt()
    pairs = standard[:, : standard.shape[1] // 2 * 2].reshape(standard.shape[0], -1, 2 * MEL_BANDS)
    return pairs.to(waveform.dtype), frames // 2


class W2vBertStream(AcousticStream):
    hop = 2 * HOP
    lora_targets = r".*(linear_(q|k|v|out)|_dense)"

    def embed(self, waveform: Tensor, samples: Tensor, kernels: Kernels) -> tuple[Tensor, Tensor]:
        features, lengths = filter_banks(waveform, samples)
        projection = self.backbone.feature_projection
        with torch.autocast(waveform.device.type, enabled=False):
            return clear_padding(projection(features)[0], lengths), lengths

    def run_layer(
        self, layer: Any, hidden: Tensor, valid: Tensor, kernels: Kernels, dropout: float
    ) -> Tensor:
        def feed_forward(module: Any, inputs: Tensor) -> Tensor:
            inner = functional.silu(kernels.linear(module.intermediate_dense, inputs))
            return functional.dropout(kernels.linear(module.output_dense, inner), dropout)

        hidden = hidden + 0.5 * feed_forward(layer.ffn1, layer.ffn1_layer_norm(hidden))
        hidden = hidden + self._attend(layer.self_attn, layer.self_attn_layer_norm(hidden), valid, kernels)
        hidden = hidden + self._convolve(layer.conv_module, hidden, kernels)
        hidden = hidden + 0.5 * feed_forward(layer.ffn2, layer.ffn2_layer_norm(hidden))
        output: Tensor = layer.final_layer_norm(hidden)
        return output

    @staticmethod
    def _attend(module: Any, hidden: Tensor, valid: Tensor, kernels: Kernels) -> Tensor:
        """A query meets each distance's embedding once; transformers builds one for each pair of frames."""
        query, key, value = (
            split_heads(kernels.linear(projection, hidden), module.num_heads)
            for projection in (module.linear_q, module.linear_k, module.linear_v)
        )
        query = query * module.scaling
        left, right = module.left_max_position_embeddings, module.right_max_position_embeddings
        time = torch.arange(hidden.shape[1], device=hidden.device)
        distances = (time - time[:, None]).clamp(-left, right) + left
        by_distance = query @ module.distance_embedding.weight.to(query.dtype).mT
        scores = query @ key.mT
        scores = scores + by_distance.gather(3, distances.expand_as(scores))
        weights = scores.masked_fill(~valid[:, None, None], -torch.inf).softmax(dim=-1)
        return kernels.linear(module.linear_out, (weights @ value).transpose(1, 2).flatten(2))

    @staticmethod
    def _convolve(module: Any, hidden: Tensor, kernels: Kernels) -> Tensor:
        """Causal, so the padding that follows a clip never reaches it."""
        gated = functional.glu(kernels.pointwise(module.pointwise_conv1, module.layer_norm(hidden)))
        past = functional.pad(gated, (0, 0, module.depthwise_conv.kernel_size[0] - 1, 0))
        filtered = kernels.convolution(module.depthwise_conv, past, gelu=False).to(hidden.dtype)
        return kernels.pointwise(
            module.pointwise_conv2, functional.silu(module.depthwise_layer_norm(filtered))
        )
