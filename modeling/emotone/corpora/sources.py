"""The DATA options of every command, and the tables that they name."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from datasets import DatasetDict

from emotone.annotations.columns import Chosen
from emotone.annotations.sheets import SUFFIXES, TEXT_SUFFIXES
from emotone.audio import SAMPLING_RATE, Recording
from emotone.audio.recording import ROUNDING_SECONDS
from emotone.corpora.folders import read_folder
from emotone.corpora.hub_datasets import holds_dataset, read_dataset
from emotone.corpora.manifests import read_manifest
from emotone.corpora.public import load_corpus
from emotone.corpora.raters import check_classes
from emotone.corpora.surveying import survey
from emotone.corpora.table import Clip, column, combine, combine_splits, to_tables
from emotone.errors import EmotoneError, some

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
    rating_columns: str | None = None  # with commas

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
    chosen["ratings"] = source.rating_columns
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
    check_classes(data, clips)
    if (count := len({clip.label for clip in clips})) > MAX_LABELS:
        raise EmotoneError(
            f"{data} has {count:,} different labels, more than the limit of {MAX_LABELS:,}. "
            "Name the right column with --label-column."
        )


def check_spans(clips: Sequence[Clip]) -> None:
    """The survey's decoding is remembered, so sound spans cost nothing more. Only suspects are read again."""
    if not (spans := [clip for clip in clips if clip.start or clip.end or clip.channel]):
        return
    surveyed, _ = survey(combine(to_tables(spans).values()))
    durations = dict(zip(column(surveyed, "id"), column(surveyed, "duration"), strict=True))
    extent = cache(_extent)
    for clip in spans:
        start = clip.start or 0
        if clip.id in durations and start + durations[clip.id] + ROUNDING_SECONDS >= (clip.end or 0):
            continue
        if (found := extent(clip.path)) is None:
            continue  # an unreadable file costs its own clips alone
        seconds, channels = found
        name = Path(clip.path).name
        if (clip.channel or 1) > channels:
            raise EmotoneError(
                f"{clip.origin}: {name} has no channel {clip.channel}. Choose from 1 to {channels}."
            )
        end = clip.end or seconds
        if (
            round(min(end, seconds) * SAMPLING_RATE) <= round(start * SAMPLING_RATE)
            or end > seconds + ROUNDING_SECONDS
        ):
            raise EmotoneError(
                f"{clip.origin}: {name} lasts {seconds:.2f} s, and has no span from {start:g} to {end:g} s. "
                "Give start and end in seconds."
            )


def _extent(path: str) -> tuple[float, int] | None:
    """A recording's seconds and channels."""
    try:
        sizes = [(len(block[0]), len(block)) for block in Recording(Path(path)).blocks(None)]
    except EmotoneError:
        return None
    return sum(length for length, _ in sizes) / SAMPLING_RATE, sizes[0][1]
