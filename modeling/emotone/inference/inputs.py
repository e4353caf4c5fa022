"""Telling one recording from many, and working through many."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

from emotone.audio import Recording, Source, find_audio
from emotone.errors import EmotoneError
from emotone.inference.cores import map_in_order
from emotone.inference.results import Prediction
from emotone.inference.windows import Job, Outcome, predict_together


def several(inputs: Any) -> Iterable[Source] | None:
    """The recordings in a list, folder, column or generator; `None` if `inputs` is one recording."""
    if isinstance(inputs, str | os.PathLike):
        if not os.fspath(inputs) or not os.path.isdir(inputs):  # noqa: PTH112 (Path's raises on a bad name)
            return None
        if not (found := find_audio(inputs, list_unreadable=True)):
            raise EmotoneError(f"{Path(inputs)}: there are no recordings in this folder. Check the path.")
        return found
    if hasattr(inputs, "dtype"):
        return inputs if getattr(inputs.dtype, "kind", "f") in "OUST" else None
    if isinstance(inputs, bytes | bytearray | memoryview | Mapping) or hasattr(inputs, "read"):
        return None
    if isinstance(inputs, list | tuple) and any(isinstance(item, Real) for item in inputs[:2]):
        return None  # samples, or an array with its rate
    return inputs if isinstance(inputs, Iterable) or hasattr(inputs, "__len__") else None


def predict_all(
    job: Job, recordings: Iterable[Recording], batch_size: int, threads: int
) -> Generator[Outcome, None, None]:
    """An outcome for each recording, in order, as it becomes ready."""
    remaining = iter(recordings)
    batches: Iterator[list[Recording]] = iter(lambda: list(islice(remaining, batch_size)), [])
    job = replace(job, reread=True)
    if threads == 1:
        for batch in batches:
            yield from predict_together(job, batch)
        return
    abandoned = threading.Event()

    def on_block(recording: Recording) -> None:
        if abandoned.is_set():  # or Ctrl-C would wait for the end of a ten-hour file
            raise CancelledError
        if job.on_block:
            job.on_block(recording)

    threaded = replace(job, on_block=on_block, read_ahead=False)
    try:
        for outcomes in map_in_order(lambda batch: predict_together(threaded, batch), batches, threads):
            yield from outcomes
    finally:
        abandoned.set()


def unwrap(outcome: Outcome) -> list[Prediction]:
    if isinstance(outcome, EmotoneError):
        raise outcome
    return outcome
