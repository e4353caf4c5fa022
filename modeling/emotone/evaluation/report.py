"""One HTML page that needs no other file, no script and no network."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from emotone.evaluation.metrics import METRIC_NAMES, Counts
from emotone.evaluation.predictions import Predictions
from emotone.files import atomic

MISTAKES_SHOWN = 25
SPEAKERS_SHOWN = 100


def write_report(summary: dict[str, Any], predictions: Predictions, file: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emotone.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}"
    clips = predictions.frame()
    mistakes = clips[clips["label"] != clips["prediction"]].nlargest(MISTAKES_SHOWN, "score")
    page = environment.get_template("report.html").render(
        summary=summary,
        metric_names=METRIC_NAMES,
        speakers=speaker_rows(predictions)[:SPEAKERS_SHOWN],
        bins=reliability_bins(predictions.counts()),
        mistakes=mistakes.fillna({"speaker": "", "start": 0, "end": 0, "channel": 0}).to_dict("records"),
    )
    with atomic(file) as draft:
        draft.write_text(page, encoding="utf-8")


def speaker_rows(predictions: Predictions) -> list[dict[str, Any]]:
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
