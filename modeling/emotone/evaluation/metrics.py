"""Classification metrics, and their intervals.

Every metric is a function of counts that add up over clips. Resampling speakers a thousand times is
therefore a matrix product, where calling scikit-learn (the tests' reference) would take a minute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

METRIC_NAMES = {
    "ua": "Unweighted accuracy (UA)",
    "wa": "Weighted accuracy (WA)",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "kappa": "Cohen's kappa",
    "top3": "Top-3 accuracy",
    "ece": "Calibration error",
}
CONFIDENCE_BINS = 15
RESAMPLES = 1000
RESAMPLES_AT_ONCE = 50  # bounds the memory when every clip is a group of its own

UA_KEY = "UA is the mean of the classes' recalls, and WA the share of clips that are right."
METRICS_KEY = f"{UA_KEY} Calibration error is the mean gap between a score and how often it is right."


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, giving 0 where there was nothing to count."""
    return np.asarray(numerator / np.where(denominator == 0, 1, denominator))


def draws(groups: int, seed: int = 0) -> Iterator[Array]:
    """How often each resample draws each group, in blocks of `(resamples, groups)`."""
    rng = np.random.default_rng(seed)
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        yield rng.multinomial(groups, np.full(groups, 1 / groups), RESAMPLES_AT_ONCE).astype(np.float64)


@dataclass(frozen=True)
class Counts:
    """All that the metrics need. The first axis of each field is a group of clips."""

    support: Array  # (groups, classes): clips of each class
    predicted: Array  # clips given each class
    hits: Array  # clips of each class that were given it
    top3_hits: Array
    bin_clips: Array  # (groups, CONFIDENCE_BINS)
    bin_confidence: Array
    bin_hits: Array

    @classmethod
    def of(cls, references: ArrayLike, probabilities: ArrayLike, groups: ArrayLike | None = None) -> "Counts":
        """Count all clips as one group, or each distinct value of `groups` in sorted order."""
        truth, scores = np.asarray(references), np.asarray(probabilities, dtype=np.float64)
        if scores.ndim != 2 or truth.shape != scores.shape[:1] or not truth.size:
            raise ValueError(
                f"expected N > 0 references and (N, K) scores, not {truth.shape}, {scores.shape}"
            )
        classes = scores.shape[1]
        if truth.min() < 0 or truth.max() >= classes:
            raise ValueError(f"references must lie between 0 and {classes - 1}")
        if not np.isfinite(scores).all():
            raise ValueError("some probabilities are not finite")
        group = np.zeros_like(truth) if groups is None else np.unique(groups, return_inverse=True)[1]

        def tally(column: Array, columns: int, weights: Array | None = None) -> Array:
            cells = np.bincount(group * columns + column, weights, (group.max() + 1) * columns)
            return cells.reshape(-1, columns).astype(np.float64)

        ranking = np.argsort(-scores, axis=1, kind="stable")
        right, confidence = ranking[:, 0] == truth, scores.max(axis=1)
        # A class that the model cannot say is no guess of its own, however few classes there are.
        in_top3 = (ranking[:, :3] == truth[:, None]).any(axis=1) & (scores[np.arange(len(truth)), truth] > 0)
        bins = np.minimum((confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
        return cls(
            support=tally(truth, classes),
            predicted=tally(ranking[:, 0], classes),
            hits=tally(truth, classes, right),
            top3_hits=tally(truth, classes, in_top3),
            bin_clips=tally(bins, CONFIDENCE_BINS),
            bin_confidence=tally(bins, CONFIDENCE_BINS, confidence),
            bin_hits=tally(bins, CONFIDENCE_BINS, right),
        )

    def resampled(self, seed: int = 0) -> "Counts":
        """Draw the groups with replacement; each group of the result is one whole resample."""
        sums: dict[str, list[Array]] = {name: [] for name in vars(self)}
        for drawn in draws(len(self.support), seed):
            for name, counts in vars(self).items():
                sums[name].append(drawn @ counts)
        return Counts(**{name: np.concatenate(parts) for name, parts in sums.items()})

    @property
    def recall(self) -> Array:
        return ratio(self.hits, self.support)

    @property
    def precision(self) -> Array:
        return ratio(self.hits, self.predicted)

    @property
    def f1(self) -> Array:
        return ratio(2 * self.hits, self.support + self.predicted)

    def metrics(self) -> dict[str, Array]:
        """Each metric, for each group."""
        clips, present = self.support.sum(axis=1), self.support > 0

        def macro(values: Array) -> Array:
            return ratio((values * present).sum(axis=1), present.sum(axis=1))

        accuracy = self.hits.sum(axis=1) / clips
        chance = (self.support * self.predicted).sum(axis=1) / clips**2
        return {
            "ua": macro(self.recall),
            "wa": accuracy,
            "macro_f1": macro(self.f1),
            "weighted_f1": (self.f1 * self.support).sum(axis=1) / clips,
            "macro_precision": macro(self.precision),
            "macro_recall": macro(self.recall),
            "kappa": ratio(accuracy - chance, 1 - chance),
            "top3": self.top3_hits.sum(axis=1) / clips,
            "ece": np.abs(self.bin_hits - self.bin_confidence).sum(axis=1) / clips,
        }


def score(references: ArrayLike, probabilities: ArrayLike) -> dict[str, float]:
    """Every metric of `METRIC_NAMES`, for class numbers (N,) and probabilities (N, K).

    Macro averages run over the classes that occur in `references`. Predicting any other column, such
    as `no_voice`, is a mistake on that clip, but does not add a class to the average.
    """
    return {name: float(values[0]) for name, values in Counts.of(references, probabilities).metrics().items()}


def central_95(resamples: Array) -> list[float]:
    return [float(bound) for bound in np.percentile(resamples, [2.5, 97.5])]


def intervals(
    references: ArrayLike, probabilities: ArrayLike, groups: Sequence[str]
) -> dict[str, list[float]]:
    """95% bootstrap intervals, drawing whole groups (speakers), whose clips are not independent."""
    resamples = Counts.of(references, probabilities, groups).resampled().metrics()
    # Calibration error sums absolute gaps, so noise only raises it: centre its resamples on the estimate.
    bias = resamples["ece"].mean() - score(references, probabilities)["ece"]
    resamples["ece"] = np.maximum(resamples["ece"] - bias, 0)
    return {name: central_95(values) for name, values in resamples.items()}


def paired_difference(
    references: ArrayLike, first: ArrayLike, second: ArrayLike, groups: Sequence[str], metric: str = "ua"
) -> tuple[float, list[float]]:
    """`first` minus `second` on the same clips, and its interval over the same draws of groups."""
    ours, theirs = (
        Counts.of(references, each, groups).resampled().metrics()[metric] for each in (first, second)
    )
    return score(references, first)[metric] - score(references, second)[metric], central_95(ours - theirs)


def shown_metric(name: str, value: float) -> str:
    """Shares are percentages. Kappa and the calibration error are given as the field gives them."""
    return f"{value:.3f}" if name in ("kappa", "ece") else f"{value:.1%}"
