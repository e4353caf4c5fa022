"""The one Trainer, for every model: cached features in, a loss for each clip out."""

import math
import os
from itertools import islice
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader
from transformers import EvalPrediction, Trainer, TrainingArguments
from transformers.trainer_utils import PredictionOutput

from emotone.corpora import survey, take, waveforms
from emotone.errors import EmotoneError
from emotone.evaluation.concordance import agreement
from emotone.evaluation.metrics import score
from emotone.inference.pieces import sensitivity_for
from emotone.inference.torch_engine import runs_bfloat16
from emotone.models.hybrid_kernels import cpu_has_fast_bfloat16
from emotone.models.masking import valid_frames
from emotone.models.modeling_emotone import LOG_MEL
from emotone.training.augmentation import Augmenter
from emotone.training.cache import FeatureCache
from emotone.training.clips import UNLABELLED, CachedClips, EpochSampler, collate, trusted_labels
from emotone.training.distillation import Teacher
from emotone.training.recipe import Augmentation, Recipe
from emotone.training.run_folder import writing_weights

# Batches are padded to a multiple of this, because every new shape costs a compilation of kernels.
PADDING_SECONDS = 0.16
MOST_NOISE_CLIPS, SENSITIVITY_CLIPS = 1000, 600


class EmotionTrainer(Trainer):
    """A `Trainer` that takes the tables of `load_corpus` as they are.

    `args` governs the optimiser, the schedule and saving, as ever. `recipe` adds what they have no key
    for: the loss, augmentation, the mix of corpora and the precision.
    """

    loss_is_scaled_for_ga = True
    model: Any

    def __init__(
        self,
        model: Any,
        args: TrainingArguments,
        *,
        processing_class: Any,
        train_dataset: Dataset | None = None,
        eval_dataset: Dataset | None = None,
        recipe: Recipe | None = None,
        **kwargs: Any,
    ) -> None:
        self.recipe = recipe or Recipe(seed=args.seed)
        self.emotions: list[str] = model.config.emotions
        self.ratings: list[str] = model.config.ratings
        self.rating_scales = torch.tensor(list(model.rating_scales().values()))
        args.remove_unused_columns, args.label_names = False, ["labels"]
        # Stated, because a frozen parameter's absent gradient would otherwise be searched for at each step.
        args.ddp_find_unused_parameters = args.ddp_find_unused_parameters or False
        # One GPU for a process. DataParallel would multiply the batch, and `dtype` fails in its replicas.
        args._n_gpu = min(args.n_gpu, 1)
        kwargs.setdefault("compute_metrics", headline_metrics)
        super().__init__(
            model, args, collate, eval_dataset=eval_dataset, processing_class=processing_class, **kwargs
        )
        self.bfloat16 = args.bf16 or uses_bfloat16(self.recipe.precision, args.device)
        was_training = model.training
        if train_dataset is not None:
            # A few clips may not show all that a base model can detect.
            inherited = model.config.voice_sensitivity if self.recipe.base else 0.0
            model.config.voice_sensitivity = max(inherited, self._sensitivity(train_dataset))
        sensitivity = model.config.voice_sensitivity if self.recipe.find_voice else None
        self.cache = FeatureCache(model.eval(), processing_class, self.bfloat16, sensitivity)
        self.eval_dataset = None if eval_dataset is None else self.cached(eval_dataset)
        self.class_weights: Tensor | None = None
        self.augmenter: Augmenter | None = None
        self.teacher: Teacher | None = None
        self.learns_voice = False
        if train_dataset is not None:
            self._prepare_training(self.cached(train_dataset, training=True))
        model.train(was_training)
        torch.manual_seed(args.seed + args.process_index)

    def _sensitivity(self, table: Dataset) -> float:
        rows = np.flatnonzero(np.isin(trusted_labels(table, self.recipe.mix), self.emotions))
        sample, _ = survey(take(table, rows[:: len(rows) // SENSITIVITY_CLIPS + 1]))
        return sensitivity_for(clip for _, clip in waveforms(sample))

    def cached(self, table: Any, training: bool = False) -> CachedClips:
        if isinstance(table, CachedClips):
            return table
        with self.args.main_process_first(desc="caching features"):
            mix = self.recipe.mix if training else None
            return CachedClips(table, self.emotions, self.cache, mix, self.ratings)

    def _prepare_training(self, clips: CachedClips) -> None:
        self.train_dataset = self.clips = clips
        clips.anchors = self.recipe.anchor.corpora if self.recipe.anchor else ()
        if (clips.targets == UNLABELLED).all() and not self.recipe.distillation:
            raise EmotoneError(
                f"The clips are {', '.join(clips.table.features['label'].names)}, and the model says "
                f"{', '.join(self.emotions)}. Build it with the clips' labels."
            )
        noises = [clip.key for clip in clips.clips if clip.target == clips.no_voice][:MOST_NOISE_CLIPS]
        self.learns_voice = bool(noises)
        self.model.config.detects_voice |= self.learns_voice
        if self.recipe.distillation:
            with self.args.main_process_first(desc="running the teacher"):
                self.teacher = Teacher(self.recipe.distillation, self.model, self.cache)
                clips.add_teacher(self.teacher.cache)
        if self.recipe.class_weights:
            self.class_weights = class_weights(clips.targets, len(self.emotions))
        if self.recipe.augmentation != Augmentation(crop=self.recipe.augmentation.crop):
            if LOG_MEL not in self.cache.parts:
                raise EmotoneError(
                    "This model does not read the log-Mel, so of `augmentation` it takes only `crop`. "
                    "Remove the other keys, and set `degraded` under `mix` instead."
                )
            noise = torch.cat([self.cache.parts[LOG_MEL].read(key) for key in noises]) if noises else None
            self.augmenter = Augmenter(self.recipe.augmentation, noise, self.args.device)

    def get_train_dataloader(self) -> Any:
        size = self.args.train_batch_size
        order = EpochSampler(self.clips, self.recipe, size, lambda: int(self.state.epoch or 0))
        return self._loader(self.clips, order, size)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        clips = self.cached(self.eval_dataset if eval_dataset is None else eval_dataset)
        return self._loader(clips, clips.shortest_first(), self.args.eval_batch_size)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return self.get_eval_dataloader(test_dataset)

    def _loader(self, clips: CachedClips, order: Any, batch_size: int) -> Any:
        loader = DataLoader(
            clips,
            batch_size,
            sampler=order,
            collate_fn=collate,
            num_workers=self.args.dataloader_num_workers,
            pin_memory=self.args.dataloader_pin_memory,
            drop_last=self.args.dataloader_drop_last,
        )
        return self.accelerator.prepare(loader)

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> PredictionOutput:
        """Calibrated log-probabilities, in the order of the table's rows.

        For a model with ratings, `predictions` and `label_ids` are each a pair: those, and the ratings.
        """
        clips = self.cached(test_dataset)
        output: Any = super().predict(clips, *args, **kwargs)
        rows = np.argsort(clips.shortest_first())
        predictions, labels = (
            tuple(part[rows] for part in each) if self.ratings else each[rows] for each in output[:2]
        )
        return PredictionOutput(predictions, labels, output.metrics)

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> tuple[list[Any], int]:
        batches = list(islice(epoch_iterator, num_batches))
        # Every process has as many clips, because accelerate evens out the last batches.
        return batches, sum(len(batch["labels"]) for batch in batches)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().train(*args, **kwargs)
        except (RuntimeError, SafetensorError):
            if not self.control.should_save or self.control.should_evaluate:
                raise
            with writing_weights(self.args.output_dir):  # it was saving a checkpoint
                raise

    def floating_point_ops(self, inputs: Any) -> int:
        return 0

    def augmented(self, inputs: dict[str, Any], training: bool) -> dict[str, Any]:
        """The batch as the model gets it. With a log-Mel, `origins` says where each frame came from."""
        features, lengths, origins = dict(inputs["features"]), dict(inputs["lengths"]), None
        if training and self.augmenter:
            features[LOG_MEL], lengths[LOG_MEL], origins = self.augmenter(features[LOG_MEL], lengths[LOG_MEL])
        elif LOG_MEL in features:
            valid = valid_frames(features[LOG_MEL], lengths[LOG_MEL])
            origins = (valid.cumsum(1) * valid) - 1
        for name, frames in features.items():
            padding = -frames.shape[1] % round(
                PADDING_SECONDS * self.cache.parts[name].part.frames_per_second
            )
            features[name] = F.pad(frames, (0, 0, 0, padding))
        if origins is not None:
            origins = F.pad(origins, (0, padding), value=-1)
        return inputs | {"features": features, "lengths": lengths, "origins": origins}

    def compute_loss(
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        recipe, targets = self.recipe, inputs["labels"]
        inputs = self.augmented(dict(inputs), model.training)
        if recipe.head_only:  # or batch norms would go on moving their statistics
            for part in self.model.children():
                part.eval()
        with torch.autocast(self.args.device.type, torch.bfloat16, self.bfloat16 and model.training):
            output = model(cached=(inputs["features"], inputs["lengths"]))
        voiced = targets != len(self.emotions)
        labelled = voiced & (targets != UNLABELLED)
        loss = labelled * focal_loss(
            output.emotion_logits,
            inputs.get("votes", targets * labelled),
            recipe.focal_gamma,
            self.class_weights,
            recipe.label_smoothing,
        )
        if recipe.anchor:
            enough = capped_loss(output.emotion_logits, targets * labelled, recipe.anchor.certainty)
            loss = torch.where(inputs["anchors"], labelled * enough, loss)
        if self.teacher and "teacher_features" in inputs:
            (scores, inner), share = self.teacher.loss(output, inputs, voiced), self.teacher.settings.scores
            loss = loss * (1 - share) + scores * torch.where(labelled, share, 1) + inner
        if self.ratings:
            mean, deviation = self.rating_scales.to(targets.device).T
            given, rated = ((each - mean) / deviation for each in (output.ratings, inputs["ratings"]))
            loss = loss + recipe.rating_weight * concordance_loss(given, rated)
        presence = F.binary_cross_entropy_with_logits(output.voice_logit, voiced.float(), reduction="none")
        total = (loss + presence * self.learns_voice).sum() / (num_items_in_batch or len(targets))
        if model.training and not total.isfinite():
            raise EmotoneError(
                f"The loss became {total.item()} at step {self.state.global_step + 1}. "
                "Lower learning_rate, or set max_gradient_norm=1 or precision=float32."
            )
        return (total, output) if return_outputs else total

    def prediction_step(self, model: nn.Module, inputs: Any, *_: Any, **__: Any) -> tuple[Tensor, Any, Any]:
        inputs = self._prepare_inputs(inputs)
        with torch.no_grad():
            loss, output = self.compute_loss(model, inputs, return_outputs=True)
        if self.ratings:
            return loss, (output.log_probabilities, output.ratings), (inputs["labels"], inputs["ratings"])
        return loss, output.log_probabilities, inputs["labels"]


def headline_metrics(prediction: EvalPrediction) -> dict[str, float]:
    given: Any = prediction.predictions
    wanted: Any = prediction.label_ids
    metrics = {}
    if isinstance(given, tuple):
        (given, ratings), (wanted, rated) = given, wanted
        pairs = [
            (ours, theirs) for ours, theirs in zip(rated.T, ratings.T, strict=True) if np.isfinite(ours).any()
        ]
        if pairs:
            metrics["ccc"] = float(np.mean([agreement(*pair)["ccc"] for pair in pairs]))
    if (known := np.asarray(wanted) != UNLABELLED).any():
        scores = score(np.asarray(wanted)[known], np.exp(np.asarray(given)[known]))
        metrics |= {name: scores[name] for name in ("ua", "wa", "macro_f1")}
    return metrics


def class_weights(targets: np.ndarray, classes: int) -> Tensor:
    """Inverse to each class's count, and 1 on average over the clips."""
    counts = np.bincount(targets[(targets >= 0) & (targets < classes)], minlength=classes)
    return torch.tensor(counts.sum() / np.count_nonzero(counts) / counts.clip(min=1), dtype=torch.float32)


def focal_loss(
    logits: Tensor, targets: Tensor, gamma: float, weights: Tensor | None = None, smoothing: float = 0
) -> Tensor:
    """-alpha_y (1 - p_y)^gamma log p_y. With gamma 0 and no weights it is the cross-entropy.

    `targets` are the labels' numbers, or their shares of the votes, over which p and alpha are averaged.
    """
    loss = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    shares = targets if targets.ndim == 2 else F.one_hot(targets, logits.shape[1]).to(loss.dtype)
    if gamma:
        loss = loss * (1 - (logits.softmax(-1) * shares).sum(1)).clamp(min=1e-8) ** gamma
    return loss if weights is None else loss * (shares * weights.to(loss.device)).sum(1)


def concordance_loss(given: Tensor, rated: Tensor) -> Tensor:
    """Each clip's part of 1 - CCC, summed over `(clips, ratings)` that are standardised. NaN is no rating.

    1 - CCC is the mean squared error over the sum of both variances and the means' squared difference. The
    raters' mean and variance are taken from all the training clips, as 0 and 1, since those of a small
    batch, or of one whose clips are of like length, are far off. That leaves 1 + the mean of `given`^2.
    """
    known = ~rated.isnan()
    spread = 1 + (given.square() * known).sum(0) / known.sum(0).clamp(min=1)
    return ((given - rated.nan_to_num()).square() * known / spread).sum(1)


def capped_loss(logits: Tensor, targets: Tensor, certainty: float) -> Tensor:
    """Zero once the target has that probability. Pushed further, a model learns the microphone instead."""
    return (F.cross_entropy(logits, targets, reduction="none") + math.log(certainty)).relu()


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 where the hardware has it, and float32 where it would be emulated."""
    if precision != "auto":
        return precision == "bfloat16" and runs_bfloat16(device)
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and cpu_has_fast_bfloat16()


def is_main_process() -> bool:
    """False in all but the first of the processes that `accelerate launch` starts."""
    return int(os.environ.get("RANK", "0")) == 0
