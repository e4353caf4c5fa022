"""A model that learns on the GPU: how it hears waveforms, its loss, and the folder that it leaves."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from emotone.checkpoint import RECIPE, TRAINED, network_kind
from emotone.files import write_text
from emotone.models import EmotionOutput
from emotone.models.hybrid_frames import average_frames, clear_padding
from emotone.models.hybrid_fusion import Standardiser
from emotone.models.hybrid_updates import apply_updates, save_updates
from emotone.models.log_mel import HOP
from emotone.training import Recipe, load_recipe
from emotone.training.building import build_model
from emotone.training.distillation import Imitation, score_distillation
from emotone.training.schedule import make_optimizer
from emotone.training.trainer import capped_loss
from research.distil.voices import Voices

UPDATES = "updates.safetensors"
TARGET_HOP = 1280  # samples to each of a teacher's frames that a student predicts
STEPS_TO_STANDARDISE = 30
NARROWEST_UPDATED = 256


class Lesson(NamedTuple):
    voices: Voices
    logits: Tensor | None = None
    frames: Tensor | None = None


class LowRank(nn.Module):
    """LoRA as a change to the weight itself, which also reaches the convolutions of width one."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        self.left = nn.Parameter(torch.zeros(len(weight), rank))
        self.right = nn.Parameter(torch.randn(rank, weight.shape[1]) / weight.shape[1] ** 0.5)

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.left @ self.right).view_as(weight)


def hear(model: Any, extractor: Any, waveforms: Tensor, samples: Tensor | None = None) -> EmotionOutput:
    """With gradients through a hybrid's backbones, and the last stream's `frames` at 25 a second."""
    if samples is None:
        samples = torch.full(waveforms.shape[:1], waveforms.shape[1], device=waveforms.device)
    batch = extractor.extract(waveforms, samples)
    with torch.autocast(waveforms.device.type, torch.bfloat16), parametrize.cached():
        if network_kind(model.config) != "hybrid":
            return model(**batch)
        inputs = {
            "semantic": (batch["input_features"], samples // HOP),
            "acoustic": (batch["input_values"], samples),
        }
        streams = {}
        for name, stream in model.streams().items():
            frames, lengths = stream.frozen(*inputs[name], model.kernels)
            streams[name] = average_frames(clear_padding(frames, lengths), lengths, 2 // stream.stride)
        output = model.fuse(streams, streams[name][0])
    output["frames"] = streams[name][0]
    return output


def load_learner(folder: Path, recipe: Recipe | None = None) -> tuple[Any, Any]:
    """A finished learner as an ordinary model in evaluation mode, and its extractor."""
    recipe = recipe or load_recipe(folder / RECIPE)
    model, extractor = build_model(recipe, recipe.labels)
    if (folder / UPDATES).exists() and not model.config.backbone_updates:
        apply_updates(model, str(folder / UPDATES))
    model.load_state_dict(model.state_dict() | load_file(folder / TRAINED))
    return model.eval(), extractor


class Learner:
    def __init__(self, recipe: Recipe, imitated_width: int, device: str) -> None:
        self.recipe = recipe
        self.model, self.extractor = model, _ = build_model(recipe, recipe.labels)
        self.stored = list(model.trained_state())
        self.updates: dict[str, LowRank] = {}
        for name, layer in list(model.named_modules()) if recipe.lora else []:
            is_matrix = isinstance(layer, nn.Linear | nn.Conv1d) and layer.weight[0, 0].numel() == 1
            if is_matrix and "backbone" in name and min(layer.weight.shape[:2]) >= NARROWEST_UPDATED:
                self.updates[f"{name}.weight"] = update = LowRank(layer.weight, recipe.lora.rank)
                parametrize.register_parametrization(layer, "weight", update, unsafe=True)
        if recipe.distillation and recipe.distillation.frames:
            width = model.frame_width or list(model.streams().values())[-1].width
            model.imitation = Imitation(width, imitated_width)
        model.to(device).train()
        self.optimizer, self.schedule = make_optimizer(model, recipe, 1, recipe.steps, True)
        self.losses: list[Tensor] = []
        self.history: list[dict[str, float]] = []
        self.steps = 0

    def learn(self, lesson: Lesson, waveforms: Tensor, before: int, progress: float) -> None:
        """`progress`, from 0 to 1, places the step in the schedule."""
        self.schedule.last_epoch = int(progress * self.recipe.steps)
        self.schedule.step()
        self.model.train()
        for module in self.model.modules() if self.steps >= STEPS_TO_STANDARDISE else []:
            if isinstance(module, Standardiser):  # or asking it each time would make the GPU wait
                module.eval()
        loss = self._loss(hear(self.model, self.extractor, waveforms), lesson, before)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.max_gradient_norm or torch.inf)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.detach())
        self.steps += 1

    def _loss(self, output: EmotionOutput, lesson: Lesson, before: int) -> Tensor:
        recipe, voices = self.recipe, lesson.voices
        logits, targets = output.emotion_logits, voices.targets.clamp(min=0)
        labelled = torch.where(
            voices.anchors,
            capped_loss(logits, targets, recipe.anchor.certainty),
            F.cross_entropy(logits, targets, reduction="none", label_smoothing=recipe.label_smoothing),
        )
        has_label = voices.trusted & (voices.targets >= 0)
        if taught := recipe.distillation:
            share = (1 - taught.scores) * has_label
            emotion = share * labelled + (1 - share) * score_distillation(
                logits, lesson.logits, taught.temperature
            )
            if taught.frames:
                emotion = emotion + taught.frames * self._imitate(output.frames, lesson.frames, before)
        else:
            emotion = labelled * has_label
        presence = F.binary_cross_entropy_with_logits(output.voice_logit, voices.voiced.float())
        return (emotion * voices.voiced).mean() + presence

    def _imitate(self, frames: Tensor, theirs: Tensor, before: int) -> Tensor:
        ours = F.avg_pool1d(frames.mT, 2).mT[:, before // TARGET_HOP :][:, : theirs.shape[1]]
        theirs, imitation = theirs[:, : ours.shape[1]].float(), self.model.imitation
        matched = torch.ones_like(theirs[..., 0], dtype=torch.bool)
        with torch.autocast(frames.device.type, torch.bfloat16):
            return imitation(ours, imitation.standardiser(theirs, matched.sum(1)), matched)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        state = self.model.state_dict()
        weights = {
            key: state[key].half() if state[key].is_floating_point() else state[key] for key in self.stored
        }
        save_file({key: weight.contiguous() for key, weight in weights.items()}, folder / TRAINED)
        if self.updates:
            save_updates(
                {name: (each.left, each.right) for name, each in self.updates.items()}, folder / UPDATES
            )
        write_text(folder / RECIPE, self.recipe.to_yaml())
