"""What a prediction returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotone.errors import EmotoneError
from emotone.labels import NEUTRAL, NO_VOICE, UNSURE, VOICE

Vector = NDArray[np.floating]
Ratings = dict[str, float | None]
"""Numbers such as arousal, on the scale of the training data. None is no voice; most models give none."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a recording with one label, in seconds. A stream also gives ones that are not `final`.

    One that was given as a span keeps that span's `speaker` and `text`.
    """

    start: float
    end: float
    label: str
    score: float
    scores: dict[str, float]
    final: bool = True
    speaker: str | None = None
    text: str | None = None
    ratings: Ratings = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        names = ("start", "end", "speaker", "text", "label", "score", "scores")
        row = {name: value for name in names if (value := getattr(self, name)) is not None}
        return row | _if_any(self.ratings)


@dataclass(frozen=True, slots=True)
class Summary:
    """One speaker's segments together. `strongest` is the surest one with an emotion other than `neutral`."""

    label: str
    score: float
    scores: dict[str, float]
    seconds: dict[str, float]
    strongest: Segment | None
    ratings: Ratings = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        row = {name: getattr(self, name) for name in ("label", "score", "scores", "seconds")}
        return row | _if_any(self.ratings) | {"strongest": self.strongest and self.strongest.to_dict()}


@dataclass
class Prediction:
    """The answer for one recording, or for one `channel` of it (from 1). `file` is set if it was a path."""

    label: str
    score: float
    scores: dict[str, float]
    duration: float
    channel: int | None
    file: str | None
    embedding: Vector = field(repr=False, compare=False)
    _segments: list[Segment] | Callable[[], list[Segment]] = field(repr=False, compare=False)
    speakers: dict[str, Summary] = field(default_factory=dict, repr=False)
    """For spans that name their speakers, in the order in which they first speak."""
    ratings: Ratings = field(default_factory=dict)

    @property
    def segments(self) -> list[Segment]:
        """The timeline. For a voice that fits one window, it is made when it is first asked for."""
        segments = self._segments
        if callable(segments):
            segments = self._segments = segments()
        return segments

    @property
    def seconds(self) -> dict[str, float]:
        """How long each label holds in the segments."""
        return seconds_by_label(list(self.scores), self.segments)

    @property
    def strongest(self) -> Segment | None:
        """The surest segment with an emotion other than `neutral`."""
        return strongest_segment(self.segments)

    def to_dict(self, timeline: bool = False) -> dict[str, Any]:
        """The row that `emotone predict --format jsonl` prints."""
        row: dict[str, Any] = {"file": self.file}
        if self.channel is not None:
            row["channel"] = self.channel
        row |= {"label": self.label, "score": self.score, "scores": self.scores, "duration": self.duration}
        row |= _if_any(self.ratings)
        row["seconds"] = self.seconds
        if self.channel is not None:
            row["strongest"] = (strongest := self.strongest) and strongest.to_dict()
        if self.speakers:
            row["speakers"] = {name: summary.to_dict() for name, summary in self.speakers.items()}
        if timeline:
            row["segments"] = [segment.to_dict() for segment in self.segments]
        return row

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_segments": self.segments}


def ranked(
    prediction: Prediction, top_k: int | None = None, function_to_apply: str | None = None
) -> list[dict[str, Any]]:
    """As Hugging Face's audio classification gives it."""
    best = sorted(prediction.scores.items(), key=lambda item: -item[1])[:top_k]
    if function_to_apply == "none":  # the models' logits are log-probabilities
        best = [(label, float(np.log(max(score, 1e-38)))) for label, score in best]
    return [{"label": label, "score": score, **_if_any(prediction.ratings)} for label, score in best]


def _if_any(ratings: Ratings) -> dict[str, Any]:
    return {"ratings": ratings} if ratings else {}


def ratings_in_words(ratings: Ratings) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in ratings.items() if value is not None)


def seconds_by_label(labels: Sequence[str], segments: Sequence[Segment]) -> dict[str, float]:
    seconds = dict.fromkeys(labels, 0.0)
    for segment in segments:
        seconds[segment.label] = seconds.get(segment.label, 0.0) + segment.end - segment.start
    return {label: round(total, 4) for label, total in seconds.items()}


def strongest_segment(segments: Sequence[Segment]) -> Segment | None:
    emotional = (segment for segment in segments if segment.label not in (NEUTRAL, VOICE, NO_VOICE, UNSURE))
    return max(emotional, key=lambda segment: segment.score, default=None)


Outcome = list[Prediction] | EmotoneError
"""What became of one recording: a prediction for each channel, or why there is none."""
