"""From recordings to predictions, one at a time or many on several threads."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from emotone.annotations.spans import Span
from emotone.audio import SAMPLING_RATE, Recording, Waveform
from emotone.errors import EmotoneError, naming
from emotone.inference.baseline import Judges
from emotone.inference.crosstalk import Marked, mark_crosstalk
from emotone.inference.engines import Scores
from emotone.inference.scoring import Scorer
from emotone.inference.threads import map_in_order, read_ahead
from emotone.inference.track import Track, conclude_together
from emotone.inference.turns import predict_spans
from emotone.results import Outcome, Prediction, Segment

Channels = Literal["mix", "split"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Job:
    """How to treat recordings. `on_block` is called as each is read, `on_segment` as its timeline grows."""

    scorer: Scorer
    channels: Channels = "mix"
    timeline: bool = False
    read_ahead: bool = False
    reread: bool = False  # for a late timeline, read a file again instead of keeping its samples
    on_block: Callable[[Recording], None] | None = None
    on_segment: Callable[[int | None, Segment], None] | None = None
    judges: Judges | None = None  # without them, baselines are learned
    spans_of: Callable[[Recording], Sequence[Span]] | None = None

    def __post_init__(self) -> None:
        if self.channels not in ("mix", "split"):
            raise EmotoneError(f"channels is {self.channels!r}. Use 'mix' or 'split'.")


def predict_together(job: Job, recordings: Sequence[Recording]) -> list[Outcome]:
    """Read each recording, then give the engine all their windows at once."""
    judges = job.judges or Judges(job.scorer.labels)
    if job.spans_of:
        return [_with_spans(job, judges, job.spans_of, recording) for recording in recordings]
    read = [_read(job, judges, recording) for recording in recordings]
    tracks = [track for found in read if isinstance(found, dict) for track in found.values()]
    scores = iter(conclude_together(job.scorer, tracks))
    return [
        [_prediction(job, recording, channel, track, next(scores)) for channel, track in found.items()]
        if isinstance(found, dict)
        else found
        for recording, found in zip(recordings, read, strict=True)
    ]


def _with_spans(
    job: Job, judges: Judges, spans_of: Callable[[Recording], Sequence[Span]], recording: Recording
) -> Outcome:
    def read(channels: Sequence[int | None] | None) -> Iterator[list[Waveform]]:
        return _watched(job, recording, recording.blocks(channels))

    try:
        return predict_spans(
            job.scorer, judges, recording, read, spans_of(recording), job.channels == "split"
        )
    except EmotoneError as error:
        return error


def _read(job: Job, judges: Judges, recording: Recording) -> dict[int | None, Track] | EmotoneError:
    split = job.channels == "split"
    tracks: dict[int | None, Track] = {}
    try:
        for block in _watched(
            job, recording, mark_crosstalk(recording.blocks(None)) if split else _mixed(recording)
        ):
            if not tracks:
                channels = [
                    recording.excerpt.channel or (i + 1 if split else None) for i in range(len(block))
                ]
                with naming(recording.name):
                    judges.check_used(channels)
                for channel in channels:
                    on_segment = partial(job.on_segment, channel) if job.on_segment and job.timeline else None
                    tracks[channel] = Track(job.scorer, judges.of(channel=channel), on_segment)
            for track, (samples, muted) in zip(tracks.values(), block, strict=True):
                track.feed(samples, muted)
        for track in tracks.values():
            track.finish()
    except EmotoneError as error:
        return error
    return tracks


def _prediction(
    job: Job, recording: Recording, channel: int | None, track: Track, scored: Scores
) -> Prediction:
    segments = track.timeline()
    if callable(segments) and job.timeline:
        segments = segments()
    elif (
        callable(segments)
        and job.reread
        and recording.path
        and not (recording.is_pipe or any(recording.excerpt))
    ):
        file, again = Path(recording.path).absolute(), Job(job.scorer, job.channels, True, judges=job.judges)
        segments = partial(_reread_segments, again, file, _version(file), channel)
    named, duration = job.scorer.name(scored.probabilities), track.length / SAMPLING_RATE
    return Prediction(
        *named, duration, channel, recording.path, scored.embedding, segments, ratings=job.scorer.rate(scored)
    )


def _watched(job: Job, recording: Recording, blocks: Iterator[Item]) -> Iterator[Item]:
    """Report each block once it has been used, and decode a long file on another thread."""

    def timely() -> Iterator[Item]:
        yield from islice(blocks, 3)  # a short clip is not worth a thread
        if (following := next(blocks, None)) is not None:
            yield following
            yield from read_ahead(blocks) if job.read_ahead and not recording.is_pipe else blocks

    for block in timely():
        yield block
        if job.on_block:
            job.on_block(recording)


def _mixed(recording: Recording) -> Iterator[Marked]:
    return ([(samples, None)] for (samples,) in recording.blocks())


def _reread_segments(job: Job, file: Path, version: object, channel: int | None) -> list[Segment]:
    if _version(file) != version:
        raise EmotoneError(
            f"{file}: the file has changed or gone since it was scored. To have the segments made at once, "
            "use predict_each(..., timeline=True)."
        )
    (outcome,) = predict_together(job, [Recording(file)])
    if isinstance(outcome, EmotoneError):
        raise outcome
    return outcome[(channel or 1) - 1].segments


def _version(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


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
