"""Datasets on the Hugging Face Hub, and folders in its formats."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from huggingface_hub import (
    DatasetCard,
    HfFileSystem,
    file_exists,
    hf_hub_download,
    list_repo_files,
    snapshot_download,
)
from tqdm.contrib.concurrent import thread_map

from emotone.annotations.cells import SPLIT_NAMES
from emotone.annotations.columns import Chosen, column_key, plain
from emotone.annotations.sheets import Sheet, as_text
from emotone.audio.inputs import EXTENSIONS
from emotone.corpora.folders import emotions_among, label_by_folders, read_folder
from emotone.corpora.manifests import named_columns, read_manifest, read_rows
from emotone.corpora.raters import RATER
from emotone.corpora.table import Clip
from emotone.errors import EmotoneError, notify
from emotone.files import atomic, cache_folder

SAVED_MARKS = ("dataset_dict.json", "state.json")  # what `save_to_disk` leaves
METADATA = ("metadata.csv", "metadata.jsonl")


def holds_dataset(folder: Path) -> bool:
    return any(any(folder.glob(mark)) for mark in (*SAVED_MARKS, "*.parquet", "data/*.parquet"))


def read_dataset(name: str, chosen: Chosen) -> list[Clip]:
    """The clips of `org/name`, of `org/name:config`, or of a folder that `holds_dataset`."""
    if not Path(name).is_dir():
        repository, _, config = name.partition(":")
        with _loading(name):
            builder = load_dataset_builder(repository, config or None)
            if builder.name == "audiofolder":
                # `datasets` cannot build these without torchcodec; as plain files they need nothing.
                return _read_audio_folder(repository, builder.config.data_files, chosen)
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


def _read_audio_folder(repository: str, urls: Mapping[str, list[str]], chosen: Chosen) -> list[Clip]:
    """`urls` are the files of each split of one config. Without configs, it reads as a local folder does."""
    has_card = file_exists(repository, "README.md", repo_type="dataset")
    if not (has_card and DatasetCard.load(repository).data.get("configs")):
        return read_folder(Path(snapshot_download(repository, repo_type="dataset")), chosen)
    hub, clips = HfFileSystem(), []
    for part in urls:
        files: list[Any] = [hub.resolve_path(url) for url in urls[part]]
        download = partial(hf_hub_download, repository, repo_type="dataset", revision=files[0].revision)
        names = [file.path_in_repo for file in files]
        root = Path(download(names[0])).absolute().parents[names[0].count("/")]
        tables = [Path(download(name)) for name in names if Path(name).name in METADATA]
        audio = [root / name for name in names if Path(name).suffix.lower() in EXTENSIONS]
        found = _config_clips(f"{repository} ({part})", tables, audio, chosen)
        # A manifest may name any path, and only the repository's own are asked for.
        wanted = {Path(clip.path) for clip in found} & set(
            audio or (root / name for name in list_repo_files(repository, repo_type="dataset"))
        )
        thread_map(download, [file.relative_to(root).as_posix() for file in wanted], disable=None)
        split = _split_of(repository, str(part))
        clips += [
            replace(clip, id=f"{part}/{index}", split=split or clip.split) for index, clip in enumerate(found)
        ]
    return clips


def _config_clips(title: str, tables: list[Path], audio: list[Path], chosen: Chosen) -> list[Clip]:
    """Configs may share a manifest, so the audio that one lists, if it lists any, chooses among the rows."""
    if tables:
        listed = set(map(str, audio))
        clips = (clip for table in tables for clip in read_manifest(table, chosen))
        return [clip for clip in clips if clip.path in listed or not listed]
    folders = [file.parent.name for file in audio]
    if not (len(set(folders)) > 1 or emotions_among(folders)) or any(chosen.values()):
        raise EmotoneError(
            f"{title} has no metadata.csv among its files, to take labels or columns from. Add one, or put "
            "each label's clips in a folder of their own and name no column."
        )
    top = Path(os.path.commonpath([file.parents[1] for file in audio]))
    return label_by_folders(top, [file.relative_to(top).parts for file in sorted(audio)])


def _split_of(name: str, part: str) -> str | None:
    """Our name for a split of held-out clips. Within any other, a column of splits still counts."""
    if (split := SPLIT_NAMES.get(plain(part))) is None:
        notify(f"{name}: the split {part!r} is taken as training data.")
    return None if split == "train" else split


def _read_part(name: str, part: str, table: Dataset, chosen: Chosen) -> Iterator[Clip]:
    split = _split_of(name, part)
    typed = [column for column, feature in table.features.items() if isinstance(feature, Audio)]
    if len(typed) == 1 and not chosen.get("audio"):
        chosen = {**chosen, "audio": typed[0]}
    title, header = f"{name} ({part})", table.column_names
    audio = header[named_columns(title, header, chosen)["audio"]]
    for index, clip in enumerate(
        read_rows(title, header, _rows(table, audio), chosen, Path(name).absolute())
    ):
        yield replace(clip, id=f"{part}/{index}", split=split or clip.split)


def _rows(table: Dataset, audio: str) -> Sheet:
    # With a row for each rater, copies of one clip's bytes must become one file.
    has_raters, first_rows = (
        any(RATER.fullmatch(column_key(name)) for name in table.column_names),
        dict[str, int](),
    )
    for number, row in enumerate(plain_rows(table), 1):
        if isinstance(cell := row[audio], dict):
            row[audio] = cell.get("path")
            if content := cell.get("bytes"):
                digest = hashlib.sha256(content).hexdigest()
                row[audio] = _stored(
                    content, digest, first_rows.setdefault(digest, number) if has_raters else number
                )
        yield (
            number,
            ["" if isinstance(value, dict | list | bytes) else as_text(value) for value in row.values()],
        )


def _stored(content: bytes, digest: str, row: int) -> Path:
    """Embedded audio as a file in the cache. The decoder goes by content, so it needs no extension."""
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
