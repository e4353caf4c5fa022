"""Seeded samples of a clip table."""

import hashlib
from collections import defaultdict

from datasets import Dataset

from emotone.corpora import column, take


def stratified_sample(table: Dataset, count: int, seed: int = 0) -> Dataset:
    """At most `count` clips: one of each label, then in the labels' proportions.

    The choice depends on the clips' ids and not on their order, and a larger sample holds every smaller one.
    """
    by_label = defaultdict(list)
    for row, (clip, label) in enumerate(zip(column(table, "id"), column(table, "label"), strict=True)):
        by_label[label].append((hashlib.sha256(f"{seed}/{clip}".encode()).digest(), row))
    queue = sorted(
        (place / len(clips), draw, row)
        for clips in by_label.values()
        for place, (draw, row) in enumerate(sorted(clips))
    )
    return take(table, sorted(row for _, _, row in queue[:count]))
