"""The interface for applications."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from emotone.annotations.span_sources import Spans, SpanSource
from emotone.audio import AudioInput, Recording
from emotone.audio.inputs import several
from emotone.audio.raw import Encoding
from emotone.checkpoint import (
    DEFAULT_MODEL,
    DEFAULT_SENSITIVITY,
    ModelName,
    bundled_names,
)
from emotone.errors import EmotoneError, naming, some
from emotone.inference.baseline import Baseline, Baselines, Judges, listed, log_odds
from emotone.inference.opening import open_model
from emotone.inference.predicting import Channels, Job, predict_all, predict_together, unwrap
from emotone.inference.scoring import Scorer
from emotone.inference.streams import Stream
from emotone.labels import NEUTRAL, NO_VOICE
from emotone.results import Outcome, Prediction, Segment, Vector

OneRecording = (
    str | os.PathLike[str] | bytes | IO[bytes] | NDArray[Any] | Mapping[str, Any] | tuple[int, NDArray[Any]]
)
SHORTEST_BASELINE = 1.0  # seconds of voice
# Threads that take several recordings at a turn wait less for each other, while enough turns remain to share.
LONGEST_TURN, TURNS = 8, 32


class Recognizer:
    """Tells the emotion in recordings. One can be shared between threads, forked and pickled.

    Args:
        model: a bundled name, a checkpoint's folder, an exported ONNX file or a Hub id. It may be any audio
            classifier that transformers loads without remote code.
        threads: the most cores that one call uses.
        device: `"cpu"`, or a torch device such as `"cuda"`.
        int8: run a hybrid or `compact` in 8-bit integers. SETEAB would gain nothing, and stays as it is.
        bfloat16: run a model on torch in bfloat16, which GPUs and some processors do much faster.
        labels: the emotions to choose between. `no_voice` is always among them.
        min_score: an emotion with a lower probability than this is labelled `unsure`.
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
        min_score: float = 0,
    ) -> None:
        if threads is not None and threads < 1:
            raise EmotoneError(f"threads is {threads}. Give 1 or more.")
        opened = open_model(model, threads, str(device), int8, bfloat16)
        self.folder, self._identify, self._batch_size = opened.folder, opened.identify, opened.batch_size
        self.threads = opened.callers
        """How many threads share a list of recordings. It is 1 for an engine with threads of its own."""
        self.precision = opened.precision
        """What came of `int8` and `bfloat16`, which some models and processors do without."""
        # A worker may start in another folder, or on another machine, where only a name means the same.
        is_path = model not in bundled_names() and Path(model).exists()
        same_model = Path(model).absolute() if is_path else model
        options = {
            "device": device,
            "int8": int8,
            "bfloat16": bfloat16,
            "labels": labels,
            "min_score": min_score,
        }
        self._reopen = partial(Recognizer, same_model, threads, **options)  # type: ignore[arg-type]
        config, engine = opened.config, opened.engine
        sensitivity = config.get("voice_sensitivity", DEFAULT_SENSITIVITY)
        scorer = partial(
            Scorer,
            engine,
            config["labels"],
            bool(config.get("trim_silence")),
            ratings=config.get("ratings", ()),
        )
        self.scorer, self._every_label = scorer(labels, sensitivity, min_score), scorer(None, sensitivity)
        self._learned = Judges(self.scorer.labels)

    @property
    def labels(self) -> list[str]:
        return list(self.scorer.labels)

    @property
    def ratings(self) -> list[str]:
        """The names of the numbers, such as arousal, that the model gives beside its labels."""
        return list(self.scorer.ratings)

    @cached_property
    def identity(self) -> dict[str, str]:
        """The weights' hash and the checkpoint's settings: whatever in it can change an answer."""
        return self._identify()

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        inputs: OneRecording,
        sampling_rate: int | None = None,
        *,
        channels: Literal["mix"] = "mix",
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> Prediction: ...

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        inputs: OneRecording,
        sampling_rate: int | None = None,
        *,
        channels: Literal["split"],
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> list[Prediction]: ...

    @overload
    def predict(
        self,
        inputs: Iterable[AudioInput],
        sampling_rate: int | None = None,
        *,
        channels: Literal["mix"] = "mix",
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> list[Prediction]: ...

    @overload
    def predict(
        self,
        inputs: Iterable[AudioInput],
        sampling_rate: int | None = None,
        *,
        channels: Literal["split"],
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> list[list[Prediction]]: ...

    @overload
    def predict(
        self,
        inputs: AudioInput,
        sampling_rate: int | None = None,
        *,
        channels: Channels,
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> Any: ...

    def predict(
        self,
        inputs: AudioInput,
        sampling_rate: int | None = None,
        *,
        channels: Channels = "mix",
        spans: Spans | None = None,
        baseline: Baselines = None,
    ) -> Any:
        """Tell the emotion in one recording or several.

        Args:
            inputs: a path, bytes, an open file, an array, `(rate, array)` or a `datasets` row; or a list,
                a dataset or a folder of those.
            sampling_rate: the rate of a bare array, which has none of its own.
            channels: `"split"` scores each channel on its own.
            spans: the lines or turns to score: a file of them, a folder with one for each recording, or a
                list of `(start, end)` or of dictionaries with `start`, `end`, `speaker` and `text`.
            baseline: a result of `baseline`, or a dictionary of them by speaker or channel. By default each
                speaker's is learned as the recording goes on; `False` uses none.

        Returns:
            A `Prediction`, or a list of them for several recordings or a folder. With `channels="split"`
            each is itself a list, with one for each channel.

        Raises:
            EmotoneError: at the first bad recording. `predict_each` goes on past it.
        """
        if (sources := several(inputs)) is None:
            job = self._job(channels, spans, baseline, several=False)
            found = unwrap(predict_together(job, [Recording(inputs, sampling_rate)])[0])
            return found if channels == "split" else found[0]
        each = self.predict_each(sources, sampling_rate, channels=channels, spans=spans, baseline=baseline)
        with closing(each) as outcomes:
            return [found if channels == "split" else found[0] for found in map(unwrap, outcomes)]

    def predict_each(
        self,
        sources: Iterable[AudioInput],
        sampling_rate: int | None = None,
        *,
        channels: Channels = "mix",
        spans: Spans | None = None,
        baseline: Baselines = None,
        timeline: bool = False,
        on_block: Callable[[Recording], None] | None = None,
        on_segment: Callable[[int | None, Segment], None] | None = None,
    ) -> Generator[Outcome, None, None]:
        """Like `predict`, for a collection of any size. The arguments that they share mean the same.

        Args:
            timeline: make the segments in the same pass, instead of when they are first asked for.
            on_block: called with a recording as its reading advances, perhaps from another thread.
            on_segment: with `timeline`, called likewise with the channel and each segment once it is final.

        Yields:
            For each recording in turn, a list of its predictions (one, or one for each channel), or the
            `EmotoneError` that says why it has none.
        """
        if (given := several(sources)) is None:
            given = [sources]
        count = len(given) if isinstance(given, Sized) else 0
        job = self._job(channels, spans, baseline, several=count != 1)
        job = replace(job, timeline=timeline, on_block=on_block, on_segment=on_segment)
        batch_size = max(self._batch_size, min(count // (TURNS * self.threads), LONGEST_TURN))
        recordings = (Recording(source, sampling_rate, number) for number, source in enumerate(given))
        return predict_all(job, recordings, batch_size, 1 if count == 1 else self.threads)

    def embed(self, inputs: OneRecording | Iterable[AudioInput], sampling_rate: int | None = None) -> Vector:
        """The vector that the classifier reads, for what `predict` takes.

        Returns:
            An array shaped `(width,)`, or `(recordings, width)` for several.
        """
        if (sources := several(inputs)) is None:
            return np.asarray(self.predict(inputs, sampling_rate, channels="mix").embedding)  # type: ignore[union-attr]
        with closing(self.predict_each(sources, sampling_rate)) as outcomes:
            return np.array([unwrap(outcome)[0].embedding for outcome in outcomes])

    def baseline(
        self, inputs: OneRecording | Iterable[AudioInput], sampling_rate: int | None = None
    ) -> Baseline:
        """Measure one speaker's ordinary voice, to judge the rest of their speech against.

        Args:
            inputs: recordings of that speaker in no particular mood, as `predict` takes them. Ten seconds
                are enough, and they are best made with the same microphone in the same room.
            sampling_rate: the rate of bare arrays.

        Returns:
            A small dictionary for `baseline=`, which can be stored as JSON. It suits this model alone.
        """
        labels = self._every_label.labels
        if NEUTRAL not in labels:
            raise EmotoneError(f"This model has no label {NEUTRAL}, so it takes no baseline. Leave it out.")
        sources = [inputs] if (given := several(inputs)) is None else given
        recordings = [Recording(source, sampling_rate, number) for number, source in enumerate(sources)]
        job = Job(self._every_label, timeline=True, judges=Judges(labels, False))
        found = [unwrap(outcome)[0] for outcome in predict_all(job, recordings, self._batch_size, 1)]
        seconds = [(each.duration - each.seconds[NO_VOICE]) * (each.label != NO_VOICE) for each in found]
        if sum(seconds) < SHORTEST_BASELINE:
            raise EmotoneError(
                f"{some([each.name for each in recordings]) or 'The list'}: there is {sum(seconds):.1f} s of "
                "voice, too little for a baseline. Give five to ten seconds of ordinary speech."
            )
        odds = log_odds(np.array([list(each.scores.values()) for each in found]), labels.index(NEUTRAL))
        mean = np.average(odds, axis=0, weights=seconds).round(4).tolist()
        return {
            "weights_sha256": self.identity["weights_sha256"],
            "seconds": round(sum(seconds), 2),
            "log_odds": dict(zip(labels, mean, strict=False)),
        }

    def stream(
        self, sampling_rate: int, encoding: Encoding = "pcm16", *, baseline: Baselines = None
    ) -> Stream:
        """Start scoring one connection's live audio.

        Args:
            sampling_rate: the rate of the chunks, in hertz.
            encoding: how to read chunks that are bytes: `"pcm16"`, `"mulaw"` or `"alaw"`.
            baseline: as for `predict`, for one speaker.

        Returns:
            A `Stream`, whose `feed` and `flush` give segments.
        """
        judges = self._judges(baseline)
        with naming("The stream"):
            judges.check_used([])
        return Stream(self.scorer, sampling_rate, encoding, judges.of())

    def _job(self, channels: Channels, spans: Spans | None, baseline: Baselines, several: bool) -> Job:
        source = spans if spans is None or isinstance(spans, SpanSource) else SpanSource(spans, several)
        is_shared = not several and self.threads > 1 and self._batch_size == 1  # a GPU takes a batch whole
        return Job(
            self.scorer.on_threads(self.threads) if is_shared else self.scorer,
            channels,
            read_ahead=self.threads > 1,
            judges=self._judges(baseline),
            spans_of=(lambda recording: source.of(recording.path)) if source else None,
        )

    def _judges(self, baselines: Baselines) -> Judges:
        if any(
            each["weights_sha256"] != self.identity["weights_sha256"] for each in listed(baselines).values()
        ):
            raise EmotoneError("The baseline was made with another model. Make it again with this one.")
        return self._learned if baselines is None else Judges(self.scorer.labels, baselines)

    def __reduce__(self) -> tuple[Callable[[], "Recognizer"], tuple[()]]:
        # A session cannot be pickled, so a worker process opens the model again.
        return self._reopen, ()
