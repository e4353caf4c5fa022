"""Which clips a model was trained on, so that they are never scored by accident.

`known_clips.npz` recognises the bundled models' corpora when they come as someone's own data. It holds
checksums of each file, under `CORPUS/SPLIT`: the samples differ in their last bits between decoders.
"""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Dataset

from emotone.checkpoint import CLIPS, influences
from emotone.corpora import CORPORA, column, take, why_optimistic
from emotone.corpora.splits import listed_splits
from emotone.evaluation.metrics import Array
from emotone.text import spreadsheet_text

CLIP_COLUMNS = ["corpus", "digest", "speaker", "split"]


KNOWN_CLIPS = Path(__file__).with_name("known_clips.npz")
FIELDS = SIZE, CONTENT, NAME, CENTISECONDS = range(4)  # the rows of each array
PADDING_CENTISECONDS = 10  # what a lossy encoder may add to a clip
# Corpora can share a scheme of names, as BanglaSER and RAVDESS do. Then few of the lengths agree too.
AGREEING_SHARE, FEWEST_AGREEING = 0.8, 3


def listed_as(table: Dataset, splits: tuple[str, ...] = ("test",)) -> Array:
    """For each clip, whether the committed list holds it out for one of these splits."""
    return np.isin(listed_splits(table), splits)


@dataclass(frozen=True)
class TrainingData:
    """A run lists its clips in clips.csv. A bundled or published model only names its corpora."""

    clips: pd.DataFrame
    listed_corpora: frozenset[str]  # trained on in full, but for the committed list
    complete: bool  # whether those two cover all of its training

    @classmethod
    def of(cls, checkpoint: Path) -> "TrainingData":
        """What a checkpoint, the models that it started from and their teachers were trained on."""
        clips, complete = [pd.DataFrame(columns=CLIP_COLUMNS)], True
        corpora: set[str] = set()
        for folder, run in influences(checkpoint):
            if run and (folder / CLIPS).exists():
                rows = pd.read_csv(folder / CLIPS, dtype=str, keep_default_na=False)
                clips.append(rows.loc[rows["split"] != "test", CLIP_COLUMNS])
            else:
                # A published model's `sources` add its base's and its teacher's corpora.
                corpora.update(run.get("corpora", []), run.get("sources", []))
                complete &= "corpora" in run and set(run["corpora"]) <= set(CORPORA)
        return cls(pd.concat(clips), frozenset(corpora & set(CORPORA)), complete)

    @property
    def corpora(self) -> set[str]:
        return set(self.clips["corpus"]) | self.listed_corpora

    def contains(self, table: Dataset, validation_counts: bool = True) -> Array:
        """For each surveyed clip, whether it trained the model, or chose its epoch and temperature."""
        clips = self.clips if validation_counts else self.clips[self.clips["split"] == "train"]
        same_audio = pd.Series(column(table, "digest")).isin(clips["digest"]).to_numpy()
        in_corpus = pd.Series(column(table, "corpus")).isin(self.listed_corpora).to_numpy()
        held_out = listed_as(table, ("test",) if validation_counts else ("test", "validation"))
        trained_on: Array = same_audio | (in_corpus & ~held_out)
        unnamed = np.flatnonzero(~np.isin(column(table, "corpus"), list(CORPORA)))
        if self.listed_corpora and len(unnamed):
            splits = ("train", "validation") if validation_counts else ("train",)
            trained_on[unnamed] |= are_known(take(table, unnamed), self.listed_corpora, splits)
        return trained_on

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


def are_known(table: Dataset, corpora: Collection[str], splits: Collection[str]) -> Array:
    """For each surveyed clip, whether it is in these splits of these corpora, renamed or else re-encoded."""
    files, lengths = _files(table), _centiseconds(table)
    sizes, names = [file.stat().st_size for file in files], [_name(file) for file in files]
    found = np.zeros(len(table), bool)
    copies: set[tuple[int, int]] = set()
    with np.load(KNOWN_CLIPS) as saved:
        for corpus in corpora:
            if parts := [saved[key] for split in splits if (key := f"{corpus}/{split}") in saved]:
                known = np.hstack(parts).tolist()
                copies.update(zip(known[SIZE], known[CONTENT], strict=True))
                found |= _namesakes(names, lengths, dict(zip(known[NAME], known[CENTISECONDS], strict=True)))
    known_sizes = {size for size, _ in copies}
    suspects = {file: size for file, size in zip(files, sizes, strict=True) if size in known_sizes}
    copied = {file for file, size in suspects.items() if (size, _content(file)) in copies}
    found[[file in copied for file in files]] = True
    return found


def _namesakes(names: list[int], lengths: list[int], known_lengths: Mapping[int, int]) -> Array:
    """The clips that have both the name and the length of one of a corpus's."""
    gaps = np.array([known_lengths.get(name, np.nan) for name in names]) - lengths
    agree = np.abs(gaps) <= PADDING_CENTISECONDS
    return np.asarray(agree & (agree.sum() >= max(AGREEING_SHARE * np.isfinite(gaps).sum(), FEWEST_AGREEING)))


def _files(table: Dataset) -> list[Path]:
    return [Path(audio["path"]) for audio in column(table, "audio")]


def _centiseconds(table: Dataset) -> list[int]:
    return [round(100 * seconds) for seconds in column(table, "duration")]


def _name(file: Path) -> int:
    return zlib.crc32(file.stem.lower().encode())


def _content(file: Path) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
