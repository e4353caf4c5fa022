"""A model's probabilities for labelled clips, and the views of them that get scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from emotone.corpora import column, label_names
from emotone.corpora.table import rating_matrix, rating_names
from emotone.evaluation import concordance, metrics
from emotone.evaluation.metrics import Array
from emotone.files import atomic
from emotone.text import spreadsheet_text

# The columns of a rating: the raters' in a table of clips, and a model's among its answers.
RATED, PREDICTED = "rated({})", "predicted({})"


def _named(columns: Iterable[str], form: str) -> list[str]:
    return [name[len(form) - 3 : -1] for name in columns if name.startswith(form[:-3]) and name.endswith(")")]


def clip_frame(table: Dataset) -> pd.DataFrame:
    """What reports say about each clip of a surveyed table."""
    names = ("id", "corpus", "speaker", "sex", "start", "end", "channel", "duration")
    clips = pd.DataFrame({name: column(table, name) for name in names})
    clips.insert(1, "file", [audio["path"] for audio in column(table, "audio")])
    ratings = rating_names(table)
    rated = dict(zip(map(RATED.format, ratings), rating_matrix(table, ratings).T, strict=True))
    return clips.assign(channel=clips["channel"].astype("Int64"), label=label_names(table), **rated)


@dataclass(frozen=True)
class ScoredClips:
    clips: pd.DataFrame
    labels: list[str]  # the columns of `probabilities`; every clip's label is among them
    probabilities: Array

    @classmethod
    def of(
        cls, clips: pd.DataFrame, answers: pd.DataFrame, names: Mapping[str, str] | None = None
    ) -> "ScoredClips":
        """`answers` has a column for each label. `names` renames them; those of one name are summed.

        Its `PREDICTED` columns join those of `clips`.
        """
        predicted = [PREDICTED.format(name) for name in _named(answers.columns, PREDICTED)]
        clips = clips.assign(**{name: answers[name].to_numpy(np.float64) for name in predicted})
        answers = answers.drop(columns=predicted)
        renamed = [(names or {}).get(label, label) for label in answers.columns]
        labels = list(dict.fromkeys([*renamed, *sorted(set(clips["label"]))]))
        membership = np.array(renamed)[:, None] == np.array(labels)
        return cls(clips.reset_index(drop=True), labels, answers.to_numpy(np.float64) @ membership)

    @classmethod
    def pooled(cls, parts: Sequence["ScoredClips"]) -> "ScoredClips":
        frames = [pd.DataFrame(part.probabilities, columns=part.labels) for part in parts]
        joined = pd.concat(frames).fillna(0)
        clips = pd.concat([part.clips for part in parts], ignore_index=True)
        return cls(clips, list(joined.columns), joined.to_numpy())

    def __len__(self) -> int:
        return len(self.clips)

    @property
    def references(self) -> Array:
        return pd.Index(self.labels).get_indexer(pd.Index(self.clips["label"]))

    @property
    def said(self) -> Array:
        """The label that a user would see for each clip."""
        return np.asarray(np.array(self.labels)[self.probabilities.argmax(axis=1)])

    @property
    def classes(self) -> list[str]:
        """The labels that some clip has."""
        present = set(self.clips["label"])
        return [label for label in self.labels if label in present]

    def share_called(self, label: str) -> float:
        return float(np.mean(self.said == label))

    def where(self, kept: "pd.Series[bool] | Array") -> "ScoredClips":
        rows = np.asarray(kept, bool)
        return ScoredClips(self.clips[rows].reset_index(drop=True), self.labels, self.probabilities[rows])

    def by(self, name: str) -> dict[str, "ScoredClips"]:
        """One part for each known value of a column, such as `corpus` or `sex`."""
        values = self.clips[name]
        return {value: self.where(values == value) for value in sorted(values.dropna().unique())}

    def among(self, labels: Sequence[str]) -> "ScoredClips":
        """The clips with these labels, when the model must choose one of them."""
        kept, labels = self.where(self.clips["label"].isin(labels)), list(labels)
        chosen = kept.probabilities @ (np.array(self.labels)[:, None] == np.array(labels))
        return replace(kept, labels=labels, probabilities=metrics.ratio(chosen, chosen.sum(1, keepdims=True)))

    def independent_units(self) -> tuple[str, list[str]]:
        """What intervals resample, and each clip's: speakers if there are two, else recordings or clips."""
        speakers = self.clips["corpus"] + "/" + self.clips["speaker"].astype("string")
        if speakers.nunique() > 1:
            return "speakers", list(speakers.fillna(self.clips["file"]))
        if self.clips["file"].nunique() > 1:
            return "recordings", list(self.clips["file"])
        return "clips", list(self.clips["id"])

    def counts(self) -> metrics.Counts:
        return metrics.Counts.of(self.references, self.probabilities)

    def scores(self) -> dict[str, float]:
        return metrics.score(self.references, self.probabilities)

    def intervals(self) -> dict[str, list[float]]:
        return metrics.intervals(self.references, self.probabilities, self.independent_units()[1])

    @property
    def ratings(self) -> list[str]:
        """Those that the model gives and some clip has."""
        rated = _named(self.clips.dropna(axis=1, how="all").columns, RATED)
        return [name for name in rated if PREDICTED.format(name) in self.clips]

    def rating(self, name: str) -> tuple[Array, Array]:
        """The raters' and the model's. A clip in which it found no voice counts as its mean answer."""
        given = self.clips[PREDICTED.format(name)]
        return self.clips[RATED.format(name)].to_numpy(), given.fillna(given.mean()).fillna(0).to_numpy()

    def rating_scores(self) -> dict[str, dict[str, Any]]:
        return {
            name: concordance.agreement(*self.rating(name))
            | {"interval": concordance.ccc_interval(*self.rating(name), self.independent_units()[1])}
            for name in self.ratings
        }

    def minus(self, other: "ScoredClips") -> dict[str, Any]:
        """The paired difference from another model's answers for the same clips: in UA, and each CCC."""
        labels, groups = list(dict.fromkeys(self.labels + other.labels)), self.independent_units()[1]
        ours, theirs = (
            each.probabilities @ (np.array(each.labels)[:, None] == np.array(labels))
            for each in (self, other)
        )
        gain, interval = metrics.paired_difference(self.references, ours, theirs, groups)
        ratings = {
            name: concordance.ccc_difference(*self.rating(name), other.rating(name)[1], groups)
            for name in self.ratings
            if name in other.ratings
        }
        return {"ua": gain, "interval": interval} | ({"ratings": ratings} if ratings else {})

    def recalls(self) -> dict[str, float]:
        recall = dict(zip(self.labels, self.counts().recall[0].tolist(), strict=True))
        return {label: recall[label] for label in self.classes}

    def frame(self) -> pd.DataFrame:
        return self.clips.assign(prediction=self.said, score=self.probabilities.max(axis=1))

    def save_csv(self, file: Path) -> None:
        scores = pd.DataFrame(self.probabilities, columns=[f"p({label})" for label in self.labels])
        rows = self.frame().map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
        rows["channel"] = self.clips["channel"]
        with atomic(file) as draft:
            pd.concat([rows, scores], axis=1).to_csv(draft, index=False, float_format="%.8g")
