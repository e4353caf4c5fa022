"""Fine-tuning a base model on some of the clips, and blending the result with the weights that it had."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from transformers import IntervalStrategy, PrinterCallback

from emotone.evaluation.metrics import Array
from emotone.models.waveforms import batches_by_length
from emotone.training.building import build_model
from emotone.training.clips import GENERATED, CachedClips, collate
from emotone.training.finishing import BATCH_SECONDS
from emotone.training.recipe import Recipe
from emotone.training.run import EpochProgress, history
from emotone.training.run_folder import Checkpoints, RunFolder, saving_only_what_trains
from emotone.training.schedule import set_schedule, training_arguments
from emotone.training.trainer import EmotionTrainer

SOUNDS_IN_AN_EPOCH = 30  # or hundreds of generated sounds would set the cost of a fold of twenty clips


class Tuned(NamedTuple):
    weights: dict[str, Tensor]
    epochs: list[dict[str, float]]


class FoldTrainer(EmotionTrainer):
    def _sensitivity(self, table: Dataset) -> float:
        """Every fold keeps the model's, which was measured on all the clips, and so reads one cache."""
        return 0.0


class Tuner:
    """One model, set up for the training clips, which takes the weights of each blend in turn."""

    def __init__(self, recipe: Recipe, emotions: list[str], train: Dataset, folder: RunFolder) -> None:
        self.recipe = recipe
        self.model, self.extractor = build_model(recipe, emotions)
        self.old = _moving_weights(self.model)
        trainer = self._trainer(EmotionTrainer, self.model, train, folder)
        self.cached, self.training_clips = trainer.cached, trainer.clips

    def tune(self, table: Dataset, folder: Path) -> Tuned:
        """Train from the base's weights. `folder` keeps the last epoch, to resume from."""
        self.blend(self.old, 0)
        # A copy, since a Trainer leaves hooks on its model. It shares what is frozen.
        frozen = {id(weight): weight for weight in self.model.parameters() if not weight.requires_grad}
        model, run = copy.deepcopy(self.model, frozen), RunFolder(folder)
        trainer = self._trainer(FoldTrainer, model, table, run)
        set_schedule(trainer, run)
        saved = run.checkpoints()
        with saving_only_what_trains(model):
            trainer.train(resume_from_checkpoint=str(saved[-1]) if saved else None)
        trainer.accelerator.wait_for_everyone()
        return Tuned(_moving_weights(model), history(trainer.state))

    def blend(self, new: dict[str, Tensor], share: float) -> None:
        """Go that share of the way from the base's weights to these."""
        weights = {name: old.lerp(new[name], share) for name, old in self.old.items()}
        self.model.load_state_dict(weights, strict=False)

    @torch.no_grad()
    def embed(self, clips: CachedClips) -> Array:
        vectors: dict[int, Tensor] = {}
        for rows in batches_by_length(clips.seconds.tolist(), BATCH_SECONDS):
            batch = collate([clips[row] for row in rows])
            inputs = [
                {name: part.to(self.model.device) for name, part in batch[key].items()}
                for key in ("features", "lengths")
            ]
            vectors.update(zip(rows, self.model.eval()(cached=inputs).embedding.cpu(), strict=True))
        return np.array([vectors[row].numpy() for row in range(len(clips))], np.float64)

    def _trainer(
        self, kind: type[EmotionTrainer], model: Any, table: Dataset, run: RunFolder
    ) -> EmotionTrainer:
        recipe, drawn = self.recipe, len(table) + SOUNDS_IN_AN_EPOCH * (GENERATED in self.recipe.mix)
        length = {
            "epochs": recipe.epochs or recipe.fold_epochs,
            "clips_per_epoch": recipe.clips_per_epoch or drawn,
        }
        args = training_arguments(recipe, run.progress)
        args.eval_strategy = IntervalStrategy.NO
        trainer = kind(
            model,
            args,
            processing_class=self.extractor,
            train_dataset=table,
            recipe=recipe.model_copy(update=length),
            callbacks=[EpochProgress(), Checkpoints(run, 1)],
        )
        trainer.remove_callback(PrinterCallback)
        return trainer


def _moving_weights(model: Any) -> dict[str, Tensor]:
    """What trains, and the statistics of batch norms."""
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    return {
        name: tensor.to("cpu", copy=True)
        for name, tensor in model.state_dict().items()
        if name not in frozen and tensor.is_floating_point()
    }
