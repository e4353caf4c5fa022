"""Recognising the corpora that bundled models train on, when their clips come as someone's own data.

`known_clips.npz` holds checksums of each clip that is not held out for testing, under `CORPUS/SPLIT`. They
are of the file and not of its samples, which differ in their last bits from one decoder to the next.
"""

import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from datasets import Dataset

from emotone.corpora import column
from emotone.corpora.splits import listed_splits
from emotone.evaluation.metrics import Array
from emotone.files import atomic

KNOWN_CLIPS = Path(__file__).with_name("known_clips.npz")
FIELDS = SIZE, CONTENT, NAME, CENTISECONDS = range(4)  # the rows of each array
PADDING_CENTISECONDS = 10  # what a lossy encoder may add to a clip
# Corpora can share a scheme of names, as BanglaSER and RAVDESS do. Then few of the lengths agree too.
AGREEING_SHARE, FEWEST_AGREEING = 0.8, 3


def write_known_clips(corpora: Mapping[str, Dataset], file: Path = KNOWN_CLIPS) -> None:
    """From a surveyed table of each corpus."""
    arrays = {}
    for corpus, table in corpora.items():
        files, splits, lengths = _files(table), listed_splits(table), _centiseconds(table)
        for split in ("train", "validation"):
            clips = {files[row]: lengths[row] for row in np.flatnonzero(splits == split)}
            rows = sorted(
                (clip.stat().st_size, _content(clip), _name(clip), length) for clip, length in clips.items()
            )
            arrays[f"{corpus}/{split}"] = np.array(rows, np.uint32).reshape(-1, len(FIELDS)).T.copy()
    with atomic(file) as draft:
        np.savez_compressed(draft, **arrays)  # type: ignore[arg-type]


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
