"""Training, validation and test splits that keep speakers and identical audio apart."""

import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
from datasets import Dataset, DatasetDict
from numpy.typing import NDArray

from emotone.corpora.catalog import HELD_OUT
from emotone.corpora.surveying import survey
from emotone.corpora.table import SPLITS, column, combine_splits, label_names, take
from emotone.errors import EmotoneError, notify, notify_unreadable, some

TEST_ONE_IN = 5
VALIDATION_ONE_IN = 8  # of what the test split leaves: a tenth of the whole


Indices = NDArray[np.intp]
Unit = Literal["speaker", "recording", "clip"]
MANY_GROUPS = 2000  # balancing more, one by one, is slow and gains nothing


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


def set_aside(table: Dataset, rows: Indices) -> tuple[Dataset, Dataset]:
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

    def labels_kept(rows: Indices) -> tuple[int, int]:
        return len(set(np.delete(labels, rows))), len(set(labels[rows]))

    # Prefer a fold that leaves every label to train on, and then one that has every label itself.
    return set_aside(table, max(deal(table, widest_groups(table), one_in, seed), key=labels_kept))


def speakers(table: Dataset) -> list[tuple[str, str] | None]:
    """Each row's speaker, told apart from another corpus's speaker of the same name."""
    pairs = zip(column(table, "corpus"), column(table, "speaker"), strict=True)
    return [None if speaker is None else (corpus, speaker) for corpus, speaker in pairs]


def groups(table: Dataset, unit: Unit) -> Indices:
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


def widest_groups(table: Dataset) -> Indices:
    """Groups by speaker if that makes two or more, else by recording, else by clip."""
    for unit in get_args(Unit) if len(table) else ():
        if (numbers := groups(table, unit)).any():
            return numbers
    raise EmotoneError(
        "There are too few different clips to set any aside for validation and testing. "
        "Give at least a few for each label."
    )


def deal(table: Dataset, numbers: Indices, count: int, seed: int) -> list[Indices]:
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


def _strata(labels: Indices, count: int) -> Indices:
    """scikit-learn refuses to spread labels that all have fewer clips than there are folds."""
    return labels if np.bincount(labels).max() >= count else np.zeros_like(labels)


def _linked(ids: list[str], *keys: Sequence[Hashable]) -> Indices:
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


def describe(splits: Mapping[str, Dataset]) -> dict[str, dict[str, Any]]:
    """Print and return each surveyed split's `clips`, `hours`, `speakers` and counts of its `labels`."""
    summary = {}
    for split, table in splits.items():
        labels = dict(sorted(Counter(label_names(table)).items()))
        hours = sum(column(table, "duration")) / 3600
        voices = len(set(speakers(table)) - {None})
        summary[split] = {"clips": len(table), "hours": round(hours, 4), "speakers": voices, "labels": labels}
        notify(f"{split}: {len(table)} clips, {hours:.2f} hours, speakers: {voices or 'not named'}")
        if labels:
            notify("  " + ", ".join(f"{label} {count}" for label, count in labels.items()))
    if "train" in splits:
        for split in (split for split in splits if split != "train"):
            trained, scored = set(label_names(splits["train"])), set(label_names(splits[split]))
            if unseen := sorted(scored - trained):
                notify(f"Warning: {split} has labels with no training clip: {some(unseen)}.")
            if unscored := sorted(trained - scored):
                notify(f"Warning: {split} has no clip of {some(unscored)}, so its score leaves that out.")
            if reason := why_optimistic(splits["train"], splits[split]):
                summary[split]["optimistic"] = reason
                notify(f"Warning: the {split} score will be optimistic, because {reason}.")
    return summary


def why_optimistic(train: Dataset, held_out: Dataset) -> str | None:
    """Why a score on `held_out` overstates how a model does on new voices, if it does."""
    in_training, scored = set(speakers(train)), set(speakers(held_out))
    if None in in_training | scored:
        return "not every clip names its speaker, so a voice may be in training too"
    if shared := in_training & scored:
        return f"{len(shared)} of its {len(scored)} speakers are in training too"
    return None
