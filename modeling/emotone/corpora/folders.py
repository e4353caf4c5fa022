"""A folder for each label, perhaps within a folder for each split or speaker."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from emotone.annotations.cells import SPLIT_NAMES, label
from emotone.annotations.columns import Chosen, plain
from emotone.annotations.sheets import SUFFIXES
from emotone.audio import find_audio
from emotone.corpora.catalog import EMOTIONS
from emotone.corpora.manifests import read_manifest
from emotone.corpora.table import OWN, Clip
from emotone.errors import EmotoneError, notify, notify_unreadable, some
from emotone.labels import shared_name


def read_folder(folder: Path, chosen: Chosen) -> list[Clip]:
    """The clips of a folder. A `metadata` manifest in it, as the Hub's audio folders have, comes first."""
    for suffix in SUFFIXES:
        if (manifest := folder / f"metadata{suffix}").is_file():
            return read_manifest(manifest, chosen)
    paths = []
    for file in find_audio(folder):
        if re.search(r"[\ud800-\udfff]", str(file)):  # a table can hold only valid text
            notify_unreadable(f"{file}: the name is not UTF-8. Rename it.")
        else:
            paths.append(file.relative_to(folder).parts)
    inner = sorted({parts[0] for parts in paths if len(parts) > 1})
    if loose := [parts[0] for parts in paths if len(parts) == 1 and inner]:
        notify(f"{folder}: files outside any label's folder, left out: {some(loose)}")
    if inner and all(plain(name) in SPLIT_NAMES for name in inner):
        return [
            replace(clip, id=f"{name}/{clip.id}", split=SPLIT_NAMES[plain(name)])
            for name in inner
            for clip in read_folder(folder / name, chosen)
        ]
    if len(inner) == 1 and not emotions_among(inner) and all(len(parts) != 2 for parts in paths):
        return read_folder(folder / inner[0], chosen)  # the folder that an archive unpacks to
    if not inner or any(chosen.values()):
        manifests = sorted(file.name for file in folder.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
        raise EmotoneError(
            f"{folder} {'is a folder, and has no columns to name' if inner else 'has no folders of audio'}. "
            "Put each label's clips in a folder of their own, "
            f"give a manifest ({some(manifests) or 'CSV or xlsx'}), or name a public corpus with --corpus."
        )
    return label_by_folders(folder, [parts for parts in paths if len(parts) > 1])


def label_by_folders(folder: Path, paths: list[tuple[str, ...]]) -> list[Clip]:
    """The clips at these paths within `folder`, whose first two levels name labels and speakers."""
    label_at, speaker_at = 0, 1
    if nested := [parts for parts in paths if len(parts) > 2]:
        outer, middle = (emotions_among([parts[level] for parts in nested]) for level in (0, 1))
        if len(nested) == len(paths) and len(middle) > len(outer):
            label_at, speaker_at = 1, 0
        voices = sorted({parts[speaker_at] for parts in nested})
        notify(f"{folder}: these folders are taken to be speakers: {some(voices)}")
    return [
        Clip(
            "/".join(parts),
            OWN,
            str(folder.absolute().joinpath(*parts)),
            label(plain(parts[label_at])),
            plain(parts[speaker_at]) if len(parts) > 2 else None,
        )
        for parts in paths
    ]


def emotions_among(names: Sequence[str]) -> set[str]:
    return {shared_name(name) for name in names} & EMOTIONS
