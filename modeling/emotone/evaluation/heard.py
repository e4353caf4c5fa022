"""Which clips a model has heard in training, so that they are never scored by accident."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from datasets import Dataset

from emotone.corpora import CORPORA, column, take, why_optimistic
from emotone.corpora.splits import listed_splits
from emotone.errors import EmotoneError
from emotone.evaluation.known_clips import are_known
from emotone.evaluation.metrics import Array
from emotone.evaluation.records import read_json
from emotone.inference import locate
from emotone.text import spreadsheet_text

CLIP_COLUMNS = ["corpus", "digest", "speaker", "split"]


def listed_as(table: Dataset, splits: tuple[str, ...] = ("test",)) -> Array:
    """For each clip, whether the committed list holds it out for one of these splits."""
    return np.isin(listed_splits(table), splits)


def lineage(checkpoint: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A checkpoint and its run.json, then the one that it started from, and so on; `{}` ends a lost trail."""
    visited = set()
    while (checkpoint / "run.json").is_file() and checkpoint.resolve() not in visited:
        visited.add(checkpoint.resolve())
        run = read_json(checkpoint / "run.json")
        yield checkpoint, run
        if not (base := run.get("base")):
            return
        try:
            checkpoint = locate(base)
        except EmotoneError:
            break
    yield checkpoint, {}


def influences(checkpoint: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The `lineage` of a checkpoint and of every teacher in it: a student learns its teacher's clips."""
    waiting, visited = [checkpoint], {checkpoint.resolve()}
    while waiting:
        for folder, run in lineage(waiting.pop()):
            yield folder, run
            try:
                teacher = _teacher(folder)
            except (EmotoneError, yaml.YAMLError):
                yield folder, {}
                continue
            if teacher and teacher.resolve() not in visited:
                visited.add(teacher.resolve())
                waiting.append(teacher)


def _teacher(checkpoint: Path) -> Path | None:
    file = checkpoint / "recipe.yaml"
    recipe = yaml.safe_load(file.read_bytes()) if file.is_file() else None
    taught = recipe.get("distillation") if isinstance(recipe, dict) else None
    return locate(taught["teacher"]) if taught else None


@dataclass(frozen=True)
class Heard:
    """A run lists its clips in clips.csv. A bundled or published model only names its corpora."""

    clips: pd.DataFrame
    listed_corpora: frozenset[str]  # trained on in full, but for the committed list
    complete: bool  # whether those two cover all of its training

    @classmethod
    def by(cls, checkpoint: Path) -> "Heard":
        """What a checkpoint, the models that it started from and their teachers were trained on."""
        clips, complete = [pd.DataFrame(columns=CLIP_COLUMNS)], True
        corpora: set[str] = set()
        for folder, run in influences(checkpoint):
            if run and (folder / "clips.csv").exists():
                rows = pd.read_csv(folder / "clips.csv", dtype=str, keep_default_na=False)
                clips.append(rows.loc[rows["split"] != "test", CLIP_COLUMNS])
            else:
                # A published model's `sources` add its base's and its teacher's corpora.
                corpora.update(run.get("corpora", []), run.get("sources", []))
                complete &= "corpora" in run and set(run["corpora"]) <= set(CORPORA)
        return cls(pd.concat(clips), frozenset(corpora & set(CORPORA)), complete)

    @property
    def corpora(self) -> set[str]:
        return set(self.clips["corpus"]) | self.listed_corpora

    def mask(self, table: Dataset, validation_counts: bool = True) -> Array:
        """For each surveyed clip, whether it trained the model, or chose its epoch and temperature."""
        clips = self.clips if validation_counts else self.clips[self.clips["split"] == "train"]
        same_audio = pd.Series(column(table, "digest")).isin(clips["digest"]).to_numpy()
        in_corpus = pd.Series(column(table, "corpus")).isin(self.listed_corpora).to_numpy()
        held_out = listed_as(table, ("test",) if validation_counts else ("test", "validation"))
        heard: Array = same_audio | (in_corpus & ~held_out)
        unnamed = np.flatnonzero(~np.isin(column(table, "corpus"), list(CORPORA)))
        if self.listed_corpora and len(unnamed):
            splits = ("train", "validation") if validation_counts else ("train",)
            heard[unnamed] |= are_known(take(table, unnamed), self.listed_corpora, splits)
        return heard

    def why_optimistic(self, table: Dataset) -> str | None:
        """Whether other clips of the same voices may have trained the model."""
        related = self.clips[
            self.clips["corpus"].isin(column(table, "corpus")) & (self.clips["split"] == "train")
        ]
        if related.empty:
            return None
        unquoted = {spreadsheet_text(name): name for name in column(table, "speaker") if name}
        speakers = [unquoted.get(speaker, speaker) or None for speaker in related["speaker"]]
        return why_optimistic(
            Dataset.from_dict({"corpus": list(related["corpus"]), "speaker": speakers}), table
        )
