"""One recipe, trained and scored on each of some folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from datasets import DatasetDict
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import RUN, load_model, read_record
from emotone.corpora import Fold, column, label_names, why_optimistic
from emotone.corpora.table import fingerprint
from emotone.errors import notify
from emotone.evaluation.classifier import run_answers
from emotone.evaluation.concordance import agreement
from emotone.evaluation.overlap import TrainingData
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.files import claim_folder
from emotone.training import Recipe, train

FOLD_METRICS = ["ua", "wa", "macro_f1"]


SECONDS = 5


@dataclass(frozen=True)
class Trial:
    tests: dict[str, ScoredClips]  # one for each fold; across corpora, one for each "source -> target"
    caveats: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def pooled(self) -> ScoredClips:
        return ScoredClips.pooled(list(self.tests.values()))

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
            **({"ratings": self._ratings()} if pooled.ratings else {}),
            **self.details,
        }

    def _ratings(self) -> dict[str, Any]:
        """Each rating's scores on all the folds' clips together, and its CCC in each fold."""
        return {
            name: scores
            | {
                "folds": {
                    fold: agreement(*test.rating(name))["ccc"]
                    for fold, test in self.tests.items()
                    if name in test.ratings
                }
            }
            for name, scores in self.pooled.rating_scores().items()
        }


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
    claim_folder(output / "folds.json", listing, "clips or folds")


def run_trial(recipe: Recipe, folds: Sequence[Fold], output: Path, split: str = "test") -> Trial:
    """Train into `output/fold-N`, or resume. Training is never given the test clips."""
    tests: dict[str, ScoredClips] = {}
    caveats, runs = [], []
    for number, fold in enumerate(folds, 1):
        notify(f"{recipe.name}: fold {number} of {len(folds)} ({fold.name})")
        run = train(
            recipe, DatasetDict(train=fold["train"], validation=fold["validation"]), output / f"fold-{number}"
        )
        runs.append(read_record(run, RUN))
        table = fold[split]
        tests.update(fold_tests(fold, split, run_answers(run, table)))
        if leaked := int(TrainingData.of(run).contains(table, validation_counts=split == "test").sum()):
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
        tests.update(
            fold_tests(
                fold, split, pd.DataFrame(np.tile(shares, (len(fold[split]), 1)), columns=list(counts))
            )
        )
    return Trial(tests)


def fold_tests(fold: Fold, split: str, answers: pd.DataFrame) -> dict[str, ScoredClips]:
    """As in the papers, the answer is the best of the fold's labels: never `no_voice`, nor a base model's."""
    labels = sorted({label for table in fold.values() for label in label_names(table)})
    predictions = ScoredClips.of(clip_frame(fold[split]), answers).among(labels)
    if set(predictions.clips["corpus"]) & set(column(fold["train"], "corpus")):
        return {fold.name: predictions}
    return {f"{fold.name} -> {target}": part for target, part in predictions.by("corpus").items()}


def fold_caveats(folds: Sequence[Fold], split: str = "test") -> list[str]:
    if split == "validation":
        return ["These are the validation clips, which also chose the epoch: use the scores only to choose."]
    reasons = {fold.name: why_optimistic(fold["train"], fold["test"]) for fold in folds}
    return [f"{name}: the score is optimistic, because {why}." for name, why in reasons.items() if why]


def cost(model: Any, extractor: Any) -> dict[str, int]:
    """`parameters`, and the `multiply_accumulates` of the network, without its feature extraction."""
    waveform = np.random.default_rng(0).normal(0, 0.1, SECONDS * SAMPLING_RATE).astype(np.float32)
    batch = extractor([waveform], sampling_rate=SAMPLING_RATE, return_tensors="pt")
    if hasattr(model, "multiply_accumulates"):
        # The profiler misses work that a model writes as shifted products.
        work = model.multiply_accumulates(batch[model.main_input_name].shape[1])
    else:
        # It also misses fused attention, so ask for the plain kind.
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model(**batch)
        work = counter.get_total_flops() // 2
    return {
        "parameters": sum(tensor.numel() for tensor in model.parameters()),
        "multiply_accumulates": int(work),
    }
