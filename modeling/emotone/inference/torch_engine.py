"""Running a model on torch, in batches of like length."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.errors import EmotoneError
from emotone.inference.engines import Scores
from emotone.models.hybrid_kernels import cpu_runs_bfloat16
from emotone.models.waveforms import batches_by_length

# Seconds in one batch, and the share of it that may be padding. A CPU pays for padding; a GPU for launches.
CPU_BATCH, GPU_BATCH = (20, 0.05), (1000, 0.5)
GPU_BYTES_PER_SECOND = 25e6  # twice what the largest model takes, to leave room for other programs


class TorchEngine:
    def __init__(
        self,
        model: Any,
        extractor: Any,
        bfloat16: bool = False,
        threads: int | None = None,
    ) -> None:
        self.threads = threads
        self.model, self.extractor = model, extractor
        self._bfloat16 = bfloat16 and runs_bfloat16(model.device)
        # Threads take turns on a GPU, or each would hold a batch's memory.
        self._turn = nullcontext() if model.device.type == "cpu" else threading.Lock()

    @property
    def precision(self) -> str:
        return "bfloat16" if self._bfloat16 else "float32"

    def __call__(self, waveforms: Sequence[Waveform]) -> list[Scores]:
        results: dict[int, Scores] = {}
        with self._turn:
            for rows in self._batches([len(waveform) for waveform in waveforms]):
                results.update(zip(rows, self._score([waveforms[row] for row in rows]), strict=True))
        return [results[row] for row in range(len(waveforms))]

    def _score(self, waveforms: list[Waveform]) -> list[Scores]:
        """A batch that does not fit in the GPU's memory is halved."""
        with suppress(torch.OutOfMemoryError):  # and not `except`, within which its tensors would live on
            output = self.run(waveforms)
            found = output.log_probabilities.float().softmax(-1), output.embedding, output.ratings
            return list(map(Scores, *(each.float().cpu().numpy() for each in found if each is not None)))
        if not (half := len(waveforms) // 2):
            raise EmotoneError(
                f"{self.model.device} has no memory left for one clip. Free some, or use the device 'cpu'."
            )
        return self._score(waveforms[:half]) + self._score(waveforms[half:])

    def run(self, waveforms: list[Waveform], **options: Any) -> Any:
        device = self.model.device
        with torch.inference_mode(), using_threads(self.threads):
            batch = self.extractor(waveforms, sampling_rate=SAMPLING_RATE, return_tensors="pt", device=device)
            with torch.autocast(device.type, torch.bfloat16) if self._bfloat16 else nullcontext():
                return self.model(**batch.to(device=device, dtype=self.model.dtype), **options)

    def _batches(self, lengths: list[int]) -> list[list[int]]:
        seconds, padding = CPU_BATCH if self.model.device.type == "cpu" else GPU_BATCH
        if (device := self.model.device).type == "cuda" and len(lengths) > 1:
            cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            seconds = min(seconds, int((torch.cuda.mem_get_info(device)[0] + cached) / GPU_BYTES_PER_SECOND))
        return batches_by_length(lengths, seconds * SAMPLING_RATE, padding)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """torch's count belongs to the whole program, which gets its own back."""
    if count is None or count == (before := torch.get_num_threads()):
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def runs_bfloat16(device: torch.device) -> bool:
    """Whether a request for bfloat16 can be met. If not, the user is told, and float32 gives the answer."""
    if device.type == "cpu" and not cpu_runs_bfloat16():
        logging.getLogger(__name__).warning("This processor has no bfloat16, so float32 is used instead.")
        return False
    return True


def move_to(model: Any, device: str) -> None:
    try:
        model.to(device)
    except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts
        raise EmotoneError(
            f"The device {device!r} cannot be used ({error}). Use 'cpu', or install a torch built for it."
        ) from error
