"""What an evaluation reports: metrics.json, a table for the terminal, and one HTML page.

metrics.json names no speaker and no file, so it can be published. The page needs no other file.
"""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from emotone.evaluation.evaluate_metric import EmotionMetrics
from emotone.evaluation.metrics import METRIC_NAMES, METRICS_KEY, Counts, shown_metric
from emotone.evaluation.mistakes import confident_mistakes
from emotone.evaluation.scored_clips import ScoredClips
from emotone.files import atomic
from emotone.labels import NO_VOICE
from emotone.text import markdown_table

ADAPTATION_ROWS = {
    "before_in_common": "before, on the labels in common",
    "after_in_common": "after, on the labels in common",
    "after": "after, on all labels",
}


SPEAKERS_SHOWN = 100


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
        **EmotionMetrics().compute(predictions=predictions.probabilities, references=predictions.references),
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


def summary_table(summary: dict[str, Any]) -> str:
    columns = {"the label that users see": summary}
    if "among_data_labels" in summary:
        columns["best of the data's labels"] = summary["among_data_labels"]
    rows = [
        [
            title,
            *(
                "{} ({} to {})".format(
                    *(shown_metric(name, x) for x in (each[name], *each["intervals"][name]))
                )
                for each in columns.values()
            ),
        ]
        for name, title in METRIC_NAMES.items()
    ]
    return f"{markdown_table(['metric (95% interval)', *columns], rows)}\n\n{METRICS_KEY}"


def write_report(summary: dict[str, Any], predictions: ScoredClips, file: Path, audio: bool = True) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emotone.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}"
    page = environment.get_template("report.html").render(
        summary=summary,
        metric_names=METRIC_NAMES,
        speakers=speaker_rows(predictions)[:SPEAKERS_SHOWN],
        bins=reliability_bins(predictions.counts()),
        mistakes=confident_mistakes(predictions, audio),
    )
    with atomic(file) as draft:
        draft.write_text(page, encoding="utf-8")


def speaker_rows(predictions: ScoredClips) -> list[dict[str, Any]]:
    """Each speaker's scores, the worst first."""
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
    return sorted(rows, key=lambda row: row["ua"])


def reliability_bins(counts: Counts) -> list[dict[str, float]]:
    bins = zip(counts.bin_clips[0], counts.bin_confidence[0], counts.bin_hits[0], strict=True)
    return [
        {"clips": int(clips), "confidence": confidence / clips, "accuracy": hits / clips}
        for clips, confidence, hits in bins
        if clips
    ]
