"""The interface for applications."""

from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emotone.audio import AudioInput, Recording
from emotone.audio.inputs import several
from emotone.checkpoint import (
    DEFAULT_MODEL,
    DEFAULT_SENSITIVITY,
    ModelName,
    bundled_names,
    checkpoint_path,
    read_config,
)
from emotone.errors import EmotoneError
from emotone.inference.engines import open_onnx, open_torch
from emotone.inference.predicting import Channels, Job, predict_all, predict_together, unwrap
from emotone.inference.scoring import Scorer
from emotone.inference.streams import Encoding, Stream
from emotone.inference.threads import available_cores
from emotone.results import Outcome, Segment, Vector

MAX_DEFAULT_THREADS = 4  # decoding holds Python's lock for part of its time, so more gain little
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 16, 256
# Threads that take several recordings at a turn wait less for each other, while enough turns remain to share.
LONGEST_TURN, TURNS = 8, 32


class Recognizer:
    """Tells the emotion in recordings. One can be shared between threads, forked and pickled.

    Args:
        model: a bundled name, a checkpoint's folder or a Hub id.
        threads: the most cores that one call uses. For a model on torch this sets torch's own count.
        device: `"cpu"`, or a torch device such as `"cuda"`.
        int8: run the hybrid's backbones with 8-bit weights. The small models would gain nothing, and stay.
        bfloat16: run a model on torch in bfloat16, which GPUs and some processors do much faster.
        labels: the emotions to choose between. `no_voice` is always among them.
    """

    def __init__(
        self,
        model: ModelName = DEFAULT_MODEL,
        threads: int | None = None,
        *,
        device: str = "cpu",
        int8: bool = False,
        bfloat16: bool = False,
        labels: Sequence[str] | str | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise EmotoneError(f"threads is {threads}. Give 1 or more.")
        if int8 and bfloat16:
            raise EmotoneError("int8 and bfloat16 are two precisions. Choose one.")
        self.folder = Path(checkpoint_path(model)).absolute()
        # A worker may start in another folder, or on another machine, where only a name means the same.
        is_folder = model not in bundled_names() and Path(model).is_dir()
        same_model = Path(model).absolute() if is_folder else model
        self._reopen = partial(
            Recognizer, same_model, threads, device=device, int8=int8, bfloat16=bfloat16, labels=labels
        )
        config, cores, device = read_config(self.folder), available_cores(), str(device)
        self._threads = min(threads or MAX_DEFAULT_THREADS, cores)
        self._batch_size = 1
        engine = open_onnx(self.folder) if device == "cpu" else None
        if engine is None:
            engine = open_torch(self.folder, device, int8, bfloat16, threads, cores)
            self._batch_size = CPU_BATCH_SIZE if device == "cpu" else GPU_BATCH_SIZE
            self._threads = 1 if device == "cpu" else self._threads  # torch has its own
        # What came of `int8` and `bfloat16`, which an ONNX graph and some processors do without.
        self.precision: str = getattr(engine, "precision", "float32")
        sensitivity = config.get("voice_sensitivity", DEFAULT_SENSITIVITY)
        self.scorer = Scorer(engine, config["labels"], bool(config.get("trim_silence")), labels, sensitivity)

    @property
    def labels(self) -> list[str]:
        return list(self.scorer.labels)

    def predict(self, inputs: Any, sampling_rate: int | None = None, *, channels: Channels = "mix") -> Any:
        """A `Prediction` for a path, bytes, an array or a `datasets` row; a list for a list or a folder.

        A bare array needs `sampling_rate`. With `channels="split"`, each recording gives a list with one
        prediction for each channel. A bad recording raises `EmotoneError`; `predict_each` goes on past it.
        """
        if (sources := several(inputs)) is None:
            job = Job(self.scorer, channels, read_ahead=self._threads > 1)
            found = unwrap(predict_together(job, [Recording(inputs, sampling_rate)])[0])
            return found if channels == "split" else found[0]
        with closing(self.predict_each(sources, sampling_rate, channels=channels)) as outcomes:
            return [found if channels == "split" else found[0] for found in map(unwrap, outcomes)]

    def predict_each(
        self,
        sources: Iterable[AudioInput],
        sampling_rate: int | None = None,
        *,
        channels: Channels = "mix",
        timeline: bool = False,
        on_block: Callable[[Recording], None] | None = None,
        on_segment: Callable[[int | None, Segment], None] | None = None,
    ) -> Generator[Outcome, None, None]:
        """For each recording in turn, its predictions (one, or one a channel) or its `EmotoneError`.

        `timeline` makes the segments in the same pass, and calls `on_segment(channel, segment)` as each is
        final. `on_block(recording)` is called as reading advances. Both may be called from other threads.
        """
        if (listed := several(sources)) is None:
            listed = [sources]
        job = Job(
            self.scorer,
            channels,
            timeline,
            read_ahead=self._threads > 1,
            on_block=on_block,
            on_segment=on_segment,
        )
        count = len(listed) if isinstance(listed, Sized) else 0
        batch_size = max(self._batch_size, min(count // (TURNS * self._threads), LONGEST_TURN))
        recordings = (Recording(source, sampling_rate, number) for number, source in enumerate(listed))
        return predict_all(job, recordings, batch_size, 1 if count == 1 else self._threads)

    def embed(self, inputs: Any, sampling_rate: int | None = None) -> Vector:
        """The vector that the classifier reads: `(width,)`, or `(recordings, width)` for a list."""
        if (sources := several(inputs)) is None:
            return np.asarray(self.predict(inputs, sampling_rate).embedding)
        with closing(self.predict_each(sources, sampling_rate)) as outcomes:
            return np.array([unwrap(outcome)[0].embedding for outcome in outcomes])

    def stream(self, sampling_rate: int, encoding: Encoding = "pcm16") -> Stream:
        """A stream for one connection. `encoding` says how to read chunks that are bytes."""
        return Stream(self.scorer, sampling_rate, encoding)

    def __reduce__(self) -> tuple[Callable[[], "Recognizer"], tuple[()]]:
        # A session cannot be pickled, so a worker process opens the model again.
        return self._reopen, ()
