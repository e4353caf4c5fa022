"""The DATA options of every command, and the tables that they name."""

from dataclasses import dataclass
from pathlib import Path

from datasets import DatasetDict

from emotone.corpora.builders import load_corpus
from emotone.corpora.table import combine_splits
from emotone.errors import EmotoneError


@dataclass(frozen=True)
class DataSource:
    """Where clips come from. `corpus` may list several, with commas; `data` then has a folder for each."""

    data: str | Path | None = None
    corpus: str | None = None
    audio_column: str | None = None
    label_column: str | None = None
    speaker_column: str | None = None

    @property
    def corpora(self) -> list[str]:
        return list(dict.fromkeys((self.corpus or "").lower().replace(",", " ").split()))

    def folder_of(self, corpus: str) -> Path | None:
        if self.data is None:
            return None
        inner = Path(self.data).expanduser() / corpus
        return inner if len(self.corpora) > 1 or inner.is_dir() else Path(self.data)


def load_data(source: DataSource) -> DatasetDict:
    if source.corpora:
        return combine_splits([load_corpus(name, source.folder_of(name)) for name in source.corpora])
    raise EmotoneError("Say which clips to use: --data PATH, --corpus NAME, or both.")
