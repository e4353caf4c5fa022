"""The contents of metrics.json. It names no speaker and no file, so it can be published."""

from typing import Any

import numpy as np

from emotone.evaluation.evaluate_metric import EmotionMetrics
from emotone.evaluation.metrics import METRIC_NAMES
from emotone.evaluation.predictions import Predictions
from emotone.evaluation.tables import markdown_table
from emotone.inference import NO_VOICE


def brief(predictions: Predictions) -> dict[str, float]:
    scores = predictions.scores()
    return {"clips": len(predictions), **{name: scores[name] for name in ("ua", "wa", "macro_f1", "ece")}}


def class_table(predictions: Predictions) -> dict[str, dict[str, float]]:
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


def confusion(predictions: Predictions) -> dict[str, Any]:
    """Clips by true label (rows) and by the label given (columns), which may be one that no clip has."""
    rows, said = predictions.classes, predictions.said
    columns = rows + [label for label in predictions.labels if label not in rows and label in said]
    counts = np.zeros((len(predictions.labels),) * 2, int)
    np.add.at(counts, (predictions.references, predictions.probabilities.argmax(axis=1)), 1)
    cells = np.ix_(*([predictions.labels.index(label) for label in side] for side in (rows, columns)))
    return {"rows": rows, "columns": columns, "counts": counts[cells].tolist()}


def summarize(predictions: Predictions) -> dict[str, Any]:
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
                "{:.3f} ({:.3f} to {:.3f})".format(each[name], *each["intervals"][name])
                for each in columns.values()
            ),
        ]
        for name, title in METRIC_NAMES.items()
    ]
    return markdown_table(["metric (95% interval)", *columns], rows)
