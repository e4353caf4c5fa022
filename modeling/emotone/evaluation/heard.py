"""Which clips a model has heard in training, so that they are never scored by accident."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from emotone.corpora import CORPORA, HELD_OUT, column, why_optimistic
from emotone.errors import EmotoneError
from emotone.evaluation.metrics import Array
from emotone.evaluation.records import read_json
from emotone.inference import locate

CLIP_COLUMNS = ["corpus", "digest", "speaker", "split"]


def listed_as(table: Dataset, splits: tuple[str, ...] = ("test",)) -> Array:
    """For each clip, whether the committed list holds it out for one of these splits."""
    rows = zip(column(table, "corpus"), column(table, "speaker"), column(table, "id"), strict=True)
    held = {(corpus, key) for corpus, lists in HELD_OUT.items() for split in splits for key in lists[split]}
    keys = [(corpus, clip.split("/")[1] if corpus == "commonvoice" else who) for corpus, who, clip in rows]
    return np.array([key in held for key in keys], bool)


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


@dataclass(frozen=True)
class Heard:
    """A run lists its clips in clips.csv. A bundled or published model only names its corpora."""

    clips: pd.DataFrame
    listed_corpora: frozenset[str]  # trained on in full, but for the committed list
    complete: bool  # whether those two cover all of its training

    @classmethod
    def by(cls, checkpoint: Path) -> "Heard":
        """What a checkpoint and the models that it started from were trained on."""
        clips, complete = [pd.DataFrame(columns=CLIP_COLUMNS)], True
        corpora: set[str] = set()
        for folder, run in lineage(checkpoint):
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
        return np.asarray(same_audio | (in_corpus & ~held_out))

    def why_optimistic(self, table: Dataset) -> str | None:
        """Whether other clips of the same voices may have trained the model."""
        related = self.clips[
            self.clips["corpus"].isin(column(table, "corpus")) & (self.clips["split"] == "train")
        ]
        if related.empty:
            return None
        speakers = [speaker or None for speaker in related["speaker"]]
        return why_optimistic(
            Dataset.from_dict({"corpus": list(related["corpus"]), "speaker": speakers}), table
        )
