"""EmoBox's published lists: its folds of 32 corpora, and its four cross-corpus test sets."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from emotone.corpora.catalog import EMOBOX, shared_name
from emotone.corpora.clips import Clip
from emotone.corpora.downloads import fetch_archives
from emotone.corpora.notices import some
from emotone.errors import EmotoneError

SPLIT_WORDS = {"train": "train", "validation": "valid", "test": "test"}
CURE = f"Give a whole clone of {EMOBOX['source']}."


@dataclass(frozen=True)
class Entry:
    """One row of a list."""

    key: str
    path: PurePosixPath
    label: str
    channel: int | None = None
    start: float | None = None
    end: float | None = None
    speaker: str | None = None


class Lists:
    def __init__(self, folder: str | Path | None = None) -> None:
        root = Path(folder or fetch_archives("emobox", EMOBOX["source"], [EMOBOX["download"]])).expanduser()
        homes = (root, root / "data", *root.glob("EmoBox-*/data"))
        self.folder = next((home for home in homes if any(home.glob("*/fold_1"))), root)

    def folds(self, corpus: str) -> list[dict[str, list[Entry]]]:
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

    def cross_corpus_test(self, corpus: str) -> list[Entry]:
        """The balanced test clips of a corpus; none for most corpora."""
        file = self.folder / "track2" / f"{corpus.upper()}_selected_balenced.jsonl"  # spelt so there
        if not file.exists():
            return []
        with _reading(file):
            return [
                Entry(
                    row["wav_filename"],
                    PurePosixPath(row["wav_filename"]),
                    row["label"],
                    speaker=row["speaker"],
                )
                for row in _rows(file)
            ]


def listed_clips(name: str, files: list[Path], lists: Lists) -> Iterator[Clip]:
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


def _fold_entries(file: Path) -> list[Entry]:
    home = file.parents[1]
    label_map = next(home.glob("label_*.json"), home / "label_map.json")  # EMOVO's is label_dict.json
    with _reading(label_map):
        names = json.loads(label_map.read_text(encoding="utf-8"))
    with _reading(file):
        return [
            Entry(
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
