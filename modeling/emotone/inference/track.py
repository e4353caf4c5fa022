"""One channel or one span of a recording: the first window of voice as one clip, the rest in pieces."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from emotone.audio import Waveform
from emotone.inference.baseline import Judge
from emotone.inference.engines import Scores
from emotone.inference.pieces import Cutter, Piece, PieceSelection, is_sure
from emotone.inference.scoring import WINDOW, Scorer, is_voice
from emotone.inference.timeline import Timeline
from emotone.inference.voice import Mask
from emotone.results import Segment, Vector

WINDOWS_TO_SHARE = 6


class Window:
    """The first 15 s of a recording's voice, which the model scores as one clip."""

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

    def is_only(self, piece: Piece) -> bool:
        if piece.samples is None or len(self.parts) != 1:
            return False
        return piece.sure == self.sure and np.array_equal(piece.samples, self.parts[0])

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
    ratings: Vector | float = 0.0

    def plus(self, scored: Scores, length: int, energy: float) -> "Tally":
        if not is_voice(scored):
            return self._replace(rival=max(self.rival, energy))
        return Tally(
            self.length + length,
            self.probabilities + length * scored.probabilities.astype(np.float64),
            self.embedding + length * scored.embedding.astype(np.float64),
            max(self.energy, energy),
            self.rival,
            self.ratings + length * scored.ratings.astype(np.float64),
        )

    def mean(self) -> Scores:
        embedding = np.divide(self.embedding, self.length).astype(np.float32)
        return Scores(
            np.divide(self.probabilities, self.length), embedding, np.divide(self.ratings, self.length)
        )


class Track:
    """Its pieces are scored once they outgrow the window, or as they come if `on_segment` waits for them."""

    def __init__(
        self, scorer: Scorer, judge: Judge, on_segment: Callable[[Segment], None] | None = None
    ) -> None:
        self._scorer, self._judge, self._on_segment = scorer, judge, on_segment
        self.window, self._selection = Window(), PieceSelection()
        self._cutter, self._timeline, self._tally = (
            Cutter(scorer.sensitivity),
            Timeline(scorer, judge),
            Tally(),
        )
        self.length = self._advanced = 0
        self._held: list[tuple[Waveform, Mask | None]] = []
        self._unscored: list[Piece] = []
        self._segments: list[Segment] = []
        self.scores_pieces = on_segment is not None

    def feed(self, samples: Waveform, muted: Mask | None = None) -> None:
        self.length += len(samples)
        self._held.append((samples, muted))
        # The voice of a clip is found faster in one pass, and threads need enough pieces to share evenly.
        enough = WINDOW * (WINDOWS_TO_SHARE if self._scorer.threads > 1 else 1)
        if self._on_segment or self.length > self._advanced + enough:
            self._advanced += enough
            self._advance(last=False)

    def finish(self) -> None:
        self._advance(last=True)

    def conclude(self, scored: Scores) -> Scores:
        """The scores of the whole, from the model's answer for the window."""
        whole = [piece for piece in self._unscored if self.window.is_only(piece)]
        self._timeline.foresee(whole, [scored] * len(whole))
        if is_voice(scored):
            scored = scored._replace(probabilities=self._judge.correct(scored.probabilities))
        tally = self._tally.plus(scored, self.window.length, self.window.energy)
        if tally.length and self._selection.stands_out(tally.energy, tally.rival):
            return tally.mean()
        if is_voice(scored) or not self.window.length:
            return scored._replace(probabilities=self._scorer.silence)
        return scored

    def timeline(self) -> list[Segment] | Callable[[], list[Segment]]:
        """The segments, or what makes them if nothing has needed the pieces' scores yet."""
        timeline, pieces = self._timeline, self._unscored
        return self._segments if self.scores_pieces else lambda: copy(timeline).advance(pieces, last=True)[0]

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
        self.scores_pieces |= any(left_over)
        if not self.scores_pieces:
            return
        pieces, self._unscored = self._unscored, []
        segments, scores = self._timeline.advance(pieces, last)
        for piece, scored, length in zip(pieces, scores, left_over, strict=True):
            if length:
                self._tally = self._tally.plus(scored, length, piece.energy)
        self._segments += segments
        if self._on_segment:
            for segment in segments:
                self._on_segment(segment)


def conclude_together(scorer: Scorer, tracks: list[Track]) -> list[Scores]:
    """Give the engine the windows of these finished tracks at once."""
    windows = [track.window for track in tracks]
    scores = scorer([window.clip() for window in windows], [window.sure for window in windows])
    return [track.conclude(scored) for track, scored in zip(tracks, scores, strict=True)]
