"""Public corpora, through a `datasets` builder."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from datasets import ArrowBasedBuilder, DatasetDict, DatasetInfo, DownloadManager, SplitGenerator
from datasets.builder import Key
from datasets.exceptions import DatasetGenerationError

from emotone.corpora.catalog import corpus_named
from emotone.corpora.listing import list_clips
from emotone.corpora.table import SPLITS, clip_features, to_arrow
from emotone.errors import EmotoneError
from emotone.files import cache_folder


class CorpusBuilder(ArrowBasedBuilder):  # type: ignore[misc]
    """Builds any corpus that `load_corpus` knows. Its tables hold paths, never copies of the audio."""

    def __init__(self, name: str, folder: str | Path | None = None, lists: str | Path | None = None) -> None:
        self.corpus = corpus_named(name)
        self.clips = list_clips(self.corpus, folder, lists)
        # The cache of `datasets` does not notice changed files, so the clips name the config.
        fingerprint = hashlib.sha256(repr(self.clips).encode()).hexdigest()[:16]
        super().__init__(str(cache_folder("tables")), dataset_name=name, config_name=fingerprint)

    def _info(self) -> DatasetInfo:
        return DatasetInfo(
            description=self.corpus.title,
            homepage=self.corpus.source,
            license=self.corpus.licence,
            citation=self.corpus.credit,
            features=clip_features(clip.label for clip in self.clips),
        )

    def _split_generators(self, dl_manager: DownloadManager) -> list[SplitGenerator]:
        present = {clip.split for clip in self.clips}
        return [SplitGenerator(split, {"split": split}) for split in SPLITS if split in present]

    def _generate_tables(self, split: str) -> Iterator[tuple[Key, pa.Table]]:
        yield Key(0, 0), to_arrow([clip for clip in self.clips if clip.split == split], self.info.features)


def load_corpus(name: str, folder: str | Path | None = None, lists: str | Path | None = None) -> DatasetDict:
    """A corpus, from the folder that its official download unpacks to, or else fetched.

    Without official splits, every clip is in `train`. `lists` is a clone of EmoBox, for the corpora
    that only it describes.
    """
    try:
        builder = CorpusBuilder(name.lower(), folder, lists)
        builder.download_and_prepare()
        return builder.as_dataset(in_memory=True)
    except (OSError, DatasetGenerationError) as error:
        raise EmotoneError(
            f"The table of {name} cannot be kept in {cache_folder('tables')} ({error.__cause__ or error}). "
            "Delete that folder, or set EMOTONE_CACHE to a writable one."
        ) from error
