"""Renew the checksums by which `evaluate` knows training clips: python scripts/list_known_clips.py ROOT

ROOT has a folder for each corpus that bundled weights may use. Run it when the catalogue gains one.
"""

from pathlib import Path

from emotone.cli import run
from emotone.corpora import CORPORA, combine, load_corpus
from emotone.corpora.splits import readable
from emotone.evaluation.known_clips import KNOWN_CLIPS, write_known_clips


def list_known_clips(root: Path) -> None:
    names = [name for name, corpus in CORPORA.items() if corpus.in_shipped_weights]
    write_known_clips(readable({name: combine(load_corpus(name, root / name).values()) for name in names}))
    print(KNOWN_CLIPS)


if __name__ == "__main__":
    run(list_known_clips)
