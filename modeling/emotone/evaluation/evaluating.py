"""`emotone evaluate`: choose the clips that may be scored, score them, and say what was left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from emotone.corpora import combine, label_names, make_splits, survey, take
from emotone.corpora.raters import leaders
from emotone.corpora.table import VOTES, named_numbers, rating_names, with_labels
from emotone.errors import EmotoneError, notify_unreadable, some
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.overlap import TrainingData
from emotone.evaluation.report import summarize, write_report
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.files import write_json
from emotone.labels import NO_VOICE, VOICE, match_labels, needs_burst_groups

OUTPUTS = ("predictions.csv", "report.html", "metrics.json")
SPLIT_CHOICES = ("train", "validation", "test", "all")
FEW_UNITS = 5


@dataclass
class ClipSelection:
    """The clips still to be scored, and the reasons for those that are not."""

    table: Dataset
    left_out: dict[str, int] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)

    def drop(self, unwanted: Any, key: str, why: str, cure: str = "") -> None:
        count = int(np.sum(unwanted))
        if count == len(self.table):
            raise EmotoneError(f"None of the {count} clips can be scored, because {why}. {cure}".strip())
        if count:
            self.table = take(self.table, np.flatnonzero(np.logical_not(unwanted)))
            self.note(count, key, why)

    def note(self, count: int, key: str, why: str) -> None:
        self.left_out[key] = count
        self.caveats.append(f"{count} {'clip was' if count == 1 else 'clips were'} left out, because {why}.")


def check_output(output: Path, names: Sequence[str] = OUTPUTS) -> None:
    if existing := [name for name in names if (output / name).exists()]:
        raise EmotoneError(f"{output / existing[-1]} already exists. Choose another --output, or delete it.")
    output.mkdir(parents=True, exist_ok=True)


def choose_split(data: Mapping[str, Dataset], split: str | None) -> tuple[str, Dataset]:
    """By default the data's test split, or else all of it. Data without splits is cut as `train` cuts it."""
    split = split or ("test" if "test" in data else "all")
    if split not in SPLIT_CHOICES:
        raise EmotoneError(f"There is no split named {split!r}. Choose from: {', '.join(SPLIT_CHOICES)}.")
    if split == "all":
        return split, combine(data.values())
    return split, data[split] if split in data and set(data) != {"train"} else make_splits(data)[split]


def evaluate_model(
    classifier: Classifier,
    data: Mapping[str, Dataset],
    output: Path,
    *,
    split: str | None = None,
    labels: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    include_training: bool = False,
    audio: bool = True,
) -> dict[str, Any]:
    """Write predictions.csv, report.html and metrics.json, and return the last."""
    check_output(output)
    split, table = choose_split(data, split)
    selection = ClipSelection(table)
    names = select_clips(selection, classifier, split, labels, renamed or {}, include_training)
    return score_selection(classifier, selection, names, split, output, audio)[0]


def select_clips(
    selection: ClipSelection,
    classifier: Classifier,
    split: str,
    labels: Sequence[str],
    renamed: Mapping[str, str],
    include_training: bool,
) -> dict[str, str]:
    """Keep the clips that this model can fairly be scored on, and return its labels in the data's words."""
    names = select_ratings(selection, classifier) or select_labels(selection, classifier, labels, renamed)
    select_readable(selection)
    select_unseen(selection, TrainingData.of(classifier.folder), split, include_training)
    return names


def score_selection(
    classifier: Classifier,
    selection: ClipSelection,
    names: Mapping[str, str],
    split: str,
    output: Path,
    audio: bool,
) -> tuple[dict[str, Any], ScoredClips]:
    predictions = ScoredClips.of(clip_frame(selection.table), classifier.score_table(selection.table), names)
    summary = {
        "model": classifier.name,
        "corpora": sorted(set(predictions.clips["corpus"])),
        "split": split,
        **summarize(predictions),
        "renamed": {old: new for old, new in names.items() if old != new},
        "left_out": selection.left_out,
    }
    if ratings := predictions.rating_scores():
        summary["ratings"] = ratings
    selection.caveats += rater_caveats(selection.table, predictions)
    if classifier.int8:
        selection.caveats.insert(0, "The model ran with --int8.")
    summary["caveats"] = selection.caveats + interval_caveats(predictions) + result_caveats(summary)
    predictions.save_csv(output / "predictions.csv")
    write_report(summary, predictions, output / "report.html", audio)
    write_json(output / "metrics.json", summary)
    return summary, predictions


def select_ratings(selection: ClipSelection, classifier: Classifier) -> dict[str, str]:
    """If the model or the data has ratings and no emotions, every voice gets the one label `voice`."""
    rated, present = rating_names(selection.table), label_names(selection.table)
    sides = ((classifier.ratings, classifier.labels), (rated, present))
    if not any(ratings and set(labels) - {NO_VOICE} == {VOICE} for ratings, labels in sides):
        return {}
    if not set(rated) & set(classifier.ratings):
        raise EmotoneError(
            f"Only ratings can be scored, but {classifier.name} gives {some(classifier.ratings) or 'none'} "
            f"and the data has {some(rated) or 'none'}. Name the data's columns as the model's ratings, or "
            "train a model on them with `emotone train hybrid-ratings`."
        )
    selection.table = with_labels(
        selection.table, [label if label == NO_VOICE else VOICE for label in present]
    )
    return {label: label if label == NO_VOICE else VOICE for label in classifier.labels}


def select_labels(
    selection: ClipSelection, classifier: Classifier, wanted: Sequence[str], renamed: Mapping[str, str]
) -> dict[str, str]:
    """Keep the clips whose label the model can say, and return its labels in the data's words."""
    present = set(label_names(selection.table))
    names = match_labels(classifier.labels, present, renamed)
    if needs_burst_groups(classifier.labels, present):
        selection.caveats.append("Zero-shot: the model's 30 kinds of burst were summed into six emotions.")
    shared = present & set(names.values())
    if wanted:
        if unknown := sorted(set(wanted) - shared):
            raise EmotoneError(
                f"--labels: {some(unknown)} is not among {some(sorted(shared), 40)}. Choose those."
            )
        classifier.chosen = [label for label, name in names.items() if name in wanted]
        selection.drop(
            ~np.isin(label_names(selection.table), wanted), "not_chosen", "--labels does not name theirs"
        )
        selection.caveats.append(f"The model chose only between {', '.join(wanted)}.")
    unsaid = Counter(label for label in label_names(selection.table) if label not in shared)
    why = f"the model cannot say {some(sorted(unsaid), 12)}"
    selection.drop(np.isin(label_names(selection.table), list(unsaid)), "unknown_label", why)
    return names


def select_readable(selection: ClipSelection) -> None:
    before = len(selection.table)
    selection.table, problems = survey(selection.table)
    for problem in problems:
        notify_unreadable(problem)
    if not len(selection.table):
        raise EmotoneError("None of the clips can be read. Mend the files named above.")
    if problems:
        selection.note(before - len(selection.table), "unreadable", "the audio cannot be read")


def select_unseen(
    selection: ClipSelection, trained_on: TrainingData, split: str, include_training: bool
) -> None:
    trained = trained_on.contains(selection.table, validation_counts=split != "validation")
    if not include_training:
        cure = "Give other clips, or pass --include-training."
        selection.drop(trained, "trained_on", "the model was trained or tuned on the same audio", cure)
    elif trained.any():
        selection.caveats.append(
            f"The model was trained or tuned on {trained.sum()} of these clips: this is no test."
        )
    if split == "validation" and trained_on.contains(selection.table).any():
        selection.caveats.append("The score is optimistic, because these clips chose the model's epoch.")
    if not trained_on.complete:
        selection.caveats.append(
            "The model has no full record of its training clips, so some may be among these."
        )
    if reason := trained_on.why_optimistic(selection.table):
        selection.caveats.append(f"The score is optimistic, because {reason}.")


def rater_caveats(table: Dataset, predictions: ScoredClips) -> list[str]:
    caveats = []
    tied = sum(len(leaders(votes)) > 1 for votes in named_numbers(table, VOTES))
    if tied and predictions.classes != [VOICE]:
        caveats.append(f"The votes are tied for {tied} of the clips. Each is scored against one leader.")
    for name in predictions.ratings:
        rated, given = predictions.rating(name)
        if abs(np.nanmean(rated) - given.mean()) > 2 * np.nanstd(rated) > 0:
            caveats.append(
                f"The mean {name} is {np.nanmean(rated):.2f} in the data and {given.mean():.2f} from the "
                "model, so their scales may differ. That lowers CCC, but not the correlation."
            )
    return caveats


def interval_caveats(predictions: ScoredClips) -> list[str]:
    unit, names = predictions.independent_units()
    if unit != "speakers":
        return [
            f"Without two named speakers the intervals resample {unit}, and are too narrow for new voices."
        ]
    if (count := len(set(names))) < FEW_UNITS:
        return [f"With only {count} speakers the intervals are rough, and probably too narrow."]
    return []


def result_caveats(summary: dict[str, Any]) -> list[str]:
    caveats = []
    if summary["called_no_voice"] and NO_VOICE not in summary["labels"]:
        count = round(summary["called_no_voice"] * summary["clips"])
        caveats.append(f"The model said {NO_VOICE} for {count} of the clips. Each counts as a mistake.")
    return caveats
