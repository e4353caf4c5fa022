"""The training loop. Several learners share each of the teachers' batches, which cost far the most."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from emotone.audio import SAMPLING_RATE
from emotone.files import write_json
from emotone.models.waveforms import batches_by_length
from emotone.training import Recipe
from research.distil.learners import Learner, Lesson, hear, load_learner
from research.distil.pack import read_audio
from research.distil.voices import STEP, VoiceMaker, Voices

USES, LESSONS_KEPT = 3, 120  # how often a batch of the teachers' is used, and among how many it is drawn
REPORTS, TRIALS = 12, 3
HISTORY, ANSWERS = "history.json", "answers.npy"
LONGEST_TRIAL, TRIAL_BATCH = 8 * SAMPLING_RATE, 400 * SAMPLING_RATE
Teachers = list[tuple[Any, Any]]


@torch.no_grad()
def teach(teachers: Teachers, voices: Voices) -> Lesson:
    """The mean of their scores, and their frames side by side."""
    outputs = [hear(*teacher, voices.waveforms) for teacher in teachers]
    frames = [F.avg_pool1d(output.frames.mT, 2).mT.half() for output in outputs]
    shortest = min(each.shape[1] for each in frames)
    logits = torch.stack([output.emotion_logits for output in outputs]).mean(0)
    return Lesson(voices, logits, torch.cat([each[:, :shortest] for each in frames], dim=2))


def lessons(teachers: Teachers, maker: VoiceMaker) -> Iterator[Lesson]:
    kept: deque[Lesson] = deque(maxlen=LESSONS_KEPT)
    for voices in maker:
        kept.append(teach(teachers, voices) if teachers else Lesson(voices))
        yield kept[-1]
        if teachers:
            yield from (kept[index] for index in maker.rng.integers(len(kept), size=USES - 1))


@torch.no_grad()
def answers(model: Any, extractor: Any, trial: Path) -> np.ndarray:
    """The logits of each emotion and of a voice, for each trial clip. They are for comparing recipes."""
    clips, audio = read_audio(trial)
    audio, sizes = audio.to(model.device), clips["samples"].clip(upper=LONGEST_TRIAL).tolist()
    found = np.zeros((len(clips), len(model.config.emotions) + 1), "f4")
    for rows in batches_by_length(sizes, TRIAL_BATCH, padding=0.3):
        excerpts = [audio[clips["start"][row] :][: sizes[row]] / 2**15 for row in rows]
        samples = torch.tensor([sizes[row] for row in rows], device=model.device)
        output = hear(model.eval(), extractor, pad_sequence(excerpts, batch_first=True), samples)
        found[rows] = torch.column_stack([output.emotion_logits, output.voice_logit]).cpu()
    return found


def train_learners(
    recipes: list[Recipe], teacher_folders: list[Path], output: Path, device: str, seconds: float | None
) -> None:
    """From within a pack. The first recipe says what all of them hear, and for how many steps.

    With `seconds`, the schedule follows the clock instead, and the history says how many steps that was.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles anew for every shape
    teachers = [(model.to(device), extractor) for model, extractor in map(load_learner, teacher_folders)]
    width = sum(list(model.streams().values())[-1].width for model, _ in teachers)
    learners = [Learner(recipe, width, device) for recipe in recipes]
    first, (clips, audio) = recipes[0], read_audio(Path("train"))
    maker = VoiceMaker(clips, audio.to(device), first, first.labels)
    began, reports, source = time.monotonic(), 0, lessons(teachers, maker)
    for step in count(1):
        progress = min((time.monotonic() - began) / seconds if seconds else step / first.steps, 1)
        lesson, padded = next(source), maker.rng.random() < first.augmentation.silence
        before, after = (3 * STEP * maker.rng.integers(3, size=2) * padded).tolist()
        waveforms = maker.through_channels(lesson.voices, before, after)
        for learner in learners:
            learner.learn(lesson, waveforms, before, progress)
        if int(progress * REPORTS) > reports:
            reports = int(progress * REPORTS)
            for learner in learners:
                _report(
                    learner,
                    time.monotonic() - began,
                    output / learner.recipe.name,
                    reports % (REPORTS // TRIALS) == 0,
                )
        if progress == 1:
            return


def _report(learner: Learner, elapsed: float, folder: Path, tried: bool) -> None:
    loss, history = float(torch.stack(learner.losses).mean()), learner.history
    seconds = round(elapsed - sum(each["seconds"] for each in history), 1)
    history.append(
        {"epoch": len(history) + 1, "steps": learner.steps, "loss": round(loss, 4), "seconds": seconds}
    )
    learner.losses.clear()
    print(f"{folder.name}, step {learner.steps}: loss {loss:.3f} after {elapsed:.0f} s", file=sys.stderr)
    if tried:
        learner.save(folder)
        write_json(folder / HISTORY, history)
        np.save(folder / ANSWERS, answers(learner.model, learner.extractor, Path("trial")))
