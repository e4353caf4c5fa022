"""The model under test: one of ours, or any audio classifier that transformers can load."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soxr
from datasets import Dataset
from rich.console import Console
from rich.progress import track

from emotone.audio import SAMPLING_RATE, Recording, Waveform
from emotone.checkpoint import (
    ModelName,
    checkpoint_path,
    graph_metadata,
    is_foreign,
    locate,
    read_config,
    split_revision,
)
from emotone.corpora import column, take, waveforms
from emotone.errors import EmotoneError, notify
from emotone.files import atomic
from emotone.inference import Recognizer
from emotone.inference.engines import Scores
from emotone.inference.predicting import Job, predict_all, unwrap
from emotone.inference.scoring import Scorer
from emotone.labels import NO_VOICE
from emotone.results import Prediction

ANSWERS = "answers.npz"
SHORTEST_INPUT = SAMPLING_RATE // 4  # Wav2Vec2 and its kin fail on a few hundred samples


class Classifier:
    """Gives the answers that users get: through the same windows, whoever made the model.

    The weights load at the first prediction. Until then, `chosen` may name the labels to choose between.
    """

    def __init__(
        self, model: ModelName, device: str = "cpu", int8: bool = False, bfloat16: bool = False
    ) -> None:
        self.model, self.device, self._int8, self.folder = model, device, int8, locate(model)
        self.name = self.folder.resolve().name if Path(model).expanduser().is_dir() else str(model)
        self._bfloat16 = bfloat16
        self.chosen: list[str] | None = None
        self.is_ours = not is_foreign(self.folder)
        if self.is_ours:
            self.labels: list[str] = read_config(self.folder)["labels"]
        elif int8:
            raise EmotoneError(f"{model} is not an emotone model, so it has no int8 form. Leave out --int8.")
        elif bfloat16:
            raise EmotoneError(
                f"{model} is not an emotone model, so it runs in float32. Leave out --bfloat16."
            )
        else:
            self.labels = self._foreign.labels

    @cached_property
    def int8(self) -> bool:
        return self._int8 and self._runs_in("int8")

    @cached_property
    def bfloat16(self) -> bool:
        return self._bfloat16 and self._runs_in("bfloat16")

    def _runs_in(self, precision: str) -> bool:
        """Results record a precision only where asking for it took effect."""
        if not (used := self.is_ours and self._recognizer.precision == precision):
            notify(f"--{precision} changes nothing for {self.name} on this machine.")
        return used

    def predict(self, clips: Iterable[Waveform], timeline: bool = False) -> Iterator[Prediction]:
        if self.is_ours:
            outcomes = self._recognizer.predict_each(clips, SAMPLING_RATE, timeline=timeline)
        else:
            job = Job(Scorer(self._foreign, self.labels, False, self.chosen), timeline=timeline)
            outcomes = predict_all(job, (Recording(clip, SAMPLING_RATE) for clip in clips), 1, 1)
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
        return pd.DataFrame([prediction.scores for prediction in progress], columns=labels)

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
    def _recognizer(self) -> Recognizer:
        return Recognizer(
            checkpoint_path(self.folder),
            device=self.device,
            int8=self._int8,
            bfloat16=self._bfloat16,
            labels=self.chosen,
        )

    @cached_property
    def _foreign(self) -> "ForeignEngine":
        return ForeignEngine(
            self.folder if Path(self.model).expanduser().is_dir() else self.model, self.device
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


class ForeignEngine:
    """Runs someone else's classifier one clip at a time, since padding changes the answers of many."""

    def __init__(self, model: ModelName, device: str) -> None:
        from transformers import AutoFeatureExtractor, AutoModelForAudioClassification

        from emotone.inference.torch_engine import move_to

        name, revision = split_revision(model) if isinstance(model, str) else (model, None)
        try:
            self.network, report = AutoModelForAudioClassification.from_pretrained(
                name, revision=revision, output_loading_info=True, trust_remote_code=False, dtype="float32"
            )
            self.extractor = AutoFeatureExtractor.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
        except Exception as error:  # transformers, safetensors and the Hub's client each raise their own
            raise EmotoneError(
                f"{model} cannot be loaded as an audio classifier. Give a model that runs in "
                f'pipeline("audio-classification") without remote code. The cause: {error}'
            ) from error
        # Wav2Vec2's mask embedding is used in training alone, and many checkpoints leave it out.
        if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
            raise EmotoneError(
                f"{model} lacks {len(missing)} tensors, such as {missing[0]}, so it answers at random. "
                "Give a model that was trained and saved as an audio classifier."
            )
        move_to(self.network.eval(), device)
        self.labels = [str(label) for _, label in sorted(self.network.config.id2label.items())]

    def __call__(self, clips: Sequence[Waveform]) -> list[Scores]:
        return [Scores(self._probabilities(clip), np.zeros(0)) for clip in clips]

    def _probabilities(self, clip: Waveform) -> Any:
        import torch

        rate = self.extractor.sampling_rate
        clip = np.pad(clip, (0, max(0, SHORTEST_INPUT - len(clip))))
        if rate != SAMPLING_RATE:
            clip = soxr.resample(clip, SAMPLING_RATE, rate)
        batch = self.extractor(clip, sampling_rate=rate, return_tensors="pt").to(self.network.device)
        with torch.inference_mode():
            return self.network(**batch).logits[0].softmax(-1).cpu().numpy()
