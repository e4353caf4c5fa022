"""Learning from a teacher, which gets the same excerpts through its own cached features.

Its targets are model-labelled.
"""

from collections.abc import Mapping
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.nn import functional as F

from emotone.checkpoint import load_model, locate
from emotone.errors import EmotoneError
from emotone.evaluation.overlap import TrainingData
from emotone.models import EmotionOutput
from emotone.models.hybrid_fusion import Standardiser
from emotone.models.log_mel import FRAMES_PER_SECOND
from emotone.models.masking import mean_over_time
from emotone.training.cache import FeatureCache
from emotone.training.recipe import Distillation

# A clip's mean holds about this part of its frames' variance, and is what a classifier reads.
MEANS_SHARE = 1 / 6


def check_teacher_unseen(teacher: str, splits: Mapping[str, Dataset]) -> None:
    if "test" in splits:
        trained_on = TrainingData.of(locate(teacher)).contains(splits["test"], validation_counts=False)
        if leaked := int(trained_on.sum()):
            raise EmotoneError(
                f"The teacher {teacher} was trained on {leaked} of these test clips. "
                "Train it on the same splits."
            )


class Imitation(nn.Module):
    """Predicts a teacher's frames from a student's. It trains within the student, and is then dropped."""

    def __init__(self, student_width: int, teacher_width: int) -> None:
        super().__init__()
        self.head = nn.Linear(student_width, teacher_width)
        self.standardiser = Standardiser(teacher_width)

    def forward(self, frames: Tensor, targets: Tensor, matched: Tensor) -> Tensor:
        """Each clip's squared error, of its `matched` frames and of their mean."""
        errors = self.head(frames).float() - targets
        weights = matched[..., None] + 1e-6
        each = mean_over_time(errors.square().mean(2, keepdim=True), weights)[:, 0]
        return (each + mean_over_time(errors, weights).square().mean(1) / MEANS_SHARE) * matched.any(1)


class Teacher:
    def __init__(self, settings: Distillation, student: Any, student_cache: FeatureCache) -> None:
        model, extractor = load_model(settings.teacher)
        if lacking := sorted(set(student.config.emotions) - set(model.config.emotions)):
            raise EmotoneError(
                f"The teacher {settings.teacher} does not know {', '.join(lacking)}. "
                "Leave them out of `labels`."
            )
        self.settings, self.model, self.student = settings, model.to(student_cache.device), student
        self.columns = [model.config.labels.index(emotion) for emotion in student.config.emotions]
        self.cache = FeatureCache(self.model, extractor, student_cache.bfloat16, student_cache.sensitivity)
        self.imitated = list(self.cache.parts.values())[-1].part  # a hybrid's acoustic stream
        if settings.frames:
            if student.frame_width is None or self.cache.preprocessing != student_cache.preprocessing:
                raise EmotoneError(
                    "distillation.frames needs a SETEAB or a compact model as the student, and a teacher "
                    "that trims audio as the student does. Set it to 0."
                )
            student.imitation = Imitation(student.frame_width, self.imitated.width).to(student_cache.device)

    def dismiss(self) -> None:
        if self.settings.frames:
            del self.student.imitation

    def loss(self, output: Any, inputs: Mapping[str, Any], voiced: Tensor) -> tuple[Tensor, Tensor]:
        """For each clip, the loss of the student's scores, and the weighted one of its features."""
        settings, features, lengths = self.settings, inputs["teacher_features"], inputs["teacher_lengths"]
        with torch.autocast(voiced.device.type, torch.bfloat16, self.cache.bfloat16):
            with torch.no_grad():
                taught = self.model.forward_cached(features, lengths)
            inner = torch.zeros_like(output.voice_logit)
            if settings.frames:
                name = self.imitated.name
                inner = settings.frames * self._imitate(
                    output, features[name], lengths[name], inputs["origins"]
                )
        if settings.features:
            likeness = feature_distillation(output.embedding[voiced], taught.embedding[voiced])
            inner = inner + settings.features * torch.zeros_like(inner).masked_scatter(voiced, likeness)
        scores = score_distillation(
            output.emotion_logits, taught.logits[:, self.columns], settings.temperature
        )
        return scores * voiced, inner * voiced

    def _imitate(self, output: EmotionOutput, theirs: Tensor, lengths: Tensor, origins: Tensor) -> Tensor:
        """`origins` gives the log-Mel frame that each augmented one came from, or -1. Frames go in pairs."""
        assert output.frames is not None
        hop, pairs = round(origins.shape[1] / output.frames.shape[1]), output.frames.shape[1] // 2
        origins = origins[:, hop // 2 :: hop][:, : 2 * pairs]
        rows = (origins * self.imitated.frames_per_second / FRAMES_PER_SECOND).long()
        rows = rows.clamp(min=0).minimum(lengths[:, None] - 1)
        rows = rows + theirs.shape[1] * torch.arange(len(rows), device=rows.device)[:, None]
        first, second = (theirs.flatten(0, 1)[rows[:, side::2]] for side in (0, 1))
        matched = (origins[:, ::2] >= 0) & (origins[:, 1::2] >= 0)
        imitation = self.student.imitation
        targets = imitation.standardiser((first.float() + second) / 2, matched.sum(1).clamp(min=1))
        ours = (output.frames[:, : 2 * pairs : 2] + output.frames[:, 1 : 2 * pairs : 2]) / 2
        loss: Tensor = imitation(ours, targets, matched)
        return loss


def score_distillation(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    student, teacher = ((scores / temperature).log_softmax(-1) for scores in (logits, teacher_logits))
    return F.kl_div(student, teacher, reduction="none", log_target=True).sum(-1) * temperature**2


def feature_distillation(embedding: Tensor, teacher_embedding: Tensor) -> Tensor:
    """Clips that are alike to the teacher should be alike to the student, whatever their two widths."""
    student, teacher = (F.normalize(x - x.mean(0), dim=-1) for x in (embedding, teacher_embedding))
    return (student @ student.T - teacher @ teacher.T).square().mean(-1)
