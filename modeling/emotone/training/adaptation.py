"""`emotone adapt`: the best of several ways to adapt a model, or none, with its score before and after."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from accelerate.utils import broadcast_object_list
from datasets import Dataset, DatasetDict
from scipy.special import softmax
from transformers import TrainingArguments

from emotone.checkpoint import ADAPTATION, checkpoint_path, network_kind, read_config
from emotone.corpora import HELD_OUT, column, describe, label_names, make_splits, take, why_optimistic
from emotone.corpora.splits import readable, without_repeats
from emotone.errors import EmotoneError, notify, some
from emotone.evaluation.classifier import Classifier, fastest_device, run_answers
from emotone.evaluation.overlap import TrainingData
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.files import read_json, write_json
from emotone.labels import NO_VOICE
from emotone.publishing.card_results import CROSS_VALIDATION
from emotone.training.candidates import Contest
from emotone.training.choosing import START, Candidate, Evidence
from emotone.training.lora import save_adapter_without_lora
from emotone.training.recipe import Recipe, load_recipe
from emotone.training.run import keeping_kernels, run_once, save_run, train
from emotone.training.run_folder import RunFolder, writing_weights
from emotone.training.selection import rating_scales, select
from emotone.training.trainer import is_main_process
from emotone.training.verdict import before_and_after

DEFAULT_RECIPES = {"mel": "adapt-seteab", "compact": "adapt-compact", "hybrid": "adapt-fusion"}
FEW_CLIPS = 5  # of a label
UNKNOWN_SPEECH = (
    "Ordinary speech may not stay neutral, since the starting model is not a bundled speech model. "
    "Add clips of it by many speakers, labelled neutral."
)


def adaptation_recipe(model: str, name: str | None = None, overrides: Iterable[str] = ()) -> Recipe:
    """The named recipe, or the one that suits `model`, set to start from it."""
    config, overrides = read_config(Path(checkpoint_path(model))), list(overrides)
    suited = ["fold_epochs=null"] * any(change.startswith("steps=") for change in overrides)
    if name is None:
        name = DEFAULT_RECIPES[network_kind(config)]
        if not config.get("detects_voice"):  # a few generated sounds can keep that skill, but not teach it
            suited.append("mix={}")
    return load_recipe(name, [*suited, *overrides]).model_copy(update={"base": model})


def adapt(recipe: Recipe, dataset: Mapping[str, Dataset], output: Path) -> dict[str, Any] | None:
    """Adapt, then write and return the comparison with the base; None in all but the main process."""
    if recipe.base is None:
        raise EmotoneError(f"Recipe {recipe.name} has no base. Name the model to start from, as base=hybrid.")
    if "train" not in dataset:
        raise EmotoneError(
            f"The data has no training clips, only {' and '.join(dataset)}. Mark some as train."
        )
    recipe = recipe.with_whole_paths()
    if why := _why_no_contest(recipe, dataset["train"]):
        if is_main_process():
            notify(why)
        splits = make_splits(dataset)
        split = "test" if recipe.score_test and len(splits["test"]) else "validation"
        train(recipe, splits, output, partial(_report_on_split, recipe, splits, split))
    else:
        splits = _given_splits(dataset)
        chosen, emotions = select(recipe, splits)
        tested = recipe.score_test and "test" in chosen
        report = partial(_report_on_split, recipe, splits, "test") if tested else None
        run_once(recipe, chosen, output, partial(_hold_contest, recipe, chosen, emotions), report)
    return read_json(output / ADAPTATION) if is_main_process() else None


def _why_no_contest(recipe: Recipe, clips: Dataset) -> str | None:
    """Some things need one training run, beside validation speakers, as `emotone train` makes."""
    needs = {
        "ratings=none": rating_scales(recipe, clips),
        "patience=null": recipe.patience,
        "average_epochs=1": recipe.average_epochs > 1,
        "anchor=null": recipe.anchor,
        "distillation=null": recipe.distillation,
    }
    if not (changes := [change for change, needed in needs.items() if needed]):
        return None
    why = "The model is fine-tuned once, with speakers set aside, and the starting model does not compete."
    has_labels = len(set(label_names(clips)) - {NO_VOICE}) > 1
    return why + f" To choose by cross-validation, set {' '.join(changes)}." * has_labels


def _given_splits(dataset: Mapping[str, Dataset]) -> DatasetDict:
    """Nothing is set aside, but a public corpus keeps the test speakers that no bundled model has seen."""
    if set(column(dataset["train"], "corpus")) <= set(HELD_OUT):
        return make_splits(dataset)
    if not len((splits := without_repeats(readable(dataset)))["train"]):
        raise EmotoneError("None of the training clips can be used. Mend the files named above.")
    return splits


def _hold_contest(
    recipe: Recipe,
    splits: Mapping[str, Dataset],
    emotions: list[str],
    args: TrainingArguments,
    folder: RunFolder,
) -> None:
    summary = describe(splits) if args.should_save else {}
    config = read_config(Path(checkpoint_path(str(recipe.base))))
    with keeping_kernels(runs_backbones=network_kind(config) == "hybrid"):
        contest = Contest(recipe, splits, emotions, folder)
        evidence = contest.cross_validate()
        # Processes may differ in their last bits, and must agree on whether to train once more.
        (winner,) = broadcast_object_list([evidence.delivered()])
        model, epochs = contest.deliver(winner, evidence)
    if args.should_save:
        write_json(folder.path / ADAPTATION, _cross_validated_report(contest, evidence, winner))
        extractor = contest.tuner.extractor
        if config.get("acoustic_backbone") and not (recipe.lora or config["trainable_layers"]):
            with writing_weights(folder.path):
                save_adapter_without_lora(model, extractor, folder.path)
        save_run(model, extractor, recipe, splits, summary, epochs, folder)


def _cross_validated_report(contest: Contest, evidence: Evidence, winner: Candidate) -> dict[str, Any]:
    table, base = take(contest.table, np.flatnonzero(contest.scored)), contest.base
    clips, temperature = clip_frame(table), contest.tuner.model.config.calibration_temperature

    def scored(logits: Any) -> ScoredClips:
        return ScoredClips.of(clips, pd.DataFrame(softmax(logits / temperature, 1), columns=contest.emotions))

    caveats = _overlap_caveats(contest.recipe, table)
    reasons = (why_optimistic(*(take(contest.table, rows) for rows in fold)) for fold in contest.folds)
    if why := next(filter(None, reasons), None):
        caveats.append(f"The score is optimistic, because {why}.")
    if rare := [label for label, count in sorted(Counter(clips["label"]).items()) if count < FEW_CLIPS]:
        caveats.append(
            f"With fewer than {FEW_CLIPS} clips each, {some(rare)} can barely be learned or scored."
        )
    caveats += [UNKNOWN_SPEECH] * (contest.neutral is not None and base.ordinary is None and winner != START)
    before = pd.DataFrame(
        base.probabilities(contest.embeddings[contest.scored]), columns=base.config.emotions
    )
    kept = winner == START
    after = scored(evidence.logits[START] if kept else evidence.nested_logits())
    rivals = evidence.without(START) if evidence.winner() == START else evidence
    rejected = scored(rivals.nested_logits()) if kept else None
    candidates = {candidate.name: evidence.ua(candidate) for candidate in evidence.logits}
    report = before_and_after(after, before, CROSS_VALIDATION, caveats, rejected)
    return report | {"winner": winner.name, "candidates": candidates}


def _report_on_split(recipe: Recipe, splits: Mapping[str, Dataset], split: str, run: Path) -> None:
    """Both saved models, as `emotone predict` runs them. Any cross-validation has then only chosen."""
    earlier = read_json(run / ADAPTATION) if (run / ADAPTATION).is_file() else {}
    if earlier.get("split") == split:
        return
    labels = read_config(run)["labels"]
    table = take(splits[split], np.flatnonzero(np.isin(label_names(splits[split]), labels)))
    if not len(table):
        raise EmotoneError(
            f"{run} is trained, but no {split} clip has one of its labels. Add some to score it."
        )
    caveats = ["These are the validation clips, which also chose the temperature."] * (split == "validation")
    if unscored := sorted((set(labels) ^ set(label_names(splits[split]))) - {NO_VOICE}):
        caveats.append(f"The scores leave out {some(unscored)}, which the training or {split} clips lack.")
    if why := why_optimistic(splits["train"], table):
        caveats.append(f"The score is optimistic, because {why}.")
    caveats += _overlap_caveats(recipe, table) + [UNKNOWN_SPEECH] * (
        UNKNOWN_SPEECH in earlier.get("caveats", ())
    )
    after = ScoredClips.of(clip_frame(table), run_answers(run, table))
    before = Classifier(Path(checkpoint_path(str(recipe.base))), fastest_device()).score_table(table)
    report = before_and_after(after, before, split, caveats)
    if earlier.get("winner") == START.name:
        report["verdict"] = earlier["verdict"]
    write_json(run / ADAPTATION, earlier | report)


def _overlap_caveats(recipe: Recipe, table: Dataset) -> list[str]:
    seen = int(TrainingData.of(Path(checkpoint_path(str(recipe.base)))).contains(table).sum())
    return [f"Both scores are optimistic: the base was trained on {seen} of these clips."] * bool(seen)
