"""Choices that depend on the machine: the precision, and how memory is asked for."""

import ctypes
import os
import platform

import torch

from emotone.inference.torch_engine import runs_bfloat16
from emotone.models.hybrid_kernels import cpu_has_fast_bfloat16

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 where the hardware has it, and float32 where it would be emulated."""
    if precision != "auto":
        return precision == "bfloat16" and runs_bfloat16(device)
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and cpu_has_fast_bfloat16()


def tune_process(runs_backbones: bool) -> None:
    """Keep freed memory and compiled kernels: otherwise every step pays for both again."""
    # Each shape has kernels of its own, at 0.4 MB each. Padded batches come back to theirs, and need more
    # than the usual 1,024. Backbones meet a new length with nearly every clip, and would only hoard them.
    in_all, for_each_operation = (1024, 64) if runs_backbones else (8192, 8192)
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(in_all))
    os.environ.setdefault("LRU_CACHE_CAPACITY", str(for_each_operation))
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        # Older versions refuse the first, and the second alone would map every tensor afresh.
        if libc.mallopt(M_MMAP_THRESHOLD, 2**30):
            libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def is_main_process() -> bool:
    """False in all but the first of the processes that `accelerate launch` starts."""
    return int(os.environ.get("RANK", "0")) == 0
