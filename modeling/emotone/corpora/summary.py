"""What each split holds, told before training starts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from datasets import Dataset

from emotone.corpora.grouping import speakers
from emotone.corpora.notices import notify, some
from emotone.corpora.table import column, label_names


def describe(splits: Mapping[str, Dataset]) -> dict[str, dict[str, Any]]:
    """Print and return each surveyed split's `clips`, `hours`, `speakers` and counts of its `labels`."""
    summary = {}
    for split, table in splits.items():
        labels = dict(sorted(Counter(label_names(table)).items()))
        hours = sum(column(table, "duration")) / 3600
        voices = len(set(speakers(table)) - {None})
        summary[split] = {"clips": len(table), "hours": round(hours, 4), "speakers": voices, "labels": labels}
        notify(f"{split}: {len(table)} clips, {hours:.2f} hours, speakers: {voices or 'not named'}")
        if labels:
            notify("  " + ", ".join(f"{label} {count}" for label, count in labels.items()))
    if "train" in splits:
        for split in (split for split in splits if split != "train"):
            trained, scored = set(label_names(splits["train"])), set(label_names(splits[split]))
            if unseen := sorted(scored - trained):
                notify(f"Warning: {split} has labels with no training clip: {some(unseen)}.")
            if unscored := sorted(trained - scored):
                notify(f"Warning: {split} has no clip of {some(unscored)}, so its score leaves that out.")
            if reason := why_optimistic(splits["train"], splits[split]):
                summary[split]["optimistic"] = reason
                notify(f"Warning: the {split} score will be optimistic, because {reason}.")
    return summary


def why_optimistic(train: Dataset, held_out: Dataset) -> str | None:
    """Why a score on `held_out` overstates how a model does on new voices, if it does."""
    heard, scored = set(speakers(train)), set(speakers(held_out))
    if None in heard | scored:
        return "not every clip names its speaker, so a voice may be in training too"
    if shared := heard & scored:
        return f"{len(shared)} of its {len(scored)} speakers are in training too"
    return None
