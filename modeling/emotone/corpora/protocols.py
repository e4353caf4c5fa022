"""The folds on which models are compared."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from datasets import Dataset, DatasetDict

from emotone.corpora.emobox import EmoboxLists, published_folds, published_test
from emotone.corpora.splits import (
    by_corpus,
    deal,
    groups,
    readable,
    set_aside,
    speakers,
    widest_groups,
    with_validation,
    without_repeats,
)
from emotone.corpora.table import combine, label_names, restrict_labels, take
from emotone.errors import EmotoneError, notify, some

PROTOCOLS = (
    "speakers",
    "leave-one-speaker-out",
    "stratified",
    "emobox",
    "cross-corpus",
    "emobox-cross-corpus",
)


class Fold(DatasetDict):  # type: ignore[misc]
    """Surveyed `train`, `validation` and `test` tables, under a name that is safe for a folder."""

    name: str


def folds(
    dataset: Mapping[str, Dataset],
    protocol: str = "speakers",
    *,
    count: int = 5,
    seed: int = 0,
    lists: str | Path | None = None,
) -> list[Fold]:
    """Pool the dataset's splits, and cut them again by one of `PROTOCOLS`.

    `count` is the number of folds by speaker. `lists` is a clone of EmoBox, which is otherwise downloaded.
    The cross-corpus protocols give a fold for each corpus, which trains on it and tests on all the others.
    """
    if protocol not in PROTOCOLS:
        raise EmotoneError(f"There is no protocol named {protocol!r}. Choose from: {', '.join(PROTOCOLS)}.")
    table = combine(dataset.values())
    if protocol.endswith("cross-corpus"):
        named = _across_corpora(table, EmoboxLists(lists) if protocol.startswith("emobox") else None)
        return [_fold(name, splits, seed) for name, splits in named]
    if protocol == "emobox":
        cuts = _emobox(table, EmoboxLists(lists))
    elif protocol == "stratified":
        cuts = _stratified(_surveyed(table), seed)
    elif protocol == "speakers":
        cuts = _by_speaker(_surveyed(table), count, seed)
    else:
        cuts = _each_speaker(_surveyed(table))
    return [_fold(f"fold-{number}", splits, seed) for number, splits in enumerate(cuts, 1)]


Cuts = Iterator[Mapping[str, Dataset]]


def _fold(name: str, splits: Mapping[str, Dataset], seed: int) -> Fold:
    if "validation" in splits:
        train, validation = splits["train"], splits["validation"]
    else:
        train, validation = with_validation(splits["train"], seed)
    fold = Fold(train=train, validation=validation, test=splits["test"])
    fold.name = name
    return fold


def _surveyed(table: Dataset) -> Dataset:
    return readable({"train": table})["train"]


def _corpora(table: Dataset) -> dict[str, Dataset]:
    return {name: splits["train"] for name, splits in by_corpus({"train": table}).items()}


def _by_speaker(table: Dataset, count: int, seed: int) -> Cuts:
    if count < 2:
        raise EmotoneError(f"{count} is too few folds. Ask for 2 or more.")
    parts = deal(table, widest_groups(table), count, seed)
    if len(parts) < count:
        notify(f"There are speakers enough for {len(parts)} folds, not {count}.")
    for rows in parts:
        yield dict(zip(("train", "test"), set_aside(table, rows), strict=True))


def _each_speaker(table: Dataset) -> Cuts:
    voices = speakers(table)
    if None in voices or len(set(voices)) < 2:
        raise EmotoneError(
            "Leaving one speaker out needs two or more speakers, and a speaker for every clip. "
            "Name them with --speaker-column, or use the protocol `speakers`."
        )
    for voice in sorted(filter(None, set(voices))):
        rows = np.flatnonzero([other == voice for other in voices])
        yield dict(zip(("train", "test"), set_aside(table, rows), strict=True))


def _stratified(table: Dataset, seed: int) -> Cuts:
    """80/10/10 by clip, as some papers split: speakers cross it, identical audio does not."""
    numbers = groups(table, "clip")
    if numbers.max() < 2:
        raise EmotoneError("A stratified split needs three or more different clips. Give more.")
    test, validation, *rest = deal(table, numbers, 10, seed)
    train = np.sort(np.concatenate(rest))
    yield {"train": take(table, train), "validation": take(table, validation), "test": take(table, test)}


def _emobox(table: Dataset, lists: EmoboxLists) -> Cuts:
    (name, table), *others = _corpora(table).items()
    if others:
        raise EmotoneError("EmoBox's folds are of one corpus at a time. Name one with --corpus.")
    return published_folds(name, table, lists)


def _across_corpora(table: Dataset, lists: EmoboxLists | None) -> Iterator[tuple[str, Mapping[str, Dataset]]]:
    corpora = _corpora(table)
    if len(corpora) < 2:
        raise EmotoneError(
            "A cross-corpus protocol needs two or more corpora, such as --corpus cremad,ravdess."
        )
    targets = corpora
    if lists:
        listed = {name: published_test(name, part, lists) for name, part in corpora.items()}
        if not (targets := {name: part for name, part in listed.items() if part is not None}):
            raise EmotoneError(
                f"{lists.folder} has no cross-corpus test list of {some(list(corpora))}. "
                "EmoBox has them for iemocap, meld, ravdess and savee: include one of those."
            )
    shared = sorted(
        set.intersection(*(set(label_names(part)) for part in [*corpora.values(), *targets.values()]))
    )
    if len(shared) < 2:
        raise EmotoneError(f"{some(list(corpora))} share fewer than two labels. Leave one of them out.")
    notify(f"The corpora share these labels: {', '.join(shared)}")
    sources = {name: _surveyed(restrict_labels(part, shared)) for name, part in corpora.items()}
    tests = {name: restrict_labels(part, shared) for name, part in targets.items()} if lists else sources
    for name, train in sources.items():
        if others := [test for target, test in tests.items() if target != name]:
            yield name, without_repeats({"train": train, "test": combine(others)})
