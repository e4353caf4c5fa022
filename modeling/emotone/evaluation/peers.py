"""`emotone evaluate` with several models: the same clips for all, and their paired differences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from emotone.corpora import column
from emotone.errors import EmotoneError
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.concordance import CCC_KEY, shown_ccc
from emotone.evaluation.evaluating import (
    ClipSelection,
    check_output,
    choose_split,
    score_selection,
    select_clips,
    select_readable,
)
from emotone.evaluation.metrics import UA_KEY
from emotone.evaluation.scored_clips import ScoredClips
from emotone.files import write_json, write_text
from emotone.labels import VOICE
from emotone.text import escaped, folder_name, markdown_table, percent

COMPARISON = ("comparison.md", "comparison.json")
FORCED = "among_data_labels"


def evaluate_models(
    classifiers: Sequence[Classifier],
    data: Mapping[str, Dataset],
    output: Path,
    *,
    split: str | None = None,
    labels: Sequence[str] = (),
    renamed: Sequence[Mapping[str, str]] = (),
    include_training: bool = False,
    audio: bool = True,
) -> dict[str, Any]:
    """Write each model's evaluation into a folder of its own, and the comparison, which is returned.

    `renamed` has each model's pairs of labels, in the models' order.
    """
    models = _by_name(classifiers)
    check_output(output, COMPARISON)
    for name in models:
        check_output(output / folder_name(name))
    split, table = choose_split(data, split)
    select_readable(readable := ClipSelection(table))
    selections, words = {}, {}
    for (name, model), pairs in zip(models.items(), renamed or [{}] * len(models), strict=True):
        selections[name] = replace(readable, left_out=dict(readable.left_out), caveats=list(readable.caveats))
        words[name] = select_clips(selections[name], model, split, labels, pairs, include_training)
    common = set.intersection(*(set(column(each.table, "id")) for each in selections.values()))
    for name, selection in selections.items():
        unshared = np.array([clip not in common for clip in column(selection.table, "id")])
        why = "another model cannot say their label, or was trained on them"
        selection.drop(unshared, "other_models", why, "Evaluate the models one at a time.")
        list(models[name].predict([]))  # a model that cannot load says so before any is scored
    summaries, scored = {}, {}
    for name, model in models.items():
        folder = output / folder_name(name)
        summaries[name], scored[name] = score_selection(
            model, selections[name], words[name], split, folder, audio
        )
    first = next(iter(summaries.values()))
    comparison = {
        **{key: first[key] for key in ("corpora", "split", "clips", "resampled")},
        "models": {name: _headline(summary) for name, summary in summaries.items()},
        "differences": [
            {"model": later, "minus": earlier, **_difference(scored[later], scored[earlier])}
            for earlier, later in combinations(models, 2)
        ],
    }
    write_text(output / COMPARISON[0], peers_markdown(comparison))
    write_json(output / COMPARISON[1], comparison)
    return comparison


def _by_name(classifiers: Sequence[Classifier]) -> dict[str, Classifier]:
    """Two folders of one name are told apart by their paths as given."""
    counts = Counter(each.name for each in classifiers)
    names = [each.name if counts[each.name] == 1 else str(each.model) for each in classifiers]
    name, count = Counter(folder_name(name).lower() for name in names).most_common(1)[0]
    if count > 1:
        raise EmotoneError(f"Two of the models would be saved as {name}. Give each once, or rename a folder.")
    return dict(zip(names, classifiers, strict=True))


def _headline(summary: dict[str, Any]) -> dict[str, Any]:
    headline: dict[str, Any] = {key: summary[key] for key in ("ratings", "caveats") if key in summary}
    if summary["labels"] == [VOICE]:
        return headline
    seen, forced = (
        {"ua": each["ua"], "interval": each["intervals"]["ua"], "wa": each["wa"]}
        for each in (summary, summary.get(FORCED, summary))
    )
    return {**seen, FORCED: forced, **headline}


def _difference(first: ScoredClips, second: ScoredClips) -> dict[str, Any]:
    difference = first.minus(second)
    if [VOICE] in (first.classes, second.classes):
        return {"ratings": difference.get("ratings", {})}
    if len(classes := first.classes) > 1:
        first, second = first.among(classes), second.among(classes)
    forced = first.minus(second)
    return difference | {FORCED: {key: forced[key] for key in ("ua", "interval")}}


def _verdict(row: Mapping[str, Any], interval: Sequence[float]) -> str:
    low, high = interval
    return row["model"] if low > 0 else row["minus"] if high < 0 else "not clear"


def peers_markdown(comparison: dict[str, Any]) -> str:
    def points(scores: Mapping[str, Any], sign: str = "") -> str:
        value, low, high = (f"{100 * each:{sign}.1f}" for each in (scores["ua"], *scores["interval"]))
        return f"{value} ({low} to {high})"

    def table(header: list[str], rows: list[list[str]]) -> str:
        return markdown_table(header, rows) if rows else ""

    models, differences, units = comparison["models"], comparison["differences"], comparison["resampled"]
    scores = [
        [name, points(each), points(each[FORCED]), percent(each["wa"])]
        for name, each in models.items()
        if "ua" in each
    ]
    ratings = [
        [name, rating, shown_ccc(each)]
        for name, model in models.items()
        for rating, each in model.get("ratings", {}).items()
    ]
    gains = []
    for row in differences:
        measures = {"UA": row, "UA among the data's labels": row[FORCED]} if "ua" in row else {}
        cells = [(title, points(each, "+"), each) for title, each in measures.items()]
        cells += [
            (f"CCC of {name}", shown_ccc(each, "+"), each) for name, each in row.get("ratings", {}).items()
        ]
        gains += [
            [row["model"], row["minus"], title, shown, _verdict(row, each["interval"])]
            for title, shown, each in cells
        ]
    said = Counter(caveat for each in models.values() for caveat in each["caveats"])
    caveats = dict.fromkeys(
        caveat if said[caveat] == len(models) else f"{name}: {caveat}"
        for name, each in models.items()
        for caveat in each["caveats"]
    )
    blocks = [
        f"Every model is scored on the same {comparison['clips']} clips. "
        f"The 95% intervals resample {units['count']} {units['unit']}.",
        table(["model", "UA (%)", "UA among the data's labels (%)", "WA (%)"], scores),
        UA_KEY * bool(scores),
        table(["model", "rating", "CCC"], ratings),
        CCC_KEY * bool(ratings),
        table(["model", "minus", "in", "paired difference", "better"], gains),
        "\n".join(f"- {escaped(caveat)}" for caveat in caveats),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
