"""What a prediction returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotone.errors import EmotoneError

Vector = NDArray[np.floating]


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a recording with one label, in seconds. A stream also gives ones that are not `final`."""

    start: float
    end: float
    label: str
    score: float
    scores: dict[str, float]
    final: bool = True

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("start", "end", "label", "score", "scores")}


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

    @property
    def segments(self) -> list[Segment]:
        """The timeline. For a voice that fits one window, it is made when it is first asked for."""
        segments = self._segments
        if callable(segments):
            segments = self._segments = segments()
        return segments

    def to_dict(self, timeline: bool = False) -> dict[str, Any]:
        """The row that `emotone predict --format jsonl` prints."""
        row: dict[str, Any] = {"file": self.file}
        if self.channel is not None:
            row["channel"] = self.channel
        row |= {"label": self.label, "score": self.score, "scores": self.scores, "duration": self.duration}
        if timeline:
            row["segments"] = [segment.to_dict() for segment in self.segments]
        return row

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_segments": self.segments}


def name_scores(labels: list[str], probabilities: Vector) -> tuple[str, float, dict[str, float]]:
    """The likeliest label, its probability, and every label's."""
    scores = dict(zip(labels, probabilities.tolist(), strict=True))
    label = labels[int(probabilities.argmax())]
    return label, scores[label], scores


Outcome = list[Prediction] | EmotoneError
"""What became of one recording: a prediction for each channel, or why there is none."""
