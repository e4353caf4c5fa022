"""Renew the checksums by which `evaluate` knows training clips: python -m research.list_known_clips ROOT

ROOT has a folder for each corpus that bundled weights may use. Run it when the catalogue gains one.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from datasets import Dataset

from emotone.cli import run
from emotone.corpora import CORPORA, combine, load_corpus
from emotone.corpora.splits import listed_splits, readable
from emotone.evaluation.overlap import FIELDS, KNOWN_CLIPS, _centiseconds, _content, _files, _name
from emotone.files import atomic


def list_known_clips(root: Path) -> None:
    names = [name for name, corpus in CORPORA.items() if corpus.in_shipped_weights]
    write_known_clips(readable({name: combine(load_corpus(name, root / name).values()) for name in names}))
    print(KNOWN_CLIPS)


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


if __name__ == "__main__":
    run(list_known_clips)
