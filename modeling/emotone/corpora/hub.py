"""Datasets on the Hugging Face Hub, and folders in its formats."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import (
    Audio,
    ClassLabel,
    Dataset,
    DatasetDict,
    load_dataset,
    load_dataset_builder,
    load_from_disk,
)
from huggingface_hub import snapshot_download

from emotone.corpora.cells import SPLIT_NAMES
from emotone.corpora.clips import Clip
from emotone.corpora.columns import Chosen, find_columns, plain
from emotone.corpora.folders import read_folder
from emotone.corpora.manifests import read_rows
from emotone.corpora.notices import notify
from emotone.corpora.sheets import Sheet, as_text
from emotone.errors import EmotoneError
from emotone.files import atomic, cache_folder

SAVED_MARKS = ("dataset_dict.json", "state.json")  # what `save_to_disk` leaves


def holds_dataset(folder: Path) -> bool:
    return any(any(folder.glob(mark)) for mark in (*SAVED_MARKS, "*.parquet", "data/*.parquet"))


def read_dataset(name: str, chosen: Chosen) -> list[Clip]:
    """The clips of `org/name`, of `org/name:config`, or of a folder that `holds_dataset`."""
    if not Path(name).is_dir():
        repository, _, config = name.partition(":")
        with _loading(name):
            if load_dataset_builder(repository, config or None).name == "audiofolder":
                # `datasets` cannot build these without torchcodec; as plain files they need nothing.
                return read_folder(Path(snapshot_download(repository, repo_type="dataset")), chosen)
    parts = open_dataset(name).items()
    return [clip for part, table in parts if len(table) for clip in _read_part(name, part, table, chosen)]


def open_dataset(name: str) -> DatasetDict:
    with _loading(name):
        if any((Path(name) / mark).exists() for mark in SAVED_MARKS):
            saved = load_from_disk(name)
            return saved if isinstance(saved, DatasetDict) else DatasetDict(train=saved)
        return load_dataset(name) if Path(name).is_dir() else load_dataset(*name.split(":"))


def plain_rows(table: Dataset) -> Iterator[dict[str, Any]]:
    """Rows with their audio undecoded and their labels by name."""
    classes = {name: feature for name, feature in table.features.items() if isinstance(feature, ClassLabel)}
    for batch in table.with_format("arrow").iter(batch_size=16):
        for row in batch.to_pylist():
            yield row | {n: None if row[n] in (None, -1) else f.int2str(row[n]) for n, f in classes.items()}


def _read_part(name: str, part: str, table: Dataset, chosen: Chosen) -> Iterator[Clip]:
    if (split := SPLIT_NAMES.get(plain(part))) is None:
        notify(f"{name}: the split {part!r} is taken as training data.")
    typed = [column for column, feature in table.features.items() if isinstance(feature, Audio)]
    if len(typed) == 1 and not chosen.get("audio"):
        chosen = {**chosen, "audio": typed[0]}
    title, header = f"{name} ({part})", table.column_names
    audio = header[find_columns(title, header, chosen)["audio"]]
    for index, clip in enumerate(
        read_rows(title, header, _rows(table, audio), chosen, Path(name).absolute())
    ):
        # Within `train`, a column of splits still counts.
        yield replace(clip, id=f"{part}/{index}", split=clip.split if split in (None, "train") else split)


def _rows(table: Dataset, audio: str) -> Sheet:
    for number, row in enumerate(plain_rows(table), 1):
        if isinstance(cell := row[audio], dict):
            row[audio] = _stored(cell["bytes"], number) if cell.get("bytes") else cell.get("path")
        yield (
            number,
            ["" if isinstance(value, dict | list | bytes) else as_text(value) for value in row.values()],
        )


def _stored(content: bytes, row: int) -> Path:
    """Embedded audio as a file in the cache. The decoder goes by content, so it needs no extension."""
    digest = hashlib.sha256(content).hexdigest()
    file = cache_folder("embedded").absolute() / digest[:2] / f"row-{row}-{digest[:32]}"
    if not file.exists():
        with _loading(str(file)), atomic(file) as draft:
            draft.write_bytes(content)
    return file


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except EmotoneError:
        raise
    except Exception as error:  # datasets, the Hub, Arrow and the network each have errors of their own
        raise EmotoneError(
            f"{name} is not a file or folder of labelled audio, nor a Hub dataset that loads ({error}). "
            "Check the name. A private one needs `hf auth login`; a config is chosen as org/name:config."
        ) from error
