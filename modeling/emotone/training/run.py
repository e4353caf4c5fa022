"""One run, from a recipe and splits to a folder that every interface loads."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from accelerate import PartialState
from datasets import Dataset
from pydantic import TypeAdapter, ValidationError
from transformers import EarlyStoppingCallback, PrinterCallback, TrainingArguments, set_seed
from transformers.utils.logging import disable_progress_bar

from emotone.corpora import column, describe
from emotone.corpora.notices import notify
from emotone.errors import EmotoneError
from emotone.evaluation.classifier import run_guesses
from emotone.evaluation.plots import plot_curves
from emotone.evaluation.predictions import Predictions, clip_frame
from emotone.export import export_onnx
from emotone.inference.checkpoints import GRAPH
from emotone.models import FAMILIES
from emotone.models.modeling_emotone import LOG_MEL
from emotone.publishing import check_access, publish_model
from emotone.training.base_model import start_from_base
from emotone.training.clips import CachedClips
from emotone.training.distillation import check_unheard
from emotone.training.finishing import average_weights, calibrate
from emotone.training.folder import RunFolder, writing_weights
from emotone.training.lora import merge_lora
from emotone.training.progress import Progress, history
from emotone.training.recipe import Recipe, Source
from emotone.training.resuming import Checkpoints, saving_only_what_trains
from emotone.training.schedule import set_schedule, training_arguments
from emotone.training.selection import select
from emotone.training.trainer import EmotionTrainer


def train(
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    output: str | Path,
    before_publishing: Callable[[Path], None] | None = None,
) -> Path:
    """Train on surveyed splits, or go on from where a run in `output` stopped."""
    disable_progress_bar()
    recipe, folder = recipe.with_whole_paths(), RunFolder(Path(output))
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
    if recipe.push_to_hub:
        check_access(recipe.push_to_hub, public=recipe.public)
    args = training_arguments(recipe, folder.progress)
    with folder.exclusively() if args.should_save else nullcontext():
        with args.main_process_first(desc="claiming the folder"):
            folder.claim(recipe, splits)
        if not folder.record.is_file():
            _train(recipe, args, splits, emotions, folder)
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


def build_model(recipe: Recipe, emotions: list[str]) -> tuple[Any, Any]:
    set_seed(recipe.seed)
    if recipe.base:
        return start_from_base(recipe, emotions)
    options = dict(recipe.model)
    if (family := options.pop("type", "seteab")) not in FAMILIES:
        raise EmotoneError(
            f"Recipe {recipe.name}: model.type is {family}. Choose one of {', '.join(FAMILIES)}."
        )
    config_class, _, model_class = FAMILIES[family]
    kinds: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(config_class)}
    for name, value in options.items():
        if name not in kinds:
            raise EmotoneError(f"Recipe {recipe.name}: {config_class.__name__} has no '{name}'. Remove it.")
        if kinds[name] in (bool, int, float):
            try:  # YAML reads 1e-1 as text, and the text "false" would count as true
                options[name] = TypeAdapter(kinds[name]).validate_python(value)
            except ValidationError as error:
                raise EmotoneError(
                    f"Recipe {recipe.name}: model.{name}: {error.errors()[0]['msg']}."
                ) from None
    try:
        return model_class.from_recipe(options, emotions)
    except (TypeError, ValueError) as error:
        raise EmotoneError(f"Recipe {recipe.name}, under model: {error}") from error


def _train(
    recipe: Recipe,
    args: TrainingArguments,
    splits: Mapping[str, Dataset],
    emotions: list[str],
    folder: RunFolder,
) -> None:
    if recipe.distillation:
        check_unheard(recipe.distillation.teacher, splits)
    model, extractor = build_model(recipe, emotions)
    summary = describe(splits) if args.should_save else {}
    trainer = EmotionTrainer(
        model,
        args,
        processing_class=extractor,
        train_dataset=splits["train"],
        eval_dataset=splits["validation"],
        recipe=recipe,
        callbacks=[
            Progress(),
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
    anchor = recipe.anchor
    copies = dict.fromkeys(anchor.corpora, Source(degraded=anchor.degraded)) if anchor else None
    calibrating = CachedClips(splits["validation"], trainer.emotions, trainer.cache, copies)
    calibrate(model, calibrating, recipe)
    with writing_weights(folder.path):
        if recipe.lora:
            model = merge_lora(model, extractor, folder.path)
        weights = model.state_dict()
        if recipe.save_float16:  # the config still says float32, which is how they load
            weights = {name: x.half() if x.is_floating_point() else x for name, x in weights.items()}
        model.save_pretrained(folder.path, state_dict=weights)
    extractor.save_pretrained(folder.path)  # type: ignore[union-attr]
    if LOG_MEL in trainer.cache.parts:  # no frozen backbone, so the graph is small
        _export(folder.path)
    wanted = {"validation": recipe.score_validation, "test": recipe.score_test}
    scored = [split for split in wanted if wanted[split] and split in splits]
    epochs = history(trainer.state)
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
    predictions = Predictions.of(clip_frame(table), run_guesses(run, table))
    metrics: dict[str, Any] = predictions.scores()
    if len(corpora := predictions.by("corpus")) > 1:
        metrics["by_corpus"] = {name: part.scores() for name, part in corpora.items()}
    return metrics
