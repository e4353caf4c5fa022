"""Public corpora as `datasets` tables."""

from pathlib import Path

from datasets import DatasetDict

from emotone.audio import find_audio
from emotone.corpora.catalog import corpus_named
from emotone.corpora.layouts import LAYOUTS, by_name
from emotone.corpora.table import to_tables
from emotone.errors import EmotoneError


def load_corpus(name: str, folder: str | Path | None = None) -> DatasetDict:
    corpus = corpus_named(name)
    if folder is None:
        raise EmotoneError(f"Get {corpus.title} from {corpus.source}, and give its folder with --data.")
    root = Path(folder).expanduser().resolve()
    files = [file for file in find_audio(root) if file.suffix.lower() == corpus.suffix]
    return to_tables(sorted(LAYOUTS.get(name, by_name)(corpus, root, files), key=lambda clip: clip.id))
