"""Scoring pieces and joining them into segments. Files and streams both come through here."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emotone.audio import SAMPLING_RATE
from emotone.inference.baseline import Judge
from emotone.inference.engines import Scores
from emotone.inference.pieces import Piece
from emotone.inference.scoring import Scorer, is_voice
from emotone.results import Segment, Vector

# Within one run of speech, a new label must beat the present one by this much. That stops flicker.
SWITCH_MARGIN = 0.1


class OpenSegment(NamedTuple):
    """A segment that may still grow. `total` is the sum of its pieces' probabilities times their lengths."""

    start: int
    end: int
    total: Vector
    ratings: Vector


class Timeline:
    """Takes pieces in order, and gives each segment once it is final. Its memory does not grow."""

    def __init__(self, scorer: Scorer, judge: Judge) -> None:
        self._scorer, self.judge = scorer, judge
        self._open: OpenSegment | None = None
        self._closed_label: int | None = None
        self._foreseen: list[tuple[Piece, Scores]] = []

    def advance(self, pieces: Sequence[Piece], last: bool) -> tuple[list[Segment], list[Scores]]:
        """The segments that these pieces make final, and each piece's scores against the baseline."""
        scores = list(map(self._judged, pieces, self._score(pieces)))
        closed = [
            self._extend(piece, scored.probabilities.astype(np.float64), scored.ratings)
            for piece, scored in zip(pieces, scores, strict=True)
        ]
        if last:
            closed.append(self._open)
            self._open = None
        return [self._segment(segment) for segment in closed if segment is not None], scores

    def provisional(self, pieces: Sequence[Piece]) -> list[Segment]:
        """The segments that would follow if these pieces were the last."""
        self.foresee(pieces, self._score(pieces))
        return [replace(segment, final=False) for segment in copy(self).advance(pieces, last=True)[0]]

    def foresee(self, pieces: Sequence[Piece], scores: Sequence[Scores]) -> None:
        """Keep the model's scores of pieces that may come, so that it need not score them twice."""
        self._foreseen = list(zip(pieces, scores, strict=True))

    def _score(self, pieces: Sequence[Piece]) -> list[Scores]:
        known = [self._known(piece) for piece in pieces]
        new = [piece for piece, scored in zip(pieces, known, strict=True) if not scored]
        voices = [piece.samples for piece in new if piece.samples is not None]
        fresh = iter(self._scorer(voices, [piece.sure for piece in new]))
        return [scored or next(fresh) for scored in known]

    def _judged(self, piece: Piece, scored: Scores) -> Scores:
        if not is_voice(scored):
            return scored
        judge = self.judge
        if piece.is_speech:
            self.judge = judge.after(scored.probabilities, (piece.end - piece.start) / SAMPLING_RATE)
        return scored._replace(probabilities=judge.correct(scored.probabilities))

    def _known(self, piece: Piece) -> Scores | None:
        if piece.samples is None:
            return Scores(self._scorer.silence, np.zeros(0))
        for earlier, scored in self._foreseen:
            if (
                earlier.samples is not None
                and earlier.sure == piece.sure
                and np.array_equal(earlier.samples, piece.samples)
            ):
                return scored
        return None

    def _extend(self, piece: Piece, probabilities: Vector, ratings: Vector) -> OpenSegment | None:
        """Add a piece to the open segment, or open another and return the one that this closes.

        Ratings move while a label holds, so with them each piece of voice is a segment.
        """
        segment, total = self._open, probabilities * (piece.end - piece.start)
        if segment is not None:
            present, best, no_voice = segment.total.argmax(), probabilities.argmax(), len(total) - 1
            close_call = (
                no_voice not in (present, best)
                and probabilities[best] - probabilities[present] < SWITCH_MARGIN
                and (segment.total + total).argmax() not in (self._closed_label, no_voice)
            )
            if (best == present or close_call) and (best == no_voice or not self._scorer.ratings):
                self._open = OpenSegment(segment.start, piece.end, segment.total + total, ratings)
                return None
            self._closed_label = int(present)
        self._open = OpenSegment(piece.start, piece.end, total, ratings)
        return segment

    def _segment(self, segment: OpenSegment) -> Segment:
        named = self._scorer.name(segment.total / (segment.end - segment.start))
        ratings = self._scorer.rate(Scores(segment.total, np.zeros(0), segment.ratings))
        return Segment(segment.start / SAMPLING_RATE, segment.end / SAMPLING_RATE, *named, ratings=ratings)
