"""A model's size, and its work on five seconds of audio, as the SETEAB paper counts them."""

from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from emotone.audio import SAMPLING_RATE

SECONDS = 5


def cost(model: Any, extractor: Any) -> dict[str, int]:
    """`parameters`, and the `multiply_accumulates` of the network, without its feature extraction."""
    waveform = np.random.default_rng(0).normal(0, 0.1, SECONDS * SAMPLING_RATE).astype(np.float32)
    batch = extractor([waveform], sampling_rate=SAMPLING_RATE, return_tensors="pt")
    if hasattr(model, "multiply_accumulates"):
        # The profiler misses work that a model writes as shifted products.
        work = model.multiply_accumulates(batch[model.main_input_name].shape[1])
    else:
        # It also misses fused attention, so ask for the plain kind.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(**batch)
        work = counter.get_total_flops() // 2
    return {
        "parameters": sum(tensor.numel() for tensor in model.parameters()),
        "multiply_accumulates": int(work),
    }
