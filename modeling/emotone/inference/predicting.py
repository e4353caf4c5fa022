"""From recordings to predictions: the first window of voice as one clip, and the rest piece by piece."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from emotone.audio import SAMPLING_RATE, Recording, Waveform
from emotone.errors import EmotoneError
from emotone.inference.crosstalk import Marked, mark_crosstalk
from emotone.inference.engines import Scores
from emotone.inference.pieces import Cutter, Piece, PieceSelection, is_sure
from emotone.inference.scoring import WINDOW, Scorer, is_voice
from emotone.inference.threads import map_in_order, read_ahead
from emotone.inference.timeline import Timeline
from emotone.inference.voice import Mask
from emotone.results import Outcome, Prediction, Segment, Vector, name_scores

Channels = Literal["mix", "split"]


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

    def __post_init__(self) -> None:
        if self.channels not in ("mix", "split"):
            raise EmotoneError(f"channels is {self.channels!r}. Use 'mix' or 'split'.")


class Window:
    """The first 15 s of a recording's voice, which the model hears as one clip."""

    def __init__(self) -> None:
        self.parts: list[Waveform] = []
        self.length, self.energy, self._plain_frames = 0, 0.0, 0

    @property
    def sure(self) -> bool:
        return is_sure(self._plain_frames, self.length)

    def add(self, piece: Piece) -> int:
        """Take what fits of a piece, and say how many of its samples are left over."""
        assert piece.samples is not None
        if fits := min(len(piece.samples), WINDOW - self.length):
            self.parts.append(piece.samples[:fits])
            self.length += fits
            self.energy = max(self.energy, piece.energy)
            self._plain_frames += piece.plain_frames * fits // len(piece.samples)
        return len(piece.samples) - fits

    def clip(self) -> Waveform:
        """With no voice, one sample of silence: a prediction still needs an embedding."""
        return np.concatenate(self.parts or [np.zeros(1, np.float32)])


class Tally(NamedTuple):
    """What the model takes for a voice, with each score times its length, and its strongest rival."""

    length: int = 0
    probabilities: Vector | float = 0.0
    embedding: Vector | float = 0.0
    energy: float = 0.0
    rival: float = 0.0

    def plus(self, scored: Scores, length: int, energy: float) -> "Tally":
        if not is_voice(scored):
            return self._replace(rival=max(self.rival, energy))
        return Tally(
            self.length + length,
            self.probabilities + length * scored.probabilities.astype(np.float64),
            self.embedding + length * scored.embedding.astype(np.float64),
            max(self.energy, energy),
            self.rival,
        )

    def mean(self) -> Scores:
        embedding = np.divide(self.embedding, self.length).astype(np.float32)
        return Scores(np.divide(self.probabilities, self.length), embedding)


class Track:
    """One channel of a recording. Its pieces are scored once they outgrow the window, or for a timeline."""

    def __init__(self, job: Job, channel: int | None) -> None:
        self.job, self.channel = job, channel
        self.window, self._selection = Window(), PieceSelection()
        self._cutter, self._timeline, self._tally = (
            Cutter(job.scorer.sensitivity),
            Timeline(job.scorer),
            Tally(),
        )
        self._length = 0
        self._held: list[tuple[Waveform, Mask | None]] = []
        self._unscored: list[Piece] = []
        self._segments: list[Segment] = []
        self._scores_pieces = job.timeline

    def feed(self, samples: Waveform, muted: Mask | None) -> None:
        self._length += len(samples)
        self._held.append((samples, muted))
        if self.job.timeline or self._length > WINDOW:  # the voice of a clip is found faster in one pass
            self._advance(last=False)

    def finish(self) -> None:
        self._advance(last=True)

    def prediction(self, recording: Recording, scored: Scores) -> Prediction:
        """`scored` is the model's answer for the window."""
        tally = self._tally.plus(scored, self.window.length, self.window.energy)
        if tally.length and self._selection.stands_out(tally.energy, tally.rival):
            scored = tally.mean()
        elif is_voice(scored) or not self.window.length:
            scored = Scores(self.job.scorer.silence, scored.embedding)
        label, score, scores = name_scores(self.job.scorer.labels, scored.probabilities)
        segments = self._segments if self._scores_pieces else self._later_timeline(recording)
        duration = self._length / SAMPLING_RATE
        return Prediction(
            label, score, scores, duration, self.channel, recording.path, scored.embedding, segments
        )

    def _advance(self, last: bool) -> None:
        held, self._held = self._held, []
        masks = [muted for _, muted in held if muted is not None]
        samples = np.concatenate([np.zeros(0, np.float32), *(samples for samples, _ in held)])
        pieces = self._cutter.feed(samples, np.concatenate(masks) if masks else None, last)
        left_over = [0] * len(self._unscored)
        for piece in pieces:
            restarts, counted = self._selection.add(piece)
            if restarts:
                self.window, self._tally, left_over = Window(), Tally(), [0] * len(left_over)
            overflows = [self.window.add(each) for each in counted]
            left_over.append(overflows[-1] if counted else 0)
        self._unscored += pieces
        self._scores_pieces |= any(left_over)
        if not self._scores_pieces:
            return
        pieces, self._unscored = self._unscored, []
        scores = self._timeline.score(pieces)
        for piece, scored, length in zip(pieces, scores, left_over, strict=True):
            if length:
                self._tally = self._tally.plus(scored, length, piece.energy)
        for segment in self._timeline.extend(pieces, scores, last):
            self._segments.append(segment)
            if self.job.on_segment and self.job.timeline:
                self.job.on_segment(self.channel, segment)

    def _later_timeline(self, recording: Recording) -> Callable[[], list[Segment]]:
        timeline, pieces, channel = self._timeline, self._unscored, self.channel
        if self.job.reread and recording.path and not (recording.is_pipe or any(recording.excerpt)):
            file = Path(recording.path).absolute()
            job, version = Job(self.job.scorer, self.job.channels, timeline=True), _version(file)
            return lambda: _reread_segments(job, file, version, channel)
        return lambda: copy(timeline).extend(pieces, timeline.score(pieces), last=True)


def predict_together(job: Job, recordings: Sequence[Recording]) -> list[Outcome]:
    """Read each recording, then give the engine all their windows at once."""
    read = [_read(job, recording) for recording in recordings]
    windows = [track.window for tracks in read if isinstance(tracks, list) for track in tracks]
    scores = iter(job.scorer([window.clip() for window in windows], [window.sure for window in windows]))
    return [
        [track.prediction(recording, next(scores)) for track in tracks]
        if isinstance(tracks, list)
        else tracks
        for recording, tracks in zip(recordings, read, strict=True)
    ]


def _read(job: Job, recording: Recording) -> list[Track] | EmotoneError:
    tracks: list[Track] = []
    try:
        for block in _blocks(job, recording):
            tracks = tracks or [
                Track(job, recording.excerpt.channel or (i + 1 if job.channels == "split" else None))
                for i in range(len(block))
            ]
            for track, (samples, muted) in zip(tracks, block, strict=True):
                track.feed(samples, muted)
            if job.on_block:
                job.on_block(recording)
        for track in tracks:
            track.finish()
    except EmotoneError as error:
        return error
    return tracks


def _blocks(job: Job, recording: Recording) -> Iterator[Marked]:
    blocks = mark_crosstalk(recording.blocks(None)) if job.channels == "split" else _mixed(recording)
    for count, block in enumerate(blocks):
        yield block
        if job.read_ahead and count == 2 and not recording.is_pipe:  # a short clip is not worth a thread
            yield from read_ahead(blocks)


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
