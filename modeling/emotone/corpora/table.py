"""Clip tables: the `datasets.Dataset` that every corpus, folder and manifest is read into."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import (
    Audio,
    ClassLabel,
    Dataset,
    DatasetDict,
    DatasetInfo,
    Features,
    List,
    Value,
    concatenate_datasets,
)
from numpy.typing import NDArray

OWN = "own"  # the corpus of a user's clips
Span = tuple[float | None, float | None, int | None]  # start, end, channel; None means whole


SPLITS = ("train", "validation", "test")
# Columns of named numbers, which a table has only if some clip does.
VOTES, RATINGS = JUDGEMENTS = ("votes", "ratings")
Numbers = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class Clip:
    id: str
    corpus: str
    path: str
    label: str
    speaker: str | None = None
    sex: str | None = None
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    split: str = "train"
    origin: str = field(default="", compare=False)  # the row of a manifest, for messages
    votes: Numbers = ()  # each label's share, where raters differ or are counted; `label` has the most
    ratings: Numbers = ()  # such as arousal, as the raters' mean


def clip_features(labels: Iterable[str]) -> Features:
    return Features(
        id=Value("string"),
        corpus=Value("string"),
        audio=Audio(decode=False),
        label=ClassLabel(names=sorted(set(labels))),
        speaker=Value("string"),
        sex=Value("string"),
        start=Value("float64"),
        end=Value("float64"),
        channel=Value("int64"),
    )


def to_arrow(clips: Sequence[Clip], features: Features) -> pa.Table:
    # Through Arrow, because datasets needs torchcodec to encode an Audio value, even a path.
    columns = {name: [getattr(clip, name) for clip in clips] for name in set(features) - {"audio", "label"}}
    for kind in set(JUDGEMENTS) & set(features):
        columns[kind] = [[{"name": name, "value": value} for name, value in cell] for cell in columns[kind]]
    columns["audio"] = [{"bytes": None, "path": clip.path} for clip in clips]
    columns["label"] = features["label"].str2int([clip.label for clip in clips])
    return pa.table(columns, schema=features.arrow_schema)


def to_tables(clips: Sequence[Clip]) -> DatasetDict:
    """A table for each split that has clips, all with the same labels."""
    features = clip_features(clip.label for clip in clips)
    for kind in JUDGEMENTS:
        if any(getattr(clip, kind) for clip in clips):
            features[kind] = List({"name": Value("string"), "value": Value("float64")})
    parts = {split: [clip for clip in clips if clip.split == split] for split in SPLITS}
    return DatasetDict(
        {split: _wrap(to_arrow(part, features), features) for split, part in parts.items() if part}
    )


def to_clips(table: Dataset) -> list[Clip]:
    clips = []
    for row, label in zip(
        _arrow(table).select(list(clip_features([]))).to_pylist(), label_names(table), strict=True
    ):
        row.update(path=row.pop("audio")["path"], label=label)
        clips.append(Clip(**row))
    return clips


def column(table: Dataset, name: str) -> list[Any]:
    """A whole column as a list; far quicker than iterating over `table[name]`."""
    return list(_arrow(table)[name].to_pylist())


def label_names(table: Dataset) -> list[str]:
    """Each row's label, by name."""
    names = table.features["label"].names
    return [names[index] for index in column(table, "label")]


def named_numbers(table: Dataset, kind: str) -> list[dict[str, float]]:
    """Each row's `votes` or `ratings`, by name."""
    cells = column(table, kind) if kind in table.column_names else [None] * len(table)
    return [{each["name"]: each["value"] for each in cell or ()} for cell in cells]


def rating_names(table: Dataset) -> list[str]:
    return list(dict.fromkeys(name for row in named_numbers(table, RATINGS) for name in row))


def rating_matrix(table: Dataset, names: Sequence[str]) -> NDArray[np.float64]:
    """`(clips, names)`, with NaN where a clip lacks a rating."""
    rows = [[row.get(name, np.nan) for name in names] for row in named_numbers(table, RATINGS)]
    return np.array(rows, np.float64).reshape(len(table), len(names))


def judgements(table: Dataset) -> dict[str, list[str]]:
    """Any votes and ratings as text, by which a changed table is told from the one that a run began on."""
    kinds = (kind for kind in JUDGEMENTS if kind in table.column_names)
    return {kind: [json.dumps(row) for row in named_numbers(table, kind)] for kind in kinds}


def take(table: Dataset, rows: Iterable[int]) -> Dataset:
    """These rows, as a table of their own that is as quick to read as the whole."""
    return _wrap(_arrow(table).take(pa.array(list(rows), pa.int64())), table.features)


def restrict_labels(table: Dataset, names: Sequence[str]) -> Dataset:
    """The clips that have one of these labels, numbered in the order of `names`."""
    return with_labels(table, label_names(table), names)


def with_labels(table: Dataset, new: Sequence[str], names: Sequence[str] | None = None) -> Dataset:
    """The clips under a `new` label each. With `names`, those whose label is not among them are left out."""
    names = sorted(set(new)) if names is None else names
    numbers = {name: number for number, name in enumerate(names)}
    labels = [numbers.get(label) for label in new]
    arrow = _arrow(table)
    arrow = arrow.set_column(arrow.column_names.index("label"), "label", pa.array(labels, pa.int64()))
    features = Features({**table.features, "label": ClassLabel(names=list(names))})
    return _wrap(arrow.filter(arrow["label"].is_valid()), features)


def combine(tables: Iterable[Dataset]) -> Dataset:
    """The clips of several tables in one, over all their labels."""
    tables = list(tables)
    labels = _all_labels(tables)
    return concatenate_datasets([restrict_labels(table, labels) for table in tables])


def combine_splits(parts: Sequence[Mapping[str, Dataset]]) -> DatasetDict:
    """Several corpora joined split by split, all over the same labels."""
    labels = _all_labels([table for part in parts for table in part.values()])
    by_split = {split: [part[split] for part in parts if split in part] for split in SPLITS}
    return DatasetDict(
        {split: restrict_labels(combine(tables), labels) for split, tables in by_split.items() if tables}
    )


def _all_labels(tables: Sequence[Dataset]) -> list[str]:
    orders = {tuple(table.features["label"].names) for table in tables}
    return list(orders.pop()) if len(orders) == 1 else sorted({name for order in orders for name in order})


def _arrow(table: Dataset) -> pa.Table:
    return table.with_format("arrow")[:]


def _wrap(arrow: pa.Table, features: Features) -> Dataset:
    return Dataset(arrow.replace_schema_metadata(), info=DatasetInfo(features=features.copy()))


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


def fingerprint(table: Dataset) -> str:
    """Changes with any clip's name, audio, label, votes, ratings or place."""
    rows = [column(table, "id"), column(table, "digest"), label_names(table), *judgements(table).values()]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
