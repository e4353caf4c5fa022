"""EmoBox's published folds and cross-corpus test lists, laid over our own tables, which know the speakers."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from datasets import Dataset

from emotone.corpora.catalog import EMOBOX
from emotone.corpora.downloads import fetch_archives
from emotone.corpora.layouts import MELD_PARTS
from emotone.corpora.splits import readable
from emotone.corpora.table import Clip, column, take, to_clips, to_tables
from emotone.errors import EmotoneError, notify, some
from emotone.labels import shared_name

SPLIT_WORDS = {"train": "train", "validation": "valid", "test": "test"}
CURE = f"Give a whole clone of {EMOBOX['source']}."


@dataclass(frozen=True)
class Listed:
    """One row of a list."""

    key: str
    path: PurePosixPath
    label: str
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    speaker: str | None = None


class EmoboxLists:
    def __init__(self, folder: str | Path | None = None) -> None:
        root = Path(folder or fetch_archives("emobox", EMOBOX["source"], [EMOBOX["download"]])).expanduser()
        homes = (root, root / "data", *root.glob("EmoBox-*/data"))
        self.folder = next((home for home in homes if any(home.glob("*/fold_1"))), root)

    def folds(self, corpus: str) -> list[dict[str, list[Listed]]]:
        """For each fold, the entries of each split that has a list."""
        home = self.folder / corpus
        if not (count := len(list(home.glob("fold_*")))):
            listed = sorted(fold.parent.name for fold in self.folder.glob("*/fold_1"))
            raise EmotoneError(
                f"{self.folder} has no EmoBox folds of {corpus}. "
                + (f"It has: {some(listed, len(listed))}." if listed else CURE)
            )
        folds = []
        for number in range(1, count + 1):
            files = {
                s: home / f"fold_{number}/{corpus}_{w}_fold_{number}.jsonl" for s, w in SPLIT_WORDS.items()
            }
            folds.append({split: _fold_entries(file) for split, file in files.items() if file.exists()})
        return folds

    def cross_corpus_test(self, corpus: str) -> list[Listed]:
        """The balanced test clips of a corpus; none for most corpora."""
        file = self.folder / "track2" / f"{corpus.upper()}_selected_balenced.jsonl"  # spelt so there
        if not file.exists():
            return []
        with _reading(file):
            return [
                Listed(
                    row["wav_filename"],
                    PurePosixPath(row["wav_filename"]),
                    row["label"],
                    speaker=row["speaker"],
                )
                for row in _rows(file)
            ]


def listed_clips(name: str, files: list[Path], lists: EmoboxLists) -> Iterator[Clip]:
    """Every clip in a corpus's lists, each at the file whose path ends most like the listed one."""
    by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in files:
        for ending in _endings(file):
            by_ending[ending].append(file)
    entries = {entry.key: entry for fold in lists.folds(name) for split in fold.values() for entry in split}
    claims = Counter(
        ending for path in {entry.path for entry in entries.values()} for ending in _endings(path)
    )
    for key, entry in entries.items():
        # An ending that several listed files share could be any of them.
        own = (ending for ending in _endings(entry.path) if claims[ending] == 1 and ending in by_ending)
        ending = next(own, ())
        path = by_ending[ending][0] if ending else entry.path
        match = re.search(pattern, key) if (pattern := EMOBOX["speakers"][name]) else None
        speaker = match[1] if match else None
        yield Clip(
            f"{name}/{key}",
            name,
            str(path),
            entry.label,
            speaker,
            None,
            entry.start,
            entry.end,
            entry.channel,
        )


def _endings(path: Path | PurePosixPath) -> list[tuple[str, ...]]:
    """The path's tails, longest first."""
    parts = tuple(unicodedata.normalize("NFC", part) for part in path.parts)
    return [parts[start:] for start in range(len(parts))]


def _fold_entries(file: Path) -> list[Listed]:
    home = file.parents[1]
    label_map = next(home.glob("label_*.json"), home / "label_map.json")  # EMOVO's is label_dict.json
    with _reading(label_map):
        names = json.loads(label_map.read_text(encoding="utf-8"))
    with _reading(file):
        return [
            Listed(
                row["key"].removeprefix(f"{home.name}-"),
                PurePosixPath(row["wav"]),
                shared_name(names.get(row["emo"], row["emo"])),  # EmoDB's map lacks its rows' "neutral"
                row["channel"],
                row.get("start_time"),
                row.get("end_time"),
            )
            for row in _rows(file)
        ]


def _rows(file: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line.strip()]


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EmotoneError(f"{file} is not one of EmoBox's lists ({error!r}). {CURE}") from error


def published_folds(corpus: str, table: Dataset, lists: EmoboxLists) -> Iterator[dict[str, Dataset]]:
    """Each fold's surveyed splits, with EmoBox's labels and channels."""
    folds = lists.folds(corpus)
    entries = {entry.key: entry for fold in folds for split in fold.values() for entry in split}
    clips = _match(corpus, table, entries.values())
    listed = _surveyed(clips.values())
    rows = {name: row for row, name in enumerate(column(listed, "id"))}
    row_of = {key: rows[clip.id] for key, clip in clips.items() if clip.id in rows}
    for number, fold in enumerate(folds, 1):
        if absent := {"train", "test"} - set(fold):
            raise EmotoneError(
                f"{lists.folder}: fold {number} of {corpus} has no {some(sorted(absent))} list. {CURE}"
            )
        splits = {
            split: take(listed, sorted(row_of[entry.key] for entry in part if entry.key in row_of))
            for split, part in fold.items()
        }
        if all(map(len, splits.values())):
            yield splits
        else:
            raise EmotoneError(
                f"Too few clips of {corpus} are here to fill EmoBox's fold {number}. Give all of it."
            )


def published_test(corpus: str, table: Dataset, lists: EmoboxLists) -> Dataset | None:
    """The corpus's cross-corpus test clips, if EmoBox lists any."""
    entries = lists.cross_corpus_test(corpus)
    return _surveyed(_match(corpus, table, entries).values()) if entries else None


def _surveyed(clips: Iterable[Clip]) -> Dataset:
    return readable(to_tables(sorted(clips, key=lambda clip: clip.id)))["train"]


def _match(corpus: str, table: Dataset, entries: Iterable[Listed]) -> dict[str, Clip]:
    """Each entry's clip, by its key."""
    by_name = {clip.id.partition("/")[2].replace("/", "_"): clip for clip in to_clips(table)}
    matched, missing, doubtful = {}, [], []
    for entry in entries:
        if not (found := _candidates(entry, by_name)):
            missing.append(entry.path.name)
            continue
        if len(found) > 1:
            doubtful.append(entry.path.name)
        matched[entry.key] = replace(found[0], label=entry.label, channel=entry.channel)
    if not matched:
        raise EmotoneError(
            f"None of EmoBox's clips of {corpus} is here, such as {some(missing)}. Give all of it."
        )
    if missing:
        notify(
            f"{len(missing)} of EmoBox's clips of {corpus} are missing, so scores will not compare "
            f"with published ones: {some(missing)}"
        )
    if doubtful:
        notify(
            f"These names in EmoBox's list fit several clips of {corpus}; the first is used: {some(doubtful)}"
        )
    return matched


def _candidates(entry: Listed, by_name: dict[str, Clip]) -> list[Clip]:
    stem = entry.path.stem
    for name in (entry.key, stem, f"{entry.path.parent.name}_{stem}"):
        if name in by_name:
            return [by_name[name]]
    # The cross-corpus list of MELD does not say which split a name is from. Its speaker and label mostly do.
    found = [by_name[name] for part in MELD_PARTS if (name := f"{stem}-{part}") in by_name]
    found = [clip for clip in found if clip.speaker == entry.speaker]
    return [clip for clip in found if clip.label == entry.label] or found
