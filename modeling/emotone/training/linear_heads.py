"""A last layer fitted to fixed embeddings. The problem is convex, and takes milliseconds."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp, softmax

from emotone.evaluation.metrics import Array, ratio

# Clips of one speaker and label are this much alike, so that forty of them count as three.
LIKENESS = 0.3
# Directions in which the clips of one label differ are mostly speakers and words, and cost more to use.
# This much of the mean variance is added to each, or a few clips would make most directions look free.
SHRINKAGE = 3.0
BIAS_SCALE = 0.8
# Ordinary speech weighs this share of the user's clips, and costs nothing once neutral leads by the margin.
ORDINARY_SHARE, ORDINARY_MARGIN, SHARPNESS = 0.25, 0.3, 4.0


class LinearHead(NamedTuple):
    weight: Array
    bias: Array

    def logits(self, embeddings: Array) -> Array:
        return np.asarray(embeddings @ self.weight.T + self.bias)


def clip_weights(targets: Array, speakers: Array) -> Array:
    """Each label weighs the same, and a speaker's clips count for less the more there are."""
    labels = targets.argmax(1)
    _, cells, sizes = np.unique(speakers * targets.shape[1] + labels, return_inverse=True, return_counts=True)
    weights = 1 / (1 + LIKENESS * (sizes[cells] - 1))
    totals = np.bincount(labels, weights)
    return np.asarray(weights * weights.sum() / np.count_nonzero(totals) / totals[labels])


def fit_head(
    start: LinearHead,
    embeddings: Array,
    targets: Array,
    speakers: Array,
    pull: float,
    ordinary: tuple[Array, int] | None = None,
) -> LinearHead:
    """Logistic regression with a penalty, `pull`, on the distance from `start`.

    Args:
        targets: a row for each clip, with each label's share of the votes.
        speakers: a number for each clip.
        ordinary: embeddings of ordinary speech, and the label that they must keep.
    """
    weights, centre = clip_weights(targets, speakers), embeddings.mean(0)
    basis = _basis(embeddings, targets)
    anchors, neutral = ordinary or (embeddings[:0], 0)
    anchor_weight = ORDINARY_SHARE * weights.sum() / max(len(anchors), 1)
    every = np.vstack([embeddings, anchors])
    inputs = np.column_stack([(every - centre) @ basis, np.full(len(every), BIAS_SCALE)])
    old, count, labels = start.logits(every), len(targets), np.arange(targets.shape[1])
    # A label that these clips lack stays out of their softmax, which would only learn never to say it.
    old[:count, ~targets.any(0)] = -1e4

    def objective(flat: Array) -> tuple[float, Array]:
        logits = old + inputs @ flat.reshape(-1, len(labels))
        log_shares = log_softmax(logits[:count], 1)
        loss = -weights @ (targets * log_shares).sum(1)
        slopes = weights[:, None] * (np.exp(log_shares) - targets)
        # A smooth hinge on the lead of neutral's strongest rival.
        rivals = np.where(labels == neutral, -np.inf, SHARPNESS * logits[count:])
        lead = logsumexp(rivals, 1) + SHARPNESS * (ORDINARY_MARGIN - logits[count:, neutral])
        loss += anchor_weight * np.logaddexp(0, lead).sum() / SHARPNESS
        pushes = anchor_weight * expit(lead)[:, None] * (softmax(rivals, 1) - (labels == neutral))
        return loss + pull / 2 * flat @ flat, (inputs.T @ np.vstack([slopes, pushes])).ravel() + pull * flat

    zero = np.zeros(inputs.shape[1] * len(labels))
    found = minimize(objective, zero, jac=True, method="L-BFGS-B", options={"ftol": 1e-6, "maxiter": 200})
    change = found.x.reshape(-1, len(labels))
    weight = (basis @ change[:-1]).T
    return LinearHead(start.weight + weight, start.bias + BIAS_SCALE * change[-1] - weight @ centre)


def _basis(embeddings: Array, targets: Array) -> Array:
    """Scaled so that the clips' total variance is 1, and one `pull` means the same for every model."""
    means = ratio(targets.T @ embeddings, targets.sum(0)[:, None])
    within = embeddings - targets @ means
    variances, directions = np.linalg.eigh(within.T @ within / len(within))
    basis = directions / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + 1e-9)
    return np.asarray(basis / np.sqrt((embeddings @ basis).var(0).sum() + 1e-9))
