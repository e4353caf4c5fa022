"""Judging a voice against the same speaker's ordinary speech.

One voice's calm is another's sadness, and a room shifts both. A baseline is the log-odds of each emotion
against `neutral` in a speaker's ordinary speech. Its difference from typical speech is taken off.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

import numpy as np

from emotone.errors import EmotoneError, some
from emotone.labels import NEUTRAL, is_burst_model
from emotone.results import Vector


class Baseline(TypedDict):
    """One speaker's ordinary voice, as one model scores it. It is plain data, which `json.dump` can store."""

    weights_sha256: str
    seconds: float
    log_odds: dict[str, float]


Baselines = Baseline | Mapping[str, Baseline] | Mapping[int, Baseline] | Literal[False] | None
"""One for all, or one for each speaker or channel. `None` learns them as it goes, and `False` uses none."""


@dataclass(frozen=True)
class Rule:
    """`python -m research.measure_baseline` compares these."""

    caution: float  # added to every margin
    strength: float  # the part of the difference that is taken off
    half_trust_seconds: float
    sharpness: float = 1.0  # corrected scores are right more often, and this makes them say so
    # A voice that is emotional most of the time is no baseline. Trust falls to nothing between these.
    ordinary: float = math.inf
    emotional: float = math.inf


# Ordinary speech is put this far under `neutral`. Sadness lies close to it, and anger far from it.
MARGINS, USUAL_MARGIN = {"sad": 0.65, "happy": 1.0, "angry": 2.2, "disgust": 3.0, "fear": 3.0}, 1.5
GIVEN = Rule(caution=0.0, strength=0.85, half_trust_seconds=1.0, sharpness=1.7)
RUNNING = Rule(caution=0.5, strength=0.8, half_trust_seconds=3.0, ordinary=-0.45, emotional=0.3)
PIECES_KEPT = 200  # about ten minutes of one voice
TINY = 1e-30


def log_odds(probabilities: Vector, neutral: int) -> Vector:
    """Of each emotion against `neutral`. The last probability is that of `no_voice`."""
    logs: Vector = np.log(probabilities[..., :-1].astype(np.float64) + TINY)
    return logs - logs[..., neutral, None]


@dataclass(frozen=True)
class Judge:
    """Corrects one speaker's scores, and learns their baseline unless it was given. It never changes."""

    emotions: Sequence[str] = ()
    given: tuple[Vector, float] | None = None  # log-odds and seconds
    learns: bool = False
    rule: Rule = RUNNING
    history: Vector = field(default_factory=lambda: np.zeros((0, 0)))  # log-odds, then seconds

    def correct(self, probabilities: Vector) -> Vector:
        """`no_voice`, which is last, keeps its share."""
        if self.given:
            ordinary, seconds = self.given
        elif len(self.history):
            ordinary, seconds = _median(self.history[:, :-1], self.history[:, -1]), self.history[:, -1].sum()
        else:
            return probabilities
        rule, others = self.rule, np.array([label != NEUTRAL for label in self.emotions])
        trust = seconds / (seconds + rule.half_trust_seconds)
        if rule.emotional < math.inf and others.any():
            trust *= float(np.interp(ordinary[others].max(), (rule.ordinary, rule.emotional), (1, 0)))
        margins = np.array([MARGINS.get(label, USUAL_MARGIN) for label in self.emotions]) + rule.caution
        emotions = (probabilities[:-1] + TINY) * np.exp(
            -trust * rule.strength * others * (ordinary + margins)
        )
        emotions **= 1 + trust * (rule.sharpness - 1)
        return np.append(emotions / emotions.sum() * (1 - probabilities[-1]), probabilities[-1])

    def after(self, probabilities: Vector, seconds: float) -> "Judge":
        """The judge after that much more of the voice, with these uncorrected scores."""
        if not self.learns or NEUTRAL not in self.emotions:
            return self
        row = np.append(log_odds(probabilities, self.emotions.index(NEUTRAL)), seconds)
        return replace(self, history=np.vstack([self.history[1 - PIECES_KEPT :].reshape(-1, len(row)), row]))


def _median(rows: Vector, weights: Vector) -> Vector:
    """Of each column. Unlike a mean, it stays where it was through a minority of emotional speech."""
    order = rows.argsort(axis=0, kind="stable")
    middle = (2 * weights[order].cumsum(axis=0) < weights.sum() - 1e-6).sum(axis=0)  # no tie by rounding
    columns = np.arange(rows.shape[1])
    return np.asarray(rows[order[middle, columns], columns])


class Judges:
    """The judge that each speaker or channel starts with."""

    def __init__(self, labels: Sequence[str], baselines: Baselines = None) -> None:
        self._emotions = list(labels[:-1])
        # Laughs and sighs have no ordinary state that they mostly keep to.
        self._default = Judge(self._emotions, learns=baselines is not False and not is_burst_model(labels))
        self._named = {name: self._given(baseline) for name, baseline in listed(baselines).items()}
        self._default = self._named.pop(None, self._default)

    def of(self, speaker: str | None = None, channel: int | None = None) -> Judge:
        names = (str(name) for name in (speaker, channel) if name is not None)
        return next((self._named[name] for name in names if name in self._named), self._default)

    def check_used(self, names: Sequence[object]) -> None:
        """`names` are a recording's speakers and channels. A mistyped one must not pass for no baseline."""
        present = [str(name) for name in dict.fromkeys(names) if name is not None]
        unused = {name.casefold() for name in self._named if name and name not in present}
        if self._named and (
            not self._named.keys() & set(present) or unused & set(map(str.casefold, present))
        ):
            raise EmotoneError(
                f"the baselines are for {some(list(self._named))}, but its speakers and channels are: "
                f"{some(present) or 'none'}. Name those, or give spans with speakers, or split the channels."
            )

    def _given(self, baseline: Baseline) -> Judge:
        odds = np.array([baseline["log_odds"].get(label, math.nan) for label in self._emotions], np.float64)
        if not (np.abs(odds) < -2 * math.log(TINY)).all():
            raise EmotoneError(
                "The baseline lacks some of this model's labels. Make it again with this model."
            )
        return Judge(self._emotions, (odds, baseline["seconds"]), rule=GIVEN)


def listed(baselines: Any) -> dict[str | None, Baseline]:
    """By speaker or channel, and under `None` if it is one for all."""
    if baselines is None or baselines is False:
        return {}
    if _is_baseline(baselines):
        return {None: baselines}
    if isinstance(baselines, Mapping) and all(map(_is_baseline, baselines.values())):
        return {str(name): baseline for name, baseline in baselines.items()}
    raise EmotoneError(
        "This is not a baseline. Give what `Recognizer.baseline(recordings)` returns, a dictionary of those "
        "by speaker or channel, or False for none."
    )


def _is_baseline(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and isinstance(value.get("weights_sha256"), str)
        and isinstance(odds := value.get("log_odds"), Mapping)
        and all(isinstance(number, int | float) for number in (value.get("seconds"), *odds.values()))
        and 0 < value["seconds"] < math.inf
    )
