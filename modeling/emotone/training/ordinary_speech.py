"""Where ordinary speech lies among a bundled model's embeddings, so that adaptation can keep it neutral.

A user's neutral clips cannot stand in for it: they share a room, a language and a few voices.
`python -m research.embed_ordinary_speech` writes the file.
"""

from pathlib import Path
from typing import Any

import numpy as np

from emotone.evaluation.metrics import Array
from emotone.models.hybrid_backbones import weights_digest

EMBEDDINGS = Path(__file__).with_name("ordinary_speech.npz")


def network_digest(model: Any) -> str:
    """Of all but the head, so that a copy of a bundled model is known, even with other labels."""
    weights = sorted(model.state_dict().items())
    return weights_digest(x for name, x in weights if x.is_floating_point() and not name.startswith("head."))


def ordinary_embeddings(model: Any) -> Array | None:
    with np.load(EMBEDDINGS) as saved:
        known = [name for name in saved if saved[name].shape[1] == model.head.emotion.in_features]
        digest = network_digest(model) if known else ""
        return saved[digest].astype(np.float64) if digest in known else None


def moved(ordinary: Array, old: Array, new: Array) -> Array:
    """Where a fine-tuned network would put them: a ridge regression on how it moved the user's clips."""
    centre, shift = old.mean(0), new - old
    scatter = (old - centre).T @ (old - centre)
    ridge = (scatter.trace() / len(old) + 1e-9) * np.eye(len(scatter))
    slopes = np.linalg.solve(scatter + ridge, (old - centre).T @ shift)
    return np.asarray(ordinary + shift.mean(0) + (ordinary - centre) @ slopes)
