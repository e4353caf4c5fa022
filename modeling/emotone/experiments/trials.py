"""One recipe, trained and scored on each of some folds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import DatasetDict

from emotone.corpora import Fold, column, label_names, why_optimistic
from emotone.corpora.notices import notify
from emotone.evaluation.classifier import run_guesses
from emotone.evaluation.cost import cost
from emotone.evaluation.heard import Heard
from emotone.evaluation.predictions import Guesses, Predictions, clip_frame
from emotone.evaluation.records import claim, fingerprint, read_json
from emotone.inference import load_model
from emotone.training import Recipe, train

FOLD_METRICS = ["ua", "wa", "macro_f1"]


@dataclass(frozen=True)
class Trial:
    tests: dict[str, Predictions]  # one for each fold; across corpora, one for each "source -> target"
    caveats: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def pooled(self) -> Predictions:
        return Predictions.pooled(list(self.tests.values()))

    def summary(self) -> dict[str, Any]:
        """Each fold's scores, their mean and spread, and the score of all the folds' clips together."""
        scores = pd.DataFrame({name: test.scores() for name, test in self.tests.items()}).T[FOLD_METRICS]
        pooled = self.pooled
        return {
            "mean": scores.mean().to_dict(),
            "std": scores.std().to_dict() if len(scores) > 1 else None,
            "pooled": {"ua": pooled.scores()["ua"], "interval": pooled.intervals()["ua"]},
            "folds": {name: {"clips": len(test), **scores.loc[name]} for name, test in self.tests.items()},
            "caveats": self.caveats,
            **self.details,
        }


def folder_name(*words: str) -> str:
    """A recipe's name and overrides as one safe part of a path."""
    return re.sub(r"^\.|[^\w.=-]", "_", " ".join(words))


def save_folds(folds: Sequence[Fold], output: Path) -> None:
    """Every recipe that trains under `output`, today or later, must get these same folds."""
    listing = [
        {
            "name": fold.name,
            **{
                split: {"fingerprint": fingerprint(table), "ids": column(table, "id")}
                for split, table in fold.items()
            },
        }
        for fold in folds
    ]
    claim(output / "folds.json", listing, "clips or folds")


def run_trial(recipe: Recipe, folds: Sequence[Fold], output: Path, split: str = "test") -> Trial:
    """Train into `output/fold-N`, or resume. Training is never given the test clips."""
    tests: dict[str, Predictions] = {}
    caveats, runs = [], []
    for number, fold in enumerate(folds, 1):
        notify(f"{recipe.name}: fold {number} of {len(folds)} ({fold.name})")
        run = train(
            recipe, DatasetDict(train=fold["train"], validation=fold["validation"]), output / f"fold-{number}"
        )
        runs.append(read_json(run / "run.json"))
        table = fold[split]
        tests.update(fold_tests(fold, split, run_guesses(run, table)))
        if leaked := int(Heard.by(run).mask(table, validation_counts=split == "test").sum()):
            caveats.append(
                f"{fold.name}: {leaked} of the {len(table)} scored clips also trained the model, its "
                "teacher, or the one that it started from."
            )
    details = {
        **cost(*load_model(run)),
        "epochs": [record["epochs"] for record in runs],
        "training_seconds": round(sum(record["seconds"] for record in runs)),
    }
    return Trial(tests, caveats, details)


def majority_trial(folds: Sequence[Fold], split: str = "test") -> Trial:
    """Always the commonest label of each fold's training clips."""
    tests = {}
    for fold in folds:
        counts = Counter(sorted(label_names(fold["train"])))
        shares = np.array(list(counts.values())) / counts.total()
        tests.update(fold_tests(fold, split, (list(counts), np.tile(shares, (len(fold[split]), 1)))))
    return Trial(tests)


def fold_tests(fold: Fold, split: str, guesses: Guesses) -> dict[str, Predictions]:
    """As in the papers, the answer is the best of the fold's labels: never `no_voice`, nor a base model's."""
    labels = sorted({label for table in fold.values() for label in label_names(table)})
    predictions = Predictions.of(clip_frame(fold[split]), guesses).among(labels)
    if set(predictions.clips["corpus"]) & set(column(fold["train"], "corpus")):
        return {fold.name: predictions}
    return {f"{fold.name} -> {target}": part for target, part in predictions.by("corpus").items()}


def fold_caveats(folds: Sequence[Fold], split: str = "test") -> list[str]:
    if split == "validation":
        return ["These are the validation clips, which also chose the epoch: use the scores only to choose."]
    reasons = {fold.name: why_optimistic(fold["train"], fold["test"]) for fold in folds}
    return [f"{name}: the score is optimistic, because {why}." for name, why in reasons.items() if why]
