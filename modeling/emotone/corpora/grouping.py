"""Which clips must stay together, and dealing such groups into folds."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray

from emotone.corpora.table import column

Rows = NDArray[np.intp]
Unit = Literal["speaker", "recording", "clip"]


def speakers(table: Dataset) -> list[tuple[str, str] | None]:
    """Each row's speaker, told apart from another corpus's speaker of the same name."""
    pairs = zip(column(table, "corpus"), column(table, "speaker"), strict=True)
    return [None if speaker is None else (corpus, speaker) for corpus, speaker in pairs]


def groups(table: Dataset, unit: Unit) -> Rows:
    """A number for each row, shared by the clips of one unit and by identical audio.

    A clip without a speaker goes with its recording. The numbers do not depend on the order of the rows.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ids = column(table, "id")
    paths = [audio["path"] for audio in column(table, "audio")]
    units: Sequence[Hashable] = ids if unit == "clip" else paths
    if unit == "speaker":
        units = [speaker or path for speaker, path in zip(speakers(table), paths, strict=True)]
    order = sorted(range(len(ids)), key=ids.__getitem__)
    links = []
    for keys in (units, column(table, "digest")):
        first: dict[Hashable, int] = {}
        links += [(place, first.setdefault(keys[row], place)) for place, row in enumerate(order)]
    graph = coo_array((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(len(ids), len(ids)))
    numbers = np.empty(len(ids), np.intp)
    numbers[order] = connected_components(graph, directed=False)[1]
    return numbers


def widest_groups(table: Dataset, needed: int) -> Rows:
    """Groups by speaker if there are enough of them, else by recording, else by clip."""
    units: tuple[Unit, ...] = ("speaker", "recording", "clip")
    for unit in units:
        numbers = groups(table, unit)
        if numbers.max() + 1 >= needed:
            break
    return numbers


def deal(table: Dataset, numbers: Rows, count: int, seed: int) -> list[Rows]:
    """The rows of `count` folds of whole groups, with labels spread as evenly as the groups allow."""
    from sklearn.model_selection import StratifiedGroupKFold

    labels = np.array(column(table, "label"))
    if np.bincount(labels).max() < count:
        labels = np.zeros_like(labels)  # too few of every label to spread them
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        parts = [rows for _, rows in splitter.split(labels, labels, numbers)]
    return [parts[index] for index in np.random.default_rng(seed).permutation(count)]
