"""Which clips must stay together, and dealing such groups into folds."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Literal, get_args

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray

from emotone.corpora.table import column
from emotone.errors import EmotoneError

Rows = NDArray[np.intp]
Unit = Literal["speaker", "recording", "clip"]
MANY_GROUPS = 2000  # balancing more, one by one, is slow and gains nothing


def speakers(table: Dataset) -> list[tuple[str, str] | None]:
    """Each row's speaker, told apart from another corpus's speaker of the same name."""
    pairs = zip(column(table, "corpus"), column(table, "speaker"), strict=True)
    return [None if speaker is None else (corpus, speaker) for corpus, speaker in pairs]


def groups(table: Dataset, unit: Unit) -> Rows:
    """A number for each row, shared by the clips of one unit and by identical audio.

    A clip without a speaker goes with its recording. The numbers do not depend on the order of the rows.
    """
    ids = column(table, "id")
    paths = [audio["path"] for audio in column(table, "audio")]
    units: Sequence[Hashable] = ids if unit == "clip" else paths
    if unit == "speaker":
        units = [speaker or path for speaker, path in zip(speakers(table), paths, strict=True)]
    apart, joined = _linked(ids, units), _linked(ids, units, column(table, "digest"))
    # One greeting played in every call would join everybody. Then its copies are dropped instead.
    if unit == "speaker" and np.bincount(joined).max() > len(ids) / 2 and None not in speakers(table):
        return apart
    return joined


def widest_groups(table: Dataset) -> Rows:
    """Groups by speaker if that makes two or more, else by recording, else by clip."""
    for unit in get_args(Unit) if len(table) else ():
        if (numbers := groups(table, unit)).any():
            return numbers
    raise EmotoneError(
        "There are too few different clips to set any aside for validation and testing. "
        "Give at least a few for each label."
    )


def deal(table: Dataset, numbers: Rows, count: int, seed: int) -> list[Rows]:
    """The rows of up to `count` folds of whole groups, with labels spread as evenly as the groups allow."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    labels = np.array(column(table, "label"))
    count = min(count, int(numbers.max()) + 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        if numbers.max() < MANY_GROUPS:
            splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
            parts = [rows for _, rows in splitter.split(labels, _strata(labels, count), numbers)]
        else:
            firsts = _strata(labels[np.unique(numbers, return_index=True)[1]], count)
            chosen = StratifiedKFold(count, shuffle=True, random_state=seed).split(firsts, firsts)
            parts = [np.flatnonzero(np.isin(numbers, fold)) for _, fold in chosen]
    return [parts[index] for index in np.random.default_rng(seed).permutation(count)]


def _strata(labels: Rows, count: int) -> Rows:
    """scikit-learn refuses to spread labels that all have fewer clips than there are folds."""
    return labels if np.bincount(labels).max() >= count else np.zeros_like(labels)


def _linked(ids: list[str], *keys: Sequence[Hashable]) -> Rows:
    """Number the rows so that two which agree in any of the keys get one number."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    order = sorted(range(len(ids)), key=ids.__getitem__)
    links = []
    for values in keys:
        first: dict[Hashable, int] = {}
        links += [(place, first.setdefault(values[row], place)) for place, row in enumerate(order)]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(ids), len(ids)))
    numbers = np.empty(len(ids), np.intp)
    numbers[order] = connected_components(graph, directed=False)[1]
    return numbers
