"""Training, validation and test splits that keep speakers and identical audio apart."""

from collections.abc import Mapping

import numpy as np
from datasets import Dataset, DatasetDict
from numpy.typing import NDArray

from emotone.corpora.catalog import HELD_OUT
from emotone.corpora.decoding import survey
from emotone.corpora.grouping import Rows, deal, speakers, widest_groups
from emotone.corpora.notices import notify, notify_unreadable, some
from emotone.corpora.table import SPLITS, column, combine_splits, take
from emotone.errors import EmotoneError

TEST_ONE_IN = 5
VALIDATION_ONE_IN = 8  # of what the test split leaves: a tenth of the whole


def make_splits(dataset: Mapping[str, Dataset], seed: int = 0) -> DatasetDict:
    """Surveyed `train`, `validation` and `test` tables.

    Splits that the data brings are kept. Others come from the committed list of held-out speakers,
    where the corpus has one, and otherwise from the seed.
    """
    parts = by_corpus(readable(dataset)).items()
    return without_repeats(combine_splits([_split_corpus(name, part, seed) for name, part in parts]))


def with_validation(train: Dataset, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Set some training speakers aside, to choose the epoch and the temperature on."""
    return _hold_out(readable({"train": train})["train"], VALIDATION_ONE_IN, seed)


def readable(dataset: Mapping[str, Dataset]) -> DatasetDict:
    """Survey every split, and name each file that is left out."""
    surveyed = DatasetDict()
    for split, table in dataset.items():
        surveyed[split], problems = survey(table)
        for problem in problems:
            notify_unreadable(problem)
    if not any(map(len, surveyed.values())):
        raise EmotoneError("None of the clips can be read. Mend the files named above.")
    return surveyed


def by_corpus(dataset: Mapping[str, Dataset]) -> dict[str, dict[str, Dataset]]:
    parts: dict[str, dict[str, Dataset]] = {}
    for split, table in dataset.items():
        corpora = np.array(column(table, "corpus"))
        for name in dict.fromkeys(corpora.tolist()):
            parts.setdefault(name, {})[split] = take(table, np.flatnonzero(corpora == name))
    return parts


def without_repeats(splits: Mapping[str, Dataset]) -> DatasetDict:
    """Keep identical audio on one side: in test before validation, and in validation before training."""
    kept = DatasetDict(splits)
    seen: set[str] = set()
    for split in (split for split in reversed(SPLITS) if split in splits):
        digests = column(splits[split], "digest")
        kept[split] = _drop(splits[split], [digest in seen for digest in digests], split, "audio")
        seen.update(digests)
    return kept


def listed_splits(table: Dataset) -> NDArray[np.str_]:
    """Each clip's split by the committed list: `train`, unless the list holds it out."""
    held = {
        (corpus, key): split
        for corpus, lists in HELD_OUT.items()
        for split, keys in lists.items()
        for key in keys
    }
    rows = zip(column(table, "corpus"), column(table, "speaker"), column(table, "id"), strict=True)
    keys = [(corpus, clip.split("/")[1] if corpus == "commonvoice" else who) for corpus, who, clip in rows]
    return np.array([held.get(key, "train") for key in keys], str)


def set_aside(table: Dataset, rows: Rows) -> tuple[Dataset, Dataset]:
    """The rest of a table, and these rows. The rest keeps no copy of their audio."""
    rest = take(table, np.delete(np.arange(len(table)), rows))
    parts = without_repeats({"train": rest, "test": take(table, rows)})
    return parts["train"], parts["test"]


def _split_corpus(name: str, given: dict[str, Dataset], seed: int) -> dict[str, Dataset]:
    if "train" not in given:
        raise EmotoneError(f"{name} has no training clips, only {' and '.join(given)}. Mark some as train.")
    splits = dict(given)
    if name in HELD_OUT and set(given) == {"train"}:
        listed = _listed(given["train"])
        if all(len(listed[split]) for split in SPLITS if HELD_OUT[name].get(split, True)):
            return listed
        # Part of a corpus can lack the listed speakers. Keep the list as far as it goes.
        if len(listed["train"]):
            splits = {split: table for split, table in listed.items() if len(table)}
    if "test" not in splits:
        splits["train"], splits["test"] = _hold_out(splits["train"], TEST_ONE_IN, seed)
    if "validation" not in splits:
        splits["train"], splits["validation"] = with_validation(splits["train"], seed)
    return splits


def _listed(table: Dataset) -> dict[str, Dataset]:
    sides = listed_splits(table)
    splits = {}
    seen: set[object] = set()
    for split in reversed(SPLITS):
        part = take(table, np.flatnonzero(sides == split))
        voices = speakers(part)  # one person can read in several languages
        splits[split] = _drop(part, [voice in seen for voice in voices], split, "speaker")
        seen.update(voices)
    return splits


def _drop(table: Dataset, unwanted: list[bool], split: str, what: str) -> Dataset:
    if not any(unwanted):
        return table
    ids = column(take(table, np.flatnonzero(unwanted)), "id")
    notify(f"Left out of {split}, because a held-out split has the same {what}: {some(ids)}")
    return take(table, np.flatnonzero(np.logical_not(unwanted)))


def _hold_out(table: Dataset, one_in: int, seed: int) -> tuple[Dataset, Dataset]:
    labels = np.array(column(table, "label"))

    def labels_kept(rows: Rows) -> tuple[int, int]:
        return len(set(np.delete(labels, rows))), len(set(labels[rows]))

    # Prefer a fold that leaves every label to train on, and then one that has every label itself.
    return set_aside(table, max(deal(table, widest_groups(table), one_in, seed), key=labels_kept))
