"""Running a model on torch, in batches of like length."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.errors import EmotoneError
from emotone.inference.scoring import Scored
from emotone.models.hybrid_kernels import Int8Kernels, cpu_runs_bfloat16

# Seconds in one batch, and the share of it that may be padding. A CPU pays for padding; a GPU for launches.
CPU_BATCH, GPU_BATCH = (20, 0.05), (240, 0.5)


class TorchEngine:
    def __init__(self, model: Any, extractor: Any, batched: bool = True, bfloat16: bool = False) -> None:
        self.model, self.extractor, self._batched = model, extractor, batched
        self._bfloat16 = bfloat16 and runs_bfloat16(model.device)

    @property
    def precision(self) -> str:
        if isinstance(getattr(self.model, "kernels", None), Int8Kernels):
            return "int8"
        return "bfloat16" if self._bfloat16 else "float32"

    def __call__(self, waveforms: Sequence[Waveform]) -> list[Scored]:
        results: dict[int, Scored] = {}
        for rows in self._batches([len(waveform) for waveform in waveforms]):
            output = self.run([waveforms[row] for row in rows])
            probabilities = output.logits.float().softmax(-1).cpu().numpy()
            embeddings = output.embedding.float().cpu().numpy()
            results.update(zip(rows, map(Scored, probabilities, embeddings), strict=True))
        return [results[row] for row in range(len(waveforms))]

    def run(self, waveforms: list[Waveform], **options: Any) -> Any:
        device = self.model.device
        with torch.inference_mode():
            batch = self.extractor(waveforms, sampling_rate=SAMPLING_RATE, return_tensors="pt", device=device)
            with torch.autocast(device.type, torch.bfloat16) if self._bfloat16 else nullcontext():
                return self.model(**batch.to(device=device, dtype=self.model.dtype), **options)

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        seconds, padding = CPU_BATCH if self.model.device.type == "cpu" else GPU_BATCH
        budget = seconds * SAMPLING_RATE if self._batched else 0
        rows: list[int] = []
        for row in sorted(range(len(lengths)), key=lengths.__getitem__):
            if rows and (
                lengths[row] * (len(rows) + 1) > budget or lengths[rows[0]] < lengths[row] * (1 - padding)
            ):
                yield rows
                rows = []
            rows.append(row)
        if rows:
            yield rows


def runs_bfloat16(device: torch.device) -> bool:
    """Whether a request for bfloat16 can be met. If not, the user is told, and float32 gives the answer."""
    if device.type == "cpu" and not cpu_runs_bfloat16():
        logging.getLogger(__name__).warning("This processor has no bfloat16, so float32 is used instead.")
        return False
    return True


def prepare(model: Any, int8: bool = False) -> None:
    """Switch a model, on its final device, to whatever it has for predicting fast."""
    model.eval()
    if hasattr(model, "accelerate"):
        model.accelerate(**({"int8": True} if int8 else {}))


def move_to(model: Any, device: str) -> None:
    try:
        model.to(device)
    except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts
        raise EmotoneError(
            f"The device {device!r} cannot be used ({error}). Use 'cpu', or install a torch built for it."
        ) from error
