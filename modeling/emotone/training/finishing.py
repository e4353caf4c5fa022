"""What is done to the weights after the last epoch: averaging, offsets to the logits, and the temperature."""

import sys
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import SAFE_WEIGHTS_NAME

from emotone.labels import NEUTRAL
from emotone.models import NO_VOICE
from emotone.models.waveforms import batches_by_length
from emotone.training.clips import CachedClips, collate
from emotone.training.recipe import Recipe

TEMPERATURES = torch.logspace(-0.5, 1, 121)
# A pull towards 1 worth a few clips, so that a small validation set cannot choose an extreme.
PRIOR_CLIPS = 3
BATCH_SECONDS = 120


def average_weights(model: nn.Module, checkpoints: Sequence[Path]) -> None:
    """Give the model the mean of what these checkpoints trained, batch-norm statistics included."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    mean = {
        name: torch.zeros_like(tensor, device="cpu")
        for name, tensor in model.state_dict().items()
        if name not in frozen and tensor.is_floating_point()
    }
    for checkpoint in checkpoints:
        weights = load_file(checkpoint / SAFE_WEIGHTS_NAME)
        for name, tensor in mean.items():
            tensor += weights[name] / len(checkpoints)
    model.load_state_dict(mean, strict=False)


def neutral_offset(everyday_logits: Tensor, neutral: int, share: float) -> float:
    """What to add to neutral's logit, so that it wins on just that share of these clips."""
    rivals = everyday_logits.index_fill(1, torch.tensor([neutral]), -torch.inf).amax(1)
    return float((rivals - everyday_logits[:, neutral]).quantile(share))


def calibrate(model: Any, validation: CachedClips, recipe: Recipe) -> None:
    anchor = recipe.anchor
    for label, offset in recipe.calibration.offsets.items():
        if label == NO_VOICE:
            model.head.voice.bias.data -= offset
        else:
            model.head.emotion.bias.data[model.config.emotions.index(label)] += offset
    logits = emotion_logits(model, validation)
    everyday = [row for row, clip in enumerate(validation.clips) if anchor and clip.corpus in anchor.corpora]
    if anchor and anchor.called_neutral is not None:
        neutral = model.config.emotions.index(NEUTRAL)
        offset = neutral_offset(logits[everyday], neutral, anchor.called_neutral)
        print(f"The logit of {NEUTRAL} moves by {offset:+.2f}", file=sys.stderr)
        model.head.emotion.bias.data[neutral] += offset
        logits[:, neutral] += offset
    fitted = fit_temperature(logits, validation, set(everyday))
    model.config.calibration_temperature = round(fitted * recipe.calibration.softening, 3)


def fit_temperature(scores: Tensor, clips: CachedClips, left_out: Container[int] = ()) -> float:
    """The likeliest temperature, with every class of every corpus counting the same."""
    rows = [
        row
        for row, clip in enumerate(clips.clips)
        if 0 <= clip.target < clips.no_voice and row not in left_out
    ]
    if not rows:
        return 1.0
    cells = [(clips.clips[row].corpus, clips.clips[row].target) for row in rows]
    sizes = Counter(cells)
    weights = torch.tensor([1 / sizes[cell] / len(sizes) for cell in cells])
    # With votes, a score then estimates the share of raters who would give that label.
    logits, targets = scores[rows], clips.judged.get("votes", torch.from_numpy(clips.targets))[rows]
    losses = torch.stack(
        [F.cross_entropy(logits / t, targets, reduction="none") @ weights for t in TEMPERATURES]
    )
    best = (losses + PRIOR_CLIPS / len(rows) * TEMPERATURES.log().square()).argmin()
    return round(float(TEMPERATURES[best]), 3)


@torch.no_grad()
def emotion_logits(model: Any, clips: CachedClips) -> Tensor:
    """Raw, from the feature cache. The Trainer's own `predict` would wait for the other processes."""
    logits = torch.empty(len(clips), clips.no_voice)
    for rows in batches_by_length(clips.seconds.tolist(), BATCH_SECONDS):
        batch = collate([clips[row] for row in rows])
        inputs = (
            {name: x.to(model.device) for name, x in batch[key].items()} for key in ("features", "lengths")
        )
        logits[rows] = model.eval().forward_cached(*inputs).emotion_logits.cpu()
    return logits
