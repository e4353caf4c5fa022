"""The model under test: one of ours, or any audio classifier that transformers can load."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset
from rich.console import Console
from rich.progress import track

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import (
    ModelName,
    graph_metadata,
    is_foreign,
    locate,
    read_config,
)
from emotone.corpora import column, take, waveforms
from emotone.errors import notify
from emotone.evaluation.scored_clips import PREDICTED
from emotone.files import atomic
from emotone.inference import Recognizer
from emotone.inference.baseline import Baselines
from emotone.inference.foreign_engine import check_foreign_precision, foreign_outputs
from emotone.inference.predicting import unwrap
from emotone.labels import NO_VOICE
from emotone.results import Prediction

ANSWERS = "answers.npz"


class Classifier:
    """Gives the answers that users get: through the same windows, whoever made the model.

    The weights load at the first prediction. Until then, `chosen` may name the labels to choose between.
    """

    ratings: Sequence[str] = ()

    def __init__(
        self, model: ModelName, device: str = "cpu", int8: bool = False, bfloat16: bool = False
    ) -> None:
        self.model, self.device, self._int8, self.folder = model, device, int8, locate(model)
        self.name = self.folder.resolve().name if Path(model).expanduser().is_dir() else str(model)
        self._bfloat16 = bfloat16
        self.chosen: list[str] | None = None
        self.is_ours = not is_foreign(self.folder)
        if not self.is_ours:
            check_foreign_precision(model, int8, bfloat16)
        outputs = read_config(self.folder) if self.is_ours else foreign_outputs(self.folder)
        self.labels: list[str] = outputs["labels"]
        self.ratings = outputs.get("ratings", ())

    @cached_property
    def int8(self) -> bool:
        return self._int8 and self._runs_in("int8")

    @cached_property
    def bfloat16(self) -> bool:
        return self._bfloat16 and self._runs_in("bfloat16")

    def _runs_in(self, precision: str) -> bool:
        """Results record a precision only where asking for it took effect."""
        if not (used := self.recognizer.precision == precision):
            notify(f"--{precision} changes nothing for {self.name} on this machine.")
        return used

    def predict(
        self, clips: Iterable[Waveform], timeline: bool = False, baseline: Baselines = None
    ) -> Iterator[Prediction]:
        outcomes = self.recognizer.predict_each(clips, SAMPLING_RATE, timeline=timeline, baseline=baseline)
        return (unwrap(outcome)[0] for outcome in outcomes)

    def score(self, clips: Iterable[Waveform], count: int) -> pd.DataFrame:
        console = Console(stderr=True)
        progress = track(
            self.predict(clips),
            "Scoring",
            count,
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        labels = [label for label in self.chosen or self.labels if label != NO_VOICE] + [NO_VOICE]
        rows = [[*map(each.scores.get, labels), *each.ratings.values()] for each in progress]
        return pd.DataFrame(rows, columns=[*labels, *map(PREDICTED.format, self.ratings)], dtype=float)

    def score_table(
        self, table: Dataset, change: Callable[[int, Waveform], Waveform] | None = None
    ) -> pd.DataFrame:
        """In the table's order. `change(row, waveform)` alters each clip first."""
        rows: list[int] = []

        def clips() -> Iterator[Waveform]:
            for row, waveform in waveforms(table):
                rows.append(row)
                yield change(row, waveform) if change else waveform

        return self.score(clips(), len(table)).iloc[np.argsort(rows)].reset_index(drop=True)

    @cached_property
    def recognizer(self) -> Recognizer:
        return Recognizer(
            self.folder if self.is_ours else self.model,
            device=self.device,
            int8=self._int8,
            bfloat16=self._bfloat16,
            labels=self.chosen,
        )


def fastest_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def run_answers(run: Path, table: Dataset) -> pd.DataFrame:
    """A run's answers for surveyed clips. Its folder keeps them by the audio, so no clip is scored twice."""
    model, digests = json.dumps(graph_metadata(run)), column(table, "digest")
    labels: list[str] = []
    answers: dict[str, Any] = {}
    if (run / ANSWERS).exists():
        with np.load(run / ANSWERS) as saved:
            if str(saved["model"]) == model:
                labels = saved["labels"].tolist()
                answers = dict(zip(saved["digests"].tolist(), saved["probabilities"], strict=True))
    if missing := {digest: row for row, digest in enumerate(digests) if digest not in answers}:
        fresh = Classifier(run, fastest_device()).score_table(take(table, missing.values()))
        labels = list(fresh.columns)
        answers.update(zip(missing, fresh.to_numpy(), strict=True))
        with atomic(run / ANSWERS) as draft:
            np.savez(
                draft, model=model, labels=labels, digests=list(answers), probabilities=list(answers.values())
            )
    return pd.DataFrame([answers[digest] for digest in digests], columns=labels)
