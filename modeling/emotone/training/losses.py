"""Losses, one value for each clip, so that any way of batching gives the same mean."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def class_weights(targets: np.ndarray, classes: int) -> Tensor:
    """Inverse to each class's count, and 1 on average over the clips."""
    counts = np.bincount(targets[(targets >= 0) & (targets < classes)], minlength=classes)
    return torch.tensor(counts.sum() / np.count_nonzero(counts) / counts.clip(min=1), dtype=torch.float32)


def focal_loss(
    logits: Tensor, targets: Tensor, gamma: float, weights: Tensor | None = None, smoothing: float = 0
) -> Tensor:
    """-alpha_y (1 - p_y)^gamma log p_y. With gamma 0 and no weights it is the cross-entropy."""
    loss = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    if gamma:
        right = logits.softmax(-1).gather(1, targets[:, None])[:, 0]
        loss = loss * (1 - right).clamp(min=1e-8) ** gamma
    return loss if weights is None else loss * weights.to(loss.device)[targets]


def capped_loss(logits: Tensor, targets: Tensor, certainty: float) -> Tensor:
    """Zero once the target has that probability. Pushed further, a model learns the microphone instead."""
    return (F.cross_entropy(logits, targets, reduction="none") + math.log(certainty)).relu()


def score_distillation(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    student, teacher = ((scores / temperature).log_softmax(-1) for scores in (logits, teacher_logits))
    return F.kl_div(student, teacher, reduction="none", log_target=True).sum(-1) * temperature**2


def feature_distillation(embedding: Tensor, teacher_embedding: Tensor) -> Tensor:
    """Clips that are alike to the teacher should be alike to the student, whatever their two widths."""
    student, teacher = (F.normalize(x - x.mean(0), dim=-1) for x in (embedding, teacher_embedding))
    return (student @ student.T - teacher @ teacher.T).square().mean(-1)
