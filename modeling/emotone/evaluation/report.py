"""What an evaluation reports: metrics.json, a table for the terminal, and one HTML page.

metrics.json names no speaker and no file, so it can be published. The page needs no other file.
"""

from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from emotone.corpora.table import OWN
from emotone.evaluation.concordance import CCC_KEY, ratings_table
from emotone.evaluation.metrics import METRIC_NAMES, METRICS_KEY, Counts, shown_metric
from emotone.evaluation.mistakes import SECONDS_PLAYED, confident_mistakes
from emotone.evaluation.scored_clips import ScoredClips
from emotone.files import atomic
from emotone.labels import NO_VOICE, VOICE
from emotone.text import markdown_table, percent

SPEAKERS_SHOWN = 100
FEWEST_CLIPS = 10  # a share of fewer is marked, and is never ranked
# Macro recall is left out, since it is UA.
MEANINGS = {
    "wa": "The share of clips that got the right label.",
    "ua": "The same, with every label counting equally however many clips it has. Also called macro recall.",
    "macro_f1": "Like UA, but it also falls when the model gives a label to clips that do not have it.",
    "weighted_f1": "Macro F1, with each label counting by its number of clips.",
    "macro_precision": "How often a label is right when the model gives it, averaged over the labels.",
    "kappa": "Agreement beyond chance: 0 is guessing, and 1 is no mistake.",
    "top3": "The share of clips whose label was among the model's three likeliest.",
    "ece": "The mean gap between the model's score and how often it is right. Lower is better.",
}


def brief(predictions: ScoredClips) -> dict[str, float]:
    scores = predictions.scores()
    return {"clips": len(predictions), **{name: scores[name] for name in ("ua", "wa", "macro_f1", "ece")}}


def class_table(predictions: ScoredClips) -> dict[str, dict[str, float]]:
    counts = predictions.counts()
    return {
        label: {
            "clips": int(counts.support[0, index]),
            "precision": float(counts.precision[0, index]),
            "recall": float(counts.recall[0, index]),
            "f1": float(counts.f1[0, index]),
        }
        for index, label in enumerate(predictions.labels)
        if counts.support[0, index]
    }


def confusion(predictions: ScoredClips) -> dict[str, Any]:
    """Clips by true label (rows) and by the label given (columns), which may be one that no clip has."""
    rows, said = predictions.classes, predictions.said
    columns = rows + [label for label in predictions.labels if label not in rows and label in said]
    counts = np.zeros((len(predictions.labels),) * 2, int)
    np.add.at(counts, (predictions.references, predictions.probabilities.argmax(axis=1)), 1)
    cells = np.ix_(*([predictions.labels.index(label) for label in side] for side in (rows, columns)))
    return {"rows": rows, "columns": columns, "counts": counts[cells].tolist()}


def summarize(predictions: ScoredClips) -> dict[str, Any]:
    """The top-level figures are for the label that users see; `among_data_labels` is the forced choice."""
    unit, groups = predictions.independent_units()
    classes = predictions.classes
    summary = {
        "clips": len(predictions),
        "speakers": len(predictions.clips[["corpus", "speaker"]].dropna().drop_duplicates()),
        "labels": classes,
        **predictions.scores(),
        "intervals": predictions.intervals(),
        "resampled": {"unit": unit, "count": len(set(groups))},
        "majority_class": {
            "ua": 1 / len(classes),
            "wa": float(predictions.clips["label"].value_counts(normalize=True).max()),
        },
        "called_no_voice": predictions.share_called(NO_VOICE),
        "classes": class_table(predictions),
        "confusion": confusion(predictions),
        "by_corpus": {name: brief(part) for name, part in predictions.by("corpus").items()},
        "by_sex": {name: brief(part) for name, part in predictions.by("sex").items()},
    }
    if len(classes) > 1 and not set(predictions.said) <= set(classes):
        forced = predictions.among(classes)
        summary["among_data_labels"] = {**forced.scores(), "intervals": forced.intervals()}
    return summary


def interval(scores: dict[str, Any], name: str, clips: int) -> list[float] | None:
    """Resampling a handful of clips, or clips that are all right, finds a certainty that is not there."""
    low, high = scores["intervals"][name]
    return [low, high] if clips >= FEWEST_CLIPS and high - low > 1e-6 else None


def summary_table(summary: dict[str, Any]) -> str:
    def cell(scores: dict[str, Any], name: str) -> str:
        bounds = [shown_metric(name, bound) for bound in interval(scores, name, summary["clips"]) or ()]
        return f"{shown_metric(name, scores[name])} ({' to '.join(bounds) or 'no interval'})"

    columns = {"the label that users see": summary}
    if "among_data_labels" in summary:
        columns["best of the data's labels"] = summary["among_data_labels"]
    rows = [
        [title, *(cell(scores, name) for scores in columns.values())]
        for name, title in METRIC_NAMES.items()
        if name in MEANINGS
    ]
    tables = [f"{markdown_table(['metric (95% interval)', *columns], rows)}\n\n{METRICS_KEY}"]
    if "ratings" in summary:
        tables = [*tables * (summary["labels"] != [VOICE]), ratings_table(summary["ratings"])]
    return "\n\n".join(tables)


def write_report(summary: dict[str, Any], predictions: ScoredClips, file: Path, audio: bool = True) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emotone.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "whole": "{:.0%}".format, "number": "{:,}".format}
    folder = common_folder(predictions)
    own = f"the clips in {folder.name}" if folder.name else "your clips"
    page = environment.get_template("report.html").render(
        summary=summary,
        subjects=[own if corpus == OWN else corpus for corpus in summary["corpora"]],
        labels=label_rows(summary),
        speakers={row["name"]: row for row in speaker_rows(predictions)[:SPEAKERS_SHOWN]},
        bins=reliability_bins(predictions.counts()),
        mean_score=predictions.probabilities.max(axis=1).mean(),
        mistakes=confident_mistakes(predictions, audio),
        short_name=lambda path: Path(*Path(path).parts[len(folder.parts) :]),
        interval=lambda scores, name: interval(scores, name, summary["clips"]),
        shown_metric=shown_metric,
        metric_names=METRIC_NAMES,
        meanings=MEANINGS,
        ccc_key=CCC_KEY,
        only_ratings="ratings" in summary and summary["labels"] == [VOICE],
        fewest=FEWEST_CLIPS,
        seconds_played=SECONDS_PLAYED,
    )
    with atomic(file) as draft:
        draft.write_text(page, encoding="utf-8")


def common_folder(predictions: ScoredClips) -> Path:
    levels = zip(*(Path(file).parent.parts for file in set(predictions.clips["file"])), strict=False)
    return Path(*(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)))


def label_rows(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Each label's scores, with the label that its clips are most often given by mistake."""
    table, rows = summary["confusion"], []
    for name, counts in zip(table["rows"], table["counts"], strict=True):
        given = dict(zip(table["columns"], counts, strict=True))
        right = given.pop(name)
        rival = max(given.items(), key=lambda pair: pair[1], default=("", 0))
        rows.append({"name": name, **summary["classes"][name], "right": right, "rival": rival})
    return rows


def speaker_rows(predictions: ScoredClips) -> list[dict[str, Any]]:
    """Each speaker's scores, the worst first. Those with too few clips to judge come last, unranked."""
    known = predictions.where(predictions.clips["speaker"].notna())
    if not len(known):
        return []
    names = known.clips["speaker"]
    if known.clips["corpus"].nunique() > 1:
        names = known.clips["corpus"] + " " + names
    counts = Counts.of(known.references, known.probabilities, list(names))
    scores = counts.metrics()
    rows = [
        {"name": name, "clips": int(counts.support[i].sum()), "ua": scores["ua"][i], "wa": scores["wa"][i]}
        for i, name in enumerate(np.unique(list(names)).tolist())
    ]
    return sorted(rows, key=lambda row: (0, row["wa"]) if row["clips"] >= FEWEST_CLIPS else (1, 0))


def reliability_bins(counts: Counts) -> list[dict[str, float]]:
    bins = zip(counts.bin_clips[0], counts.bin_confidence[0], counts.bin_hits[0], strict=True)
    return [
        {"clips": int(clips), "confidence": confidence / clips, "accuracy": hits / clips}
        for clips, confidence, hits in bins
        if clips
    ]
