"""The DATA options of every command, and the tables that they name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from datasets import DatasetDict

from emotone.corpora.builders import load_corpus
from emotone.corpora.clips import Clip
from emotone.corpora.columns import Chosen
from emotone.corpora.folders import read_folder
from emotone.corpora.hub import holds_dataset, read_dataset
from emotone.corpora.manifests import read_manifest
from emotone.corpora.notices import some
from emotone.corpora.sheets import SUFFIXES, TEXT_SUFFIXES
from emotone.corpora.spans import check_spans
from emotone.corpora.table import combine_splits, to_tables
from emotone.errors import EmotoneError

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")
MAX_LABELS = 1000


@dataclass(frozen=True)
class DataSource:
    """Where clips come from. `corpus` may list several, with commas; `data` then has a folder for each."""

    data: str | Path | None = None
    corpus: str | None = None
    audio_column: str | None = None
    label_column: str | None = None
    speaker_column: str | None = None
    lists: str | Path | None = None  # a clone of EmoBox

    @property
    def corpora(self) -> list[str]:
        return list(dict.fromkeys((self.corpus or "").lower().replace(",", " ").split()))

    def folder_of(self, corpus: str) -> Path | None:
        if not self.data:
            return None
        inner = Path(self.data).expanduser() / corpus
        return inner if len(self.corpora) > 1 or inner.is_dir() else Path(self.data)


def load_data(source: DataSource) -> DatasetDict:
    """The clip tables of a source. Where it has no splits of its own, every clip is in `train`."""
    chosen = {"audio": source.audio_column, "label": source.label_column, "speaker": source.speaker_column}
    if source.corpora:
        if any(chosen.values()):
            raise EmotoneError(
                "A public corpus has no columns to name. For your own table, leave out --corpus."
            )
        return combine_splits(
            [load_corpus(name, source.folder_of(name), source.lists) for name in source.corpora]
        )
    if not source.data:
        raise EmotoneError("Say which clips to use: --data PATH, --corpus NAME, or both.")
    clips = _own_clips(str(source.data), chosen)
    _check_clips(str(source.data), clips)
    check_spans(clips)
    return to_tables(clips)


def _own_clips(data: str, chosen: Chosen) -> list[Clip]:
    path = Path(data).expanduser()
    if path.is_dir():
        return read_dataset(str(path), chosen) if holds_dataset(path) else read_folder(path, chosen)
    if path.suffix.lower() in SUFFIXES + TEXT_SUFFIXES:
        return read_manifest(path, chosen)
    if path.exists():
        raise EmotoneError(
            f"{data} is not a folder, nor a manifest. Unpack it, or save it as {', '.join(SUFFIXES)}."
        )
    # A name inside a folder that exists is a mistyped path, and is not sent to the Hub.
    if HUB_NAME.fullmatch(data) and not path.parent.exists():
        return read_dataset(data, chosen)
    raise EmotoneError(f"{data} does not exist. Give a folder, a manifest, or a Hub dataset as org/name.")


def _check_clips(data: str, clips: list[Clip]) -> None:
    if not any(os.path.isfile(clip.path) for clip in clips):  # noqa: PTH113 (Path.is_file raises on long names)
        raise EmotoneError(
            f"{data}: none of its audio files exists: {some([clip.path for clip in clips], 2)}. "
            "Write paths whole, or relative to the manifest's own folder."
        )
    if (count := len({clip.label for clip in clips})) > MAX_LABELS:
        raise EmotoneError(
            f"{data} has {count:,} different labels, more than the limit of {MAX_LABELS:,}. "
            "Name the right column with --label-column."
        )
