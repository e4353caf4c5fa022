"""The candidates of an adaptation: each is fitted on every fold, and the winner on all the training clips."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy.special import softmax

from emotone.checkpoint import load_model
from emotone.corpora import column, combine, take
from emotone.corpora.splits import deal, widest_groups
from emotone.errors import notify
from emotone.evaluation.metrics import Array
from emotone.labels import NEUTRAL, NO_VOICE, shared_name
from emotone.training.choosing import HEADS, NETWORKS, START, Candidate, Evidence
from emotone.training.finishing import fit_temperature
from emotone.training.linear_heads import LinearHead, fit_head
from emotone.training.ordinary_speech import moved, ordinary_embeddings
from emotone.training.recipe import Recipe
from emotone.training.run_folder import RunFolder
from emotone.training.trainer import is_main_process
from emotone.training.tuning import Tuned, Tuner

FOLDS = 3  # each costs a fine-tuning
VOICE_PULL = 0.1


class Base:
    """What a contest needs of the starting model as it was, before it took the user's labels."""

    def __init__(self, name: str) -> None:
        model, _ = load_model(name)
        self.config, self.head = model.config, _read(model.head.emotion)
        self.ordinary = ordinary_embeddings(model)

    def probabilities(self, embeddings: Array) -> Array:
        return np.asarray(softmax(self.head.logits(embeddings) / self.config.calibration_temperature, 1))


class Contest:
    """`table` has the training clips, then any validation clips, which are never trained on."""

    def __init__(
        self, recipe: Recipe, splits: Mapping[str, Dataset], emotions: list[str], folder: RunFolder
    ) -> None:
        self.recipe, self.emotions, self.folder, self.train = recipe, emotions, folder, splits["train"]
        self.table = combine(splits[split] for split in ("train", "validation") if split in splits)
        self.folds = _folds(self.train, len(self.table), recipe.seed)
        self.base, self.tuner = Base(str(recipe.base)), Tuner(recipe, emotions, self.train, folder)
        self.clips = self.tuner.cached(self.table)
        self.embeddings = self.tuner.embed(self.clips)
        self.speakers = widest_groups(self.table)

        # Clips of `no_voice`, and those that the mix leaves unlabelled, have no emotion to fit or to score.
        self.labels = np.r_[
            self.tuner.training_clips.targets[: len(self.train)], self.clips.targets[len(self.train) :]
        ]
        hard = self.labels[:, None] == np.arange(len(emotions))
        self.scored = hard.any(1)
        self.targets = np.asarray(self.clips.judged.get("votes", hard), np.float64)

        known = set(map(shared_name, self.base.config.emotions))
        knows_all = known >= set(map(shared_name, emotions))
        self.candidates = [*[START] * knows_all, *HEADS, *NETWORKS * (not recipe.head_only)]
        self.neutral = next((n for n, label in enumerate(emotions) if shared_name(label) == NEUTRAL), None)
        self._start = _read(self.tuner.model.head.emotion)
        self._whole: Tuned | None = None

    def cross_validate(self) -> Evidence:
        """For the `scored` clips."""
        logits = {candidate: np.zeros(self.targets.shape) for candidate in self.candidates}
        numbers = np.zeros(len(self.table), int)
        for number, (rows, held_out) in enumerate(self.folds, 1):
            _progress(f"Cross-validation: fold {number} of {len(self.folds)}")
            numbers[held_out] = number
            for candidate, head, embeddings in self._fit(self.candidates, rows, str(number)):
                logits[candidate][held_out] = head.logits(embeddings[held_out])
        return Evidence(logits, self.labels, self.targets, self.speakers, numbers).where(self.scored)

    def deliver(self, winner: Candidate, evidence: Evidence) -> tuple[Any, list[dict[str, float]]]:
        """The winner, fitted to all the training clips and calibrated, and the epochs that it took."""
        if winner != START:
            _progress(f"Fitting the winner to all {len(self.train)} training clips")
        ((_, head, _),) = self._fit([winner], np.arange(len(self.train)), "all")
        model, calibration = self.tuner.model, self.recipe.calibration
        _write(model.head.emotion, head)
        self._fit_voice(model, bool(winner.share))
        model.head.voice.bias.data -= calibration.offsets.get(NO_VOICE, 0)
        held_out = torch.zeros(self.targets.shape)
        held_out[self.scored] = torch.from_numpy(evidence.logits[winner]).float()
        fitted = fit_temperature(held_out, self.clips, set(np.flatnonzero(~self.scored)))
        model.config.calibration_temperature = round(fitted * calibration.softening, 3)
        return model, self._whole.epochs if winner.share and self._whole else []

    def _fit(
        self, candidates: Sequence[Candidate], rows: Array, fold: str
    ) -> Iterator[tuple[Candidate, LinearHead, Array]]:
        """Each candidate's last layer and every clip's embedding, while the model has its other weights."""
        labelled, tuned = rows[self.scored[rows]], None
        offsets = np.array([self.recipe.calibration.offsets.get(label, 0) for label in self.emotions])
        self.tuner.blend(self.tuner.old, 0)
        for candidate in candidates:
            head, embeddings = self._start, self.embeddings
            if candidate.share and len(labelled):
                tuned = tuned or self._tune(rows, fold)
                self.tuner.blend(tuned.weights, candidate.share)
                head, embeddings = _read(self.tuner.model.head.emotion), self.tuner.embed(self.clips)
            if candidate.pull and len(labelled):
                clips = embeddings[labelled], self.targets[labelled], self.speakers[labelled]
                head = fit_head(head, *clips, candidate.pull, self._ordinary(embeddings, rows))
            yield candidate, LinearHead(head.weight, head.bias + offsets), embeddings

    def _tune(self, rows: Array, fold: str) -> Tuned:
        if len(rows) < len(self.train):
            return self.tuner.tune(take(self.train, rows), self.folder.progress / f"fold-{fold}")
        self._whole = self._whole or self.tuner.tune(self.train, self.folder.progress / "fold-all")
        return self._whole

    def _ordinary(self, embeddings: Array, rows: Array) -> tuple[Array, int] | None:
        """The ordinary speech that the starting model calls neutral, as this network embeds it."""
        if self.neutral is None or (ordinary := self.base.ordinary) is None:
            return None
        ordinary = ordinary[self._start.logits(ordinary).argmax(1) == self.neutral]
        return moved(ordinary, self.embeddings[rows], embeddings[rows]), self.neutral

    def _fit_voice(self, model: Any, is_tuned: bool) -> None:
        """Fine-tuning has learned the clips without a voice. A head alone has yet to."""
        clips = self.tuner.training_clips
        voiceless = clips.targets == clips.no_voice
        is_news = voiceless[: len(self.train)].any() or not self.base.config.detects_voice
        if self.recipe.head_only:
            model.config.detects_voice = self.base.config.detects_voice
        elif voiceless.any() and is_news and not is_tuned:
            old = _read(model.head.voice)
            start = LinearHead(np.r_[old.weight, 0 * old.weight], np.r_[old.bias, 0])
            targets = np.eye(2)[voiceless.astype(int)]
            new = fit_head(start, self.tuner.embed(clips), targets, np.arange(len(clips)), VOICE_PULL)
            _write(model.head.voice, LinearHead(new.weight[:1] - new.weight[1:], new.bias[:1] - new.bias[1:]))


def _folds(train: Dataset, total: int, seed: int) -> list[tuple[Array, Array]]:
    """The rows to train on and to score. Validation clips, which follow the training clips, are one more."""
    digests = np.array(column(train, "digest"))
    parts = [rows for rows in deal(train, widest_groups(train), FOLDS, seed) if len(rows)]
    folds = [(np.flatnonzero(~np.isin(digests, digests[rows])), rows) for rows in parts]
    return folds + [(np.arange(len(train)), np.arange(len(train), total))] * (total > len(train))


def _read(layer: Any) -> LinearHead:
    return LinearHead(*(part.detach().cpu().double().numpy() for part in (layer.weight, layer.bias)))


def _write(layer: Any, head: LinearHead) -> None:
    layer.weight.data.copy_(torch.from_numpy(head.weight))
    layer.bias.data.copy_(torch.from_numpy(head.bias))


def _progress(message: str) -> None:
    if is_main_process():
        notify(message)
