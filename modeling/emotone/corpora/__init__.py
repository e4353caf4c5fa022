"""Labelled audio as `datasets` tables: public corpora, users' own data, and honest splits of either."""

from emotone.errors import needs_extra

with needs_extra("train", "Reading labelled data"):
    from emotone.corpora.catalog import CORPORA, HELD_OUT, Corpus
    from emotone.corpora.layouts import listener_votes
    from emotone.corpora.protocols import PROTOCOLS, Fold, folds
    from emotone.corpora.public import load_corpus
    from emotone.corpora.sources import DataSource, load_data
    from emotone.corpora.splits import describe, make_splits, why_optimistic, with_validation
    from emotone.corpora.surveying import survey, waveforms
    from emotone.corpora.table import column, combine, combine_splits, label_names, restrict_labels, take
    from emotone.labels import burst_groups

__all__ = [
    "CORPORA",
    "HELD_OUT",
    "PROTOCOLS",
    "Corpus",
    "DataSource",
    "Fold",
    "burst_groups",
    "column",
    "combine",
    "combine_splits",
    "describe",
    "folds",
    "label_names",
    "listener_votes",
    "load_corpus",
    "load_data",
    "make_splits",
    "restrict_labels",
    "survey",
    "take",
    "waveforms",
    "why_optimistic",
    "with_validation",
]
