"""Waveforms to probabilities: an engine, plus the trimming and the choice of labels around it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np

from emotone.audio import SAMPLING_RATE, Waveform, trim_silence
from emotone.checkpoint import DEFAULT_SENSITIVITY
from emotone.errors import EmotoneError
from emotone.inference.engines import Engine, Scores
from emotone.labels import NO_VOICE, UNSURE, shared_name
from emotone.results import Ratings, Vector

WINDOW = 15 * SAMPLING_RATE
"""The most samples that a model is given at once."""


class Scorer:
    """`labels` always ends in `no_voice`. With `chosen`, the other emotions' share goes to those named."""

    def __init__(
        self,
        engine: Engine,
        labels: list[str],
        trims: bool,
        chosen: Sequence[str] | str | None = None,
        sensitivity: float = DEFAULT_SENSITIVITY,
        min_score: float = 0,
        ratings: Sequence[str] = (),
    ) -> None:
        if not 0 <= min_score <= 1:
            raise EmotoneError(f"min_score is {min_score}. Give a probability from 0 to 1, such as 0.6.")
        self.engine, self.trims, self.sensitivity, self.min_score = engine, trims, sensitivity, min_score
        if trims:  # so that a missing Silero stops the loading, and is not blamed on a recording
            trim_silence(np.ones(1, np.float32))
        emotions = [label for label in labels if label != NO_VOICE]
        kept = emotions if chosen is None else _choose(chosen, emotions)
        self.labels = [*kept, NO_VOICE]
        self.ratings, self.threads = list(ratings), 1
        self._has_no_voice = NO_VOICE in labels
        self._columns = None if self.labels == labels else [labels.index(label) for label in kept]
        self.silence: Vector = np.eye(len(self.labels))[-1]

    def on_threads(self, count: int) -> "Scorer":
        """A scorer that shares the clips of each call among that many threads, for one long recording."""
        shared = copy(self)
        shared.threads = count
        return shared

    def __call__(self, waveforms: Sequence[Waveform], sure: Sequence[bool] = ()) -> list[Scores]:
        """`sure` says of each waveform whether the voice finder is sure that it holds speech."""
        if self.trims:
            waveforms = [trim_silence(waveform) for waveform in waveforms]
        if self.threads > 1 and len(waveforms) > 1:
            with ThreadPoolExecutor(self.threads) as pool:
                results = [scored for (scored,) in pool.map(self.engine, ([clip] for clip in waveforms))]
        else:
            results = self.engine(waveforms)
        if not all(np.isfinite(result.probabilities).all() for result in results):
            raise EmotoneError("the model gave NaN: its weights are damaged. Train or download it again.")
        if self._has_no_voice and any(sure):
            results = [
                _as_voice(result) if speech else result for result, speech in zip(results, sure, strict=True)
            ]
        if self._columns is None:
            return results
        return [result._replace(probabilities=self._restrict(result.probabilities)) for result in results]

    def name(self, probabilities: Vector) -> tuple[str, float, dict[str, float]]:
        """The likeliest label, its probability, and every label's."""
        scores = dict(zip(self.labels, probabilities.tolist(), strict=True))
        label = self.labels[int(probabilities.argmax())]
        is_weak = label != NO_VOICE and scores[label] < self.min_score
        return UNSURE if is_weak else label, scores[label], scores

    def rate(self, scored: Scores) -> Ratings:
        if not self.ratings:
            return {}
        if not is_voice(scored):
            return dict.fromkeys(self.ratings)
        return dict(zip(self.ratings, scored.ratings.tolist(), strict=True))

    def _restrict(self, probabilities: Vector) -> Vector:
        no_voice = float(probabilities[-1]) if self._has_no_voice else 0.0
        kept = probabilities[self._columns].astype(np.float64) + 1e-300
        return np.append(kept / kept.sum() * (1 - no_voice), no_voice)


def is_voice(scored: Scores) -> bool:
    return int(scored.probabilities.argmax()) != len(scored.probabilities) - 1


def _as_voice(scored: Scores) -> Scores:
    """A model may take speech in an unfamiliar room or noise for no voice. Its emotions still count."""
    if is_voice(scored) or not scored.probabilities[:-1].any():
        return scored
    emotions = np.append(scored.probabilities[:-1].astype(np.float64), 0)
    return scored._replace(probabilities=emotions / emotions.sum())


def _choose(chosen: Sequence[str] | str, emotions: list[str]) -> list[str]:
    names = {name.strip() for name in chosen.split(",")} if isinstance(chosen, str) else set(chosen)
    by_meaning = {shared_name(label): label for label in emotions} | {
        label.lower(): label for label in emotions
    }
    names = {
        name if name in emotions else by_meaning.get(name.lower(), by_meaning.get(shared_name(name), name))
        for name in names
        if name.lower() not in (NO_VOICE, "")
    }
    if not names or not names <= set(emotions):
        unknown = ", ".join(repr(name) for name in sorted(names - set(emotions)))
        cause = f"The model does not say {unknown}" if unknown else "No emotion was named"
        raise EmotoneError(f"{cause}. Choose labels from: {', '.join(emotions)}.")
    return [label for label in emotions if label in names]
