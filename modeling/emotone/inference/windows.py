"""From recordings to predictions: a short clip is scored whole, a long one through its timeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from emotone.audio import SAMPLING_RATE, Recording, Waveform
from emotone.errors import EmotoneError
from emotone.inference.cores import read_ahead
from emotone.inference.crosstalk import Marked, mark_crosstalk
from emotone.inference.pauses import Mask
from emotone.inference.results import Prediction, Segment, name_scores
from emotone.inference.scoring import WINDOW, Scored, Scorer
from emotone.inference.timeline import Timeline

Channels = Literal["mix", "split"]
Outcome = list[Prediction] | EmotoneError
"""What became of one recording: a prediction for each channel, or why there is none."""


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


class Track:
    """One channel of a recording. It is kept as a clip until it outgrows a window or holds crosstalk."""

    def __init__(self, job: Job, channel: int | None) -> None:
        self.job, self.channel = job, channel
        self.length = 0
        self.clip: list[Waveform] | None = []
        self.timeline = Timeline(job.scorer) if job.timeline else None
        self.segments: list[Segment] = []

    def feed(self, samples: Waveform, muted: Mask | None) -> None:
        self.length += len(samples)
        if self.clip is not None and (self.length > WINDOW or (muted is not None and muted.any())):
            if self.timeline is None:
                self.timeline = Timeline(self.job.scorer)
                for earlier in self.clip:
                    self._advance(earlier)
            self.clip = None
        if self.clip is not None:
            self.clip.append(samples)
        self._advance(samples, muted)

    def finish(self) -> None:
        self._advance(np.zeros(0, np.float32), last=True)
        if self.clip:
            self.clip = [np.concatenate(self.clip)]  # a copy, so the caller may reuse its array

    def prediction(self, recording: Recording, whole: Iterator[Scored]) -> Prediction:
        scored = self.timeline.overall() if self.timeline and not self.clip else next(whole)
        label, score, scores = name_scores(self.job.scorer.labels, scored.probabilities)
        segments = self.segments if self.timeline else self._later_timeline(recording)
        duration = self.length / SAMPLING_RATE
        return Prediction(
            label, score, scores, duration, self.channel, recording.path, scored.embedding, segments
        )

    def _later_timeline(self, recording: Recording) -> Callable[[], list[Segment]]:
        scorer, channel = self.job.scorer, self.channel
        if self.job.reread and recording.path and not (recording.is_pipe or any(recording.excerpt)):
            file = Path(recording.path).absolute()
            version = _version(file)
            return lambda: _reread_segments(scorer, file, version, channel)
        clip = self.clip or []
        return lambda: _segments(scorer, clip)

    def _advance(self, samples: Waveform, muted: Mask | None = None, last: bool = False) -> None:
        for segment in self.timeline.feed(samples, muted, last) if self.timeline else ():
            self.segments.append(segment)
            if self.job.on_segment:
                self.job.on_segment(self.channel, segment)


def predict_together(job: Job, recordings: Sequence[Recording]) -> list[Outcome]:
    """Read each recording, then give the engine all the short clips at once."""
    read = [_read(job, recording) for recording in recordings]
    clips = [track.clip[0] for tracks in read if isinstance(tracks, list) for track in tracks if track.clip]
    whole = iter(job.scorer(clips))
    return [
        [track.prediction(recording, whole) for track in tracks] if isinstance(tracks, list) else tracks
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


def _segments(scorer: Scorer, blocks: list[Waveform]) -> list[Segment]:
    return Timeline(scorer).feed(np.concatenate(blocks), last=True)


def _reread_segments(scorer: Scorer, file: Path, version: object, channel: int | None) -> list[Segment]:
    if _version(file) != version:
        raise EmotoneError(
            f"{file}: the file has changed or gone since it was scored. To have the segments made at once, "
            "use predict_each(..., timeline=True)."
        )
    return _segments(scorer, [samples for (samples,) in Recording(file).blocks([channel])])


def _version(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
