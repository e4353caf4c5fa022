"""Choices that depend on the machine: the precision, and how memory is asked for."""

import ctypes
import os
import platform

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 where the hardware has it, and float32 where it would be emulated."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def tune_process() -> None:
    """Keep freed memory and compiled kernels: otherwise every step pays for both again."""
    # Each length of batch has kernels of its own, and oneDNN keeps only 1,024 by default.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "8192")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def is_main_process() -> bool:
    """False in all but the first of the processes that `accelerate launch` starts."""
    return int(os.environ.get("RANK", "0")) == 0
