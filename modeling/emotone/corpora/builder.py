"""A corpus's clips as a `datasets` table.

It has a file of its own because `datasets` replaces `Path` and `open` in the module of every builder.
"""

import hashlib
from collections.abc import Iterator

import pyarrow as pa
from datasets import ArrowBasedBuilder, DatasetInfo, DownloadManager, SplitGenerator
from datasets.builder import Key

from emotone.corpora.catalog import Corpus
from emotone.corpora.table import SPLITS, Clip, clip_features, to_arrow
from emotone.files import cache_folder


class CorpusBuilder(ArrowBasedBuilder):  # type: ignore[misc]
    """Builds any corpus that `load_corpus` knows. Its tables hold paths, never copies of the audio."""

    def __init__(self, corpus: Corpus, clips: list[Clip]) -> None:
        self.corpus, self.clips = corpus, clips
        # The cache of `datasets` does not notice changed files, so the clips name the config.
        fingerprint = hashlib.sha256(repr(self.clips).encode()).hexdigest()[:16]
        super().__init__(str(cache_folder("tables")), dataset_name=corpus.name, config_name=fingerprint)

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
