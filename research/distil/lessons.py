"""The training loop. Several students share each of the teacher's batches, which cost far the most."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from emotone.checkpoint import RECIPE, load_model, network_kind
from emotone.files import write_json
from emotone.models import EmotionOutput, HybridForAudioClassification
from emotone.models.feature_extraction_hybrid import front_end_on
from emotone.models.feature_extraction_seteab import log_mel_on
from emotone.models.hybrid_frames import average_frames
from emotone.models.hybrid_fusion import Standardiser
from emotone.training import load_recipe
from emotone.training.distillation import Imitation, score_distillation
from emotone.training.schedule import make_optimizer
from emotone.training.trainer import capped_loss
from research.distil.pack import read_audio, read_teacher
from research.distil.voices import STEP, VoiceMaker, Voices

USES, LESSONS_KEPT = 3, 90  # how often a batch of the teacher's is used, and among how many it is drawn
TARGET_HOP = 1280  # samples to each of the teacher's frames that a student predicts
REPORTS, STEPS_TO_STANDARDISE = 20, 100


class Lesson(NamedTuple):
    voices: Voices
    logits: Tensor
    frames: Tensor


@torch.no_grad()
def teach(teacher: HybridForAudioClassification, voices: Voices) -> Lesson:
    batch = _hybrid_inputs(voices.waveforms)
    with torch.autocast(teacher.device.type, torch.bfloat16):
        features, lengths = teacher.run_frozen(batch)
        logits = teacher.forward_cached(features, lengths).logits
    frames, _ = average_frames(features["acoustic"], lengths["acoustic"], 2)
    return Lesson(voices, logits[:, :-1], frames.half())


def _hybrid_inputs(waveforms: Tensor) -> dict[str, Tensor]:
    samples = torch.full(waveforms.shape[:1], waveforms.shape[1], device=waveforms.device)
    return front_end_on(waveforms.device, 80)(waveforms, samples)


def lessons(teacher: HybridForAudioClassification, maker: VoiceMaker) -> Iterator[Lesson]:
    kept: deque[Lesson] = deque(maxlen=LESSONS_KEPT)
    for voices in maker:
        kept.append(teach(teacher, voices))
        yield kept[-1]
        yield from (kept[index] for index in maker.rng.integers(len(kept), size=USES - 1))


class Student:
    def __init__(self, folder: Path, teacher: HybridForAudioClassification) -> None:
        self.name, self.recipe = folder.name, load_recipe(folder / RECIPE)
        self.model = model = load_model(folder)[0].requires_grad_(True).train()
        model.imitation = Imitation(model.frame_width, teacher.acoustic.width)
        model.to(teacher.device)
        self.optimizer, self.schedule = make_optimizer(model, self.recipe, 1, self.recipe.steps, True)
        self.losses: list[Tensor] = []

    def learn(self, lesson: Lesson, waveforms: Tensor, before: int) -> None:
        with torch.autocast(waveforms.device.type, torch.bfloat16):
            loss = self._loss(self._run(waveforms), lesson, before)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.max_gradient_norm or torch.inf)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.detach())
        if self.schedule.last_epoch == STEPS_TO_STANDARDISE:  # or asking each time would make the GPU wait
            for module in self.model.modules():
                if isinstance(module, Standardiser):
                    module.eval()

    def _run(self, waveforms: Tensor) -> EmotionOutput:
        if network_kind(self.model.config) == "compact":
            return self.model(**_hybrid_inputs(waveforms))
        return self.model(log_mel_on(waveforms.device)(waveforms, None, self.model.config.normalization))

    def _loss(self, output: EmotionOutput, lesson: Lesson, before: int) -> Tensor:
        recipe, voices, imitation = self.recipe, lesson.voices, self.model.imitation
        settings, logits, targets = recipe.distillation, output.emotion_logits, voices.targets.clamp(min=0)
        labelled = torch.where(
            voices.anchors,
            capped_loss(logits, targets, recipe.anchor.certainty),
            F.cross_entropy(logits, targets, reduction="none", label_smoothing=recipe.label_smoothing),
        )
        share = (1 - settings.scores) * (voices.trusted & (voices.targets >= 0))
        scores = score_distillation(logits, lesson.logits, settings.temperature)
        ours = F.avg_pool1d(output.frames.mT, 2).mT[:, before // TARGET_HOP :][:, : lesson.frames.shape[1]]
        theirs = lesson.frames[:, : ours.shape[1]].float()
        matched = torch.ones_like(theirs[..., 0], dtype=torch.bool)
        frames = imitation(ours, imitation.standardiser(theirs, matched.sum(1)), matched)
        emotion = share * labelled + (1 - share) * scores + settings.frames * frames
        presence = F.binary_cross_entropy_with_logits(output.voice_logit, voices.voiced.float())
        return (emotion * voices.voiced).mean() + presence

    def save(self, output: Path, history: list[dict[str, float]]) -> None:
        state = self.model.state_dict().items()
        weights = {
            key: x.half() if x.is_floating_point() else x for key, x in state if "imitation" not in key
        }
        save_file(weights, output / f"{self.name}.safetensors")
        write_json(output / f"{self.name}.json", history)


def train_students(pack: Path, output: Path, device: str) -> None:
    """The first student's recipe says what all of them hear, and for how many steps."""
    teacher = read_teacher(pack / "teacher").to(device)
    students = [Student(folder, teacher) for folder in sorted((pack / "students").iterdir())]
    recipe, (clips, audio) = students[0].recipe, read_audio(pack)
    torch.manual_seed(recipe.seed)
    maker = VoiceMaker(clips, audio.to(device), recipe, teacher.config.emotions)
    histories: dict[str, list[dict[str, float]]] = {student.name: [] for student in students}
    output.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    for step, lesson in zip(range(1, recipe.steps + 1), lessons(teacher, maker), strict=False):
        padded = maker.rng.random() < recipe.augmentation.silence
        before, after = (STEP * maker.rng.integers(7, size=2) * padded).tolist()
        waveforms = maker.through_channels(lesson.voices, before, after)
        for student in students:
            student.learn(lesson, waveforms, before)
        if step % max(recipe.steps // REPORTS, 1) == 0 or step == recipe.steps:
            seconds, began = time.monotonic() - began, time.monotonic()
            for student in students:
                history, loss = histories[student.name], float(torch.stack(student.losses).mean())
                history.append({"epoch": len(history) + 1, "loss": round(loss, 4), "seconds": seconds})
                student.losses.clear()
                student.save(output, history)
                print(f"{student.name}, step {step}: loss {loss:.3f}, {seconds:.1f} s", file=sys.stderr)
