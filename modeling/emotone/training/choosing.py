"""Which candidate to deliver, from each one's logits for clips that it was not trained on."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from emotone.evaluation.metrics import Array, score
from emotone.training.linear_heads import clip_weights

# A candidate must beat a more cautious one by this many standard errors.
MARGIN = 0.5
# A fine-tuned network is too sure of itself until it is calibrated, which should not count against it.
TRIED_TEMPERATURES = (0.7, 1.0, 1.4, 2.0)


class Candidate(NamedTuple):
    """`share` is that of the fine-tuned weights. `pull` holds its refitted last layer near the one it had."""

    name: str
    share: float = 0
    pull: float | None = None


START = Candidate("the starting model")
# From the most cautious to the least.
HEADS = (
    Candidate("a head alone, changed slightly", pull=4),
    Candidate("a head alone, changed moderately", pull=1),
    Candidate("a head alone, changed strongly", pull=0.25),
    Candidate("a head alone, changed freely", pull=0.03),
)
NETWORKS = (
    Candidate("an even blend of the old and fine-tuned weights", share=0.5, pull=1),
    Candidate("the fine-tuned weights", share=1, pull=1),
)


class Evidence(NamedTuple):
    """Each field has a row for each clip. The candidates come in order of caution."""

    logits: dict[Candidate, Array]
    labels: Array  # what UA is scored by; `targets` may be votes that tie, or that a given label overrules
    targets: Array
    speakers: Array
    folds: Array

    def where(self, rows: Array) -> "Evidence":
        logits = {candidate: each[rows] for candidate, each in self.logits.items()}
        return Evidence(logits, self.labels[rows], self.targets[rows], self.speakers[rows], self.folds[rows])

    def without(self, unwanted: Candidate) -> "Evidence":
        return self._replace(logits={each: x for each, x in self.logits.items() if each != unwanted})

    def ua(self, candidate: Candidate) -> float:
        return score(self.labels, softmax(self.logits[candidate], 1))["ua"]

    def winner(self) -> Candidate:
        """By the cross-entropy, which a few clips measure better than they do accuracy.

        No candidate wins with a UA under the starting model's.
        """
        best, *challengers = self.logits
        if not len(self.targets):
            return best
        weights = clip_weights(self.targets, self.speakers)
        losses = {candidate: self._losses(candidate, weights) for candidate in self.logits}
        least_ua = self.ua(START) if START in self.logits else 0
        for candidate in challengers:
            gains = losses[best] - losses[candidate]
            gain = np.average(gains, weights=weights)
            error = np.sqrt(np.average((gains - gain) ** 2, weights=weights) / weights.sum())
            if gain > MARGIN * error and self.ua(candidate) >= least_ua:
                best = candidate
        return best

    def delivered(self) -> Candidate:
        """The winner, unless choosing in this way does no better than the starting model on new speakers."""
        if START not in self.logits:
            return self.winner()
        nested = score(self.labels, softmax(self.nested_logits(), 1))["ua"]
        return self.winner() if nested > self.ua(START) else START

    def nested_logits(self) -> Array:
        """Each fold's come from the winner on the other folds, so no clip's score picks its own model."""
        logits = np.empty(self.targets.shape)
        for fold in np.unique(self.folds):
            rows = self.folds == fold
            logits[rows] = self.logits[self.where(~rows).winner()][rows]
        return logits

    def _losses(self, candidate: Candidate, weights: Array) -> Array:
        logits = self.logits[candidate]
        tried = np.array([-(self.targets * log_softmax(logits / t, 1)).sum(1) for t in TRIED_TEMPERATURES])
        return np.asarray(tried[(tried @ weights).argmin()])
