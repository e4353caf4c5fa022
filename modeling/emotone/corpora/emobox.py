"""EmoBox's lists laid over our own tables, whose paths differ from theirs and which know the speakers."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from datasets import Dataset

from emotone.corpora.clips import Clip
from emotone.corpora.emobox_lists import CURE, Entry, Lists
from emotone.corpora.layouts import MELD_PARTS
from emotone.corpora.notices import notify, some
from emotone.corpora.splits import readable
from emotone.corpora.table import column, take, to_clips, to_tables
from emotone.errors import EmotoneError


def published_folds(corpus: str, table: Dataset, lists: Lists) -> Iterator[dict[str, Dataset]]:
    """Each fold's surveyed splits, with EmoBox's labels and channels."""
    folds = lists.folds(corpus)
    entries = {entry.key: entry for fold in folds for split in fold.values() for entry in split}
    clips = _match(corpus, table, entries.values())
    listed = _surveyed(clips.values())
    rows = {name: row for row, name in enumerate(column(listed, "id"))}
    row_of = {key: rows[clip.id] for key, clip in clips.items() if clip.id in rows}
    for number, fold in enumerate(folds, 1):
        if absent := {"train", "test"} - set(fold):
            raise EmotoneError(
                f"{lists.folder}: fold {number} of {corpus} has no {some(sorted(absent))} list. {CURE}"
            )
        splits = {
            split: take(listed, sorted(row_of[entry.key] for entry in part if entry.key in row_of))
            for split, part in fold.items()
        }
        if all(map(len, splits.values())):
            yield splits
        else:
            raise EmotoneError(
                f"Too few clips of {corpus} are here to fill EmoBox's fold {number}. Give all of it."
            )


def published_test(corpus: str, table: Dataset, lists: Lists) -> Dataset | None:
    """The corpus's cross-corpus test clips, if EmoBox lists any."""
    entries = lists.cross_corpus_test(corpus)
    return _surveyed(_match(corpus, table, entries).values()) if entries else None


def _surveyed(clips: Iterable[Clip]) -> Dataset:
    return readable(to_tables(sorted(clips, key=lambda clip: clip.id)))["train"]


def _match(corpus: str, table: Dataset, entries: Iterable[Entry]) -> dict[str, Clip]:
    """Each entry's clip, by its key."""
    by_name = {clip.id.partition("/")[2].replace("/", "_"): clip for clip in to_clips(table)}
    matched, missing, doubtful = {}, [], []
    for entry in entries:
        if not (found := _candidates(entry, by_name)):
            missing.append(entry.path.name)
            continue
        if len(found) > 1:
            doubtful.append(entry.path.name)
        matched[entry.key] = replace(found[0], label=entry.label, channel=entry.channel)
    if not matched:
        raise EmotoneError(
            f"None of EmoBox's clips of {corpus} is here, such as {some(missing)}. Give all of it."
        )
    if missing:
        notify(
            f"{len(missing)} of EmoBox's clips of {corpus} are missing, so scores will not compare "
            f"with published ones: {some(missing)}"
        )
    if doubtful:
        notify(
            f"These names in EmoBox's list fit several clips of {corpus}; the first is used: {some(doubtful)}"
        )
    return matched


def _candidates(entry: Entry, by_name: dict[str, Clip]) -> list[Clip]:
    stem = entry.path.stem
    for name in (entry.key, stem, f"{entry.path.parent.name}_{stem}"):
        if name in by_name:
            return [by_name[name]]
    # The cross-corpus list of MELD does not say which split a name is from. Its speaker and label mostly do.
    found = [by_name[name] for part in MELD_PARTS if (name := f"{stem}-{part}") in by_name]
    found = [clip for clip in found if clip.speaker == entry.speaker]
    return [clip for clip in found if clip.label == entry.label] or found
