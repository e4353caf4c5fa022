"""`emotone adapt`: a run from a trained model, with its score before and after on the same unheard clips."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from emotone.checkpoint import ADAPTATION, checkpoint_path, network_kind, read_config
from emotone.corpora import label_names, take, why_optimistic
from emotone.errors import EmotoneError, some
from emotone.evaluation.classifier import Classifier, fastest_device, run_answers
from emotone.evaluation.evaluating import interval_caveats
from emotone.evaluation.metrics import UA_KEY
from emotone.evaluation.overlap import TrainingData
from emotone.evaluation.report import ADAPTATION_ROWS
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.files import read_json, write_json
from emotone.labels import NO_VOICE, match_labels
from emotone.text import markdown_table
from emotone.training.recipe import Recipe, load_recipe
from emotone.training.run import train
from emotone.training.trainer import is_main_process


def adaptation_recipe(model: str, name: str | None = None, overrides: Iterable[str] = ()) -> Recipe:
    """The named recipe, or the one that suits `model`, set to start from it."""
    config = read_config(Path(checkpoint_path(model)))
    kind = network_kind(config)
    suited = []
    if name is None:
        name = {"mel": "adapt-seteab", "compact": "adapt-compact", "hybrid": "adapt-hybrid"}[kind]
        if kind == "hybrid" and not config.get("acoustic_backbone"):
            suited.append("lora=null")
        if not config.get("detects_voice"):  # a few generated sounds can keep that skill, but not teach it
            suited.append("mix={}")
    return load_recipe(name, [*suited, *overrides]).model_copy(update={"base": model})


def adapt(recipe: Recipe, splits: Mapping[str, Dataset], output: Path) -> dict[str, Any] | None:
    """Train, then write and return the comparison with the base; None in all but the main process."""
    if recipe.base is None:
        raise EmotoneError(f"Recipe {recipe.name} has no base. Name the model to start from, as base=hybrid.")

    def compare(run: Path) -> None:
        if not (run / ADAPTATION).is_file():
            write_json(run / ADAPTATION, before_and_after(recipe, splits, run))

    run = train(recipe, splits, output, before_publishing=compare)
    return read_json(run / ADAPTATION) if is_main_process() else None


def before_and_after(recipe: Recipe, splits: Mapping[str, Dataset], run: Path) -> dict[str, Any]:
    base, labels = Path(checkpoint_path(str(recipe.base))), read_config(run)["labels"]
    split = "test" if recipe.score_test and len(splits.get("test", ())) else "validation"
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
    if heard := int(TrainingData.of(base).contains(table).sum()):
        caveats.append(f"Both scores are optimistic: the base was trained on {heard} of these clips.")

    after = ScoredClips.of(clip_frame(table), run_answers(run, table))
    caveats += interval_caveats(after)
    names = _in_our_words(read_config(base)["labels"], after.classes)
    common = [label for label in after.classes if label in names.values() and label != NO_VOICE]
    report = {"split": split, "after": _scores(after), "before_in_common": None, "after_in_common": None}
    if len(common) > 1:
        shared = take(table, np.flatnonzero(np.isin(label_names(table), common)))
        answers = Classifier(base, fastest_device()).score_table(shared)
        before = ScoredClips.of(clip_frame(shared), answers, names)
        report["before_in_common"] = _scores(before.among(common))
        report["after_in_common"] = _scores(after.among(common))
    else:
        caveats.append(
            f"There is no score before: the base knows fewer than two of the {split} clips' labels."
        )
    return report | {"caveats": caveats}


def _in_our_words(base_labels: list[str], labels: list[str]) -> dict[str, str]:
    try:
        return match_labels(base_labels, labels, {})
    except EmotoneError:  # none in common, which is a reason to adapt
        return {}


def _scores(predictions: ScoredClips) -> dict[str, Any]:
    sizes = {"labels": predictions.classes, "clips": len(predictions)}
    return sizes | predictions.scores() | {"intervals": predictions.intervals()}


def report_table(report: dict[str, Any]) -> str:
    rows = [
        [
            title,
            str(len(scores["labels"])),
            str(scores["clips"]),
            "{:.1%} ({:.1%} to {:.1%})".format(scores["ua"], *scores["intervals"]["ua"]),
            f"{scores['wa']:.1%}",
        ]
        for key, title in ADAPTATION_ROWS.items()
        if (scores := report[key])
    ]
    header = [f"{report['split']} clips", "labels", "clips", "UA (95% interval)", "WA"]
    return f"{markdown_table(header, rows)}\n\n{UA_KEY}"
