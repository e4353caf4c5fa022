"""One run, from a recipe and splits to a folder that every interface loads."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import PartialState
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import (
    EarlyStoppingCallback,
    PrinterCallback,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
)

from emotone.checkpoint import GRAPH, network_kind, without_progress_bars
from emotone.corpora import column, describe
from emotone.corpora.table import rating_names
from emotone.errors import EmotoneError, notify
from emotone.evaluation.classifier import run_answers
from emotone.evaluation.plots import plot_curves
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.export import export_onnx
from emotone.publishing import check_access, publish_model
from emotone.training.building import build_model
from emotone.training.distillation import check_teacher_unseen
from emotone.training.finishing import average_weights, calibrate
from emotone.training.lora import merge_lora
from emotone.training.recipe import Recipe
from emotone.training.run_folder import Checkpoints, RunFolder, saving_only_what_trains, writing_weights
from emotone.training.schedule import set_schedule, training_arguments
from emotone.training.selection import rating_scales, select
from emotone.training.trainer import EmotionTrainer

HISTORY_KEYS = ("loss", "eval_loss", "eval_ua", "eval_macro_f1", "eval_ccc", "seconds")


def train(
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    output: str | Path,
    before_publishing: Callable[[Path], None] | None = None,
) -> Path:
    """Train on surveyed splits, or go on from where a run in `output` stopped."""
    recipe = recipe.with_whole_paths()
    splits, emotions = select(recipe, splits)
    if "validation" not in splits:
        raise EmotoneError(
            "No validation clip has a label that is trained on. Give more clips of each label."
        )
    if recipe.average_epochs > 1 and (recipe.lora or recipe.patience):
        raise EmotoneError("average_epochs cannot be combined with lora or patience. Set it to 1.")
    if (recipe.lora or recipe.head_only) and not recipe.base:
        raise EmotoneError(
            f"Recipe {recipe.name} has lora or head_only, but no model to start from. "
            "Name one, as base=hybrid, or set lora=null and head_only=false."
        )
    ratings = rating_scales(recipe, splits["train"])
    if (
        recipe.patience
        and recipe.monitor == "ccc"
        and not ratings.keys() & rating_names(splits["validation"])
    ):
        raise EmotoneError("monitor is ccc, but no validation clip has a rating to learn. Set monitor=ua.")
    if recipe.patience and recipe.monitor == "ua" and len(emotions) < 2:
        raise EmotoneError(
            "The clips have ratings and no labels, so UA cannot stop the run. Set monitor=ccc."
        )
    return run_once(
        recipe, splits, Path(output), partial(_train, recipe, splits, emotions), before_publishing
    )


def run_once(
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    output: Path,
    work: Callable[[TrainingArguments, RunFolder], None],
    before_publishing: Callable[[Path], None] | None = None,
) -> Path:
    """Claim the folder, do the work unless the folder holds its result, and publish if the recipe asks."""
    folder = RunFolder(output)
    if recipe.push_to_hub:
        check_access(recipe.push_to_hub, public=recipe.public)
    args = training_arguments(recipe, folder.progress)
    with folder.exclusively() if args.should_save else nullcontext():
        with args.main_process_first(desc="claiming the folder"):
            folder.claim(recipe, splits)
        if not folder.record.is_file():
            with without_progress_bars():
                work(args, folder)
        if args.should_save:
            folder.tidy()
            if before_publishing:
                before_publishing(folder.path)
    if recipe.push_to_hub and args.should_save:
        published = publish_model(folder.path, recipe.push_to_hub, public=recipe.public)
        print(f"Published at {published.url}", file=sys.stderr)
    # Nobody goes on to read the folder before it is whole.
    PartialState().wait_for_everyone()
    return folder.path


def _train(
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    emotions: list[str],
    args: TrainingArguments,
    folder: RunFolder,
) -> None:
    if recipe.distillation:
        check_teacher_unseen(recipe.distillation.teacher, splits)
    model, extractor = build_model(recipe, emotions, rating_scales(recipe, splits["train"]))
    with keeping_kernels(runs_backbones=network_kind(model.config) == "hybrid"):
        _fit(model, extractor, recipe, args, splits, folder)


@contextmanager
def keeping_kernels(runs_backbones: bool) -> Iterator[None]:
    """Size oneDNN's caches of compiled kernels, which it and torch read from the environment.

    Each shape has kernels of its own, at 0.4 MB each. Padded batches come back to theirs, and need more than
    the usual 1,024. Backbones meet a new length with nearly every clip, and would only hoard them.
    """
    sizes = (1024, 64) if runs_backbones else (8192, 8192)
    names = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
    unset = {name: str(size) for name, size in zip(names, sizes, strict=True) if name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _fit(
    model: Any,
    extractor: Any,
    recipe: Recipe,
    args: TrainingArguments,
    splits: Mapping[str, Dataset],
    folder: RunFolder,
) -> None:
    summary = describe(splits) if args.should_save else {}
    trainer = EmotionTrainer(
        model,
        args,
        processing_class=extractor,
        train_dataset=splits["train"],
        eval_dataset=splits["validation"],
        recipe=recipe,
        callbacks=[
            EpochProgress(),
            Checkpoints(folder, recipe.average_epochs + 1),
            *([EarlyStoppingCallback(recipe.patience)] if recipe.patience else []),
        ],
    )
    trainer.remove_callback(PrinterCallback)
    set_schedule(trainer, folder)
    if (saved := folder.checkpoints()) and args.should_save:
        print(f"Resuming from {saved[-1]}", file=sys.stderr)
    with saving_only_what_trains(model):
        trainer.train(resume_from_checkpoint=str(saved[-1]) if saved else None)
    trainer.accelerator.wait_for_everyone()
    if args.should_save:
        _finish(trainer, splits, summary, folder)


def _finish(trainer: EmotionTrainer, splits: Mapping[str, Dataset], summary: Any, folder: RunFolder) -> None:
    recipe, model, extractor = trainer.recipe, trainer.model, trainer.processing_class
    # Early epochs would drag a short run's mean down.
    if (averaged := min(recipe.average_epochs, int(trainer.args.num_train_epochs) // 2)) > 1:
        average_weights(model, folder.checkpoints()[-averaged:])
    if trainer.teacher:
        trainer.teacher.dismiss()
    calibrate(model, trainer.cached(trainer.eval_dataset), recipe)
    save_run(model, extractor, recipe, splits, summary, history(trainer.state), folder)


def save_run(
    model: Any,
    extractor: Any,
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    summary: Any,
    epochs: list[dict[str, float]],
    folder: RunFolder,
) -> None:
    """Write a trained model with its graph, its scores and its record."""
    with writing_weights(folder.path):
        if recipe.lora:
            model = merge_lora(model, extractor, folder.path)
        weights = model.state_dict()
        if recipe.save_float16:  # the config still says float32, which is how they load
            weights = {name: x.half() if x.is_floating_point() else x for name, x in weights.items()}
        model.save_pretrained(folder.path, state_dict=weights)
    extractor.save_pretrained(folder.path)
    if network_kind(model.config) != "hybrid":  # whose graph would be as large as its backbones
        _export(folder.path)
    wanted = {"validation": recipe.score_validation, "test": recipe.score_test}
    scored = [split for split in wanted if wanted[split] and split in splits]
    if epochs:
        plot_curves(epochs, folder.path / "curves.png")
    folder.finish(
        {
            "recipe": recipe.name,
            "base": recipe.base,
            "seed": recipe.seed,
            "corpora": sorted(set(column(splits["train"], "corpus"))),
            "data": summary,
            "epochs": len(epochs),
            "seconds": round(sum(epoch.get("seconds", 0) for epoch in epochs)),
            **{split: _metrics(folder.path, splits[split]) for split in scored},
            "history": epochs,
        }
    )


def _export(run: Path) -> None:
    graph = run / GRAPH
    graph.unlink(missing_ok=True)  # an interrupted finish may have left one
    try:
        export_onnx(run, graph)
    except Exception as error:  # torch's exporter changes between releases, and raises errors of any kind
        notify(
            f"The model is trained, but has no {GRAPH}, so it runs only with emotone[torch]. To try again, "
            f"run `emotone export {run} --output {graph}`. The cause: {error}"
        )


def _metrics(run: Path, table: Dataset) -> dict[str, Any]:
    """The scores of the saved model, as `emotone predict` runs it."""
    predictions = ScoredClips.of(clip_frame(table), run_answers(run, table))
    metrics: dict[str, Any] = predictions.scores()
    if ratings := predictions.rating_scores():
        metrics["ratings"] = ratings
    if len(corpora := predictions.by("corpus")) > 1:
        metrics["by_corpus"] = {name: part.scores() for name, part in corpora.items()}
    return metrics


def history(state: TrainerState) -> list[dict[str, float]]:
    """A row for each epoch, from the Trainer's separate entries for training and validation."""
    epochs: dict[int, dict[str, float]] = {}
    for entry in state.log_history:
        row = epochs.setdefault(round(entry["epoch"]), {"epoch": round(entry["epoch"])})
        row |= {key: round(entry[key], 4) for key in HISTORY_KEYS if key in entry}
    return list(epochs.values())


class EpochProgress(TrainerCallback):
    """A bar on a terminal, and a line for each epoch anywhere. Both tell the time left."""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.first_step, self.began = state.global_step, time.monotonic()
        self.epoch_began = self.began
        hidden = None if state.is_world_process_zero else True
        self.bar = tqdm(
            total=state.max_steps, initial=state.global_step, unit="step", leave=False, disable=hidden
        )

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, model: Any = None, **_: Any) -> None:
        now = time.monotonic()
        state.log_history[-1]["seconds"], self.epoch_began = now - self.epoch_began, now
        left = (
            (now - self.began) / (state.global_step - self.first_step) * (state.max_steps - state.global_step)
        )
        row = history(state)[-1]
        scores = f"UA {row['eval_ua']:.1%}, " if len(model.config.emotions) > 1 else ""
        scores += f"CCC {row['eval_ccc']:.3f}, " if "eval_ccc" in row else ""
        if state.is_world_process_zero:
            tqdm.write(
                f"epoch {row['epoch']}/{state.num_train_epochs}: loss {row['loss']:.3f}, "
                f"validation loss {row['eval_loss']:.3f}, {scores}"
                f"{timedelta(seconds=round(left))} left",
                file=sys.stderr,
            )

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.bar.close()
