"""Which clips and labels of the splits a recipe uses."""

from collections.abc import Mapping

import numpy as np
from datasets import Dataset, DatasetDict

from emotone.annotations.columns import plain
from emotone.corpora import column, label_names, take
from emotone.corpora.table import rating_matrix, rating_names
from emotone.errors import EmotoneError, notify, some
from emotone.labels import NEUTRAL, VOICE
from emotone.models import NO_VOICE
from emotone.training.clips import GENERATED, NO_LABEL, trusted_labels
from emotone.training.recipe import MixEntry, Recipe


def select(recipe: Recipe, splits: Mapping[str, Dataset]) -> tuple[DatasetDict, list[str]]:
    """The clips that take part, and the emotions that the model will say."""
    present = set(column(splits["train"], "corpus"))
    if absent := [
        name for name, source in recipe.mix.items() if source.share and name not in {*present, GENERATED}
    ]:
        raise EmotoneError(
            f"The recipe's mix names {', '.join(absent)}, but the data has {', '.join(sorted(present))}. "
            "Add them to --corpus, or set their share to 0."
        )
    train = _fraction(_limited(splits["train"], recipe), recipe)
    trusted = trusted_labels(train, recipe.mix)
    found = set(trusted) - {NO_LABEL, NO_VOICE}
    emotions = [label for label in dict.fromkeys(recipe.labels or sorted(found)) if label != NO_VOICE]
    if unknown := sorted(set(emotions) - found):
        raise EmotoneError(
            f"No training clip is {', '.join(unknown)}. Choose `labels` from {', '.join(sorted(found))}."
        )
    if len(emotions) < 2 and not (emotions == [VOICE] and rating_scales(recipe, train)):
        raise EmotoneError(
            f"The training clips have only the labels {emotions}. Give at least two: as a folder for each, "
            "in a manifest passed to --data, or by naming a public corpus with --corpus."
        )
    by_label = {f"mix.{corpus}.weights": entry.weights for corpus, entry in recipe.mix.items()}
    for key, named in {"calibration.offsets": recipe.calibration.offsets, **by_label}.items():
        if unknown := sorted(set(named) - {*emotions, NO_VOICE}):
            raise EmotoneError(
                f"{key} names {', '.join(unknown)}, but the labels are {', '.join(emotions)}. "
                f"Remove it, or set {key}={{}}."
            )
    left_out = {name for name, source in recipe.mix.items() if not (source.labelled and source.share)}
    chosen = DatasetDict()
    for split, table in {**splits, "train": train}.items():
        if split == "train":
            # Clips without a label still show what a voice is, and a teacher gives them a target.
            usable = np.isin(trusted, [*emotions, NO_VOICE, NO_LABEL]) | (recipe.distillation is not None)
        else:
            usable = np.isin(label_names(table), [*emotions, NO_VOICE])
            usable &= ~np.isin(column(table, "corpus"), list(left_out))
        if len(rows := np.flatnonzero(usable)):
            chosen[split] = take(table, rows)
    if not recipe.labels:
        _name_unlearned(splits, emotions, left_out)
    if recipe.anchor:
        _check_anchor(recipe.anchor.corpora, chosen)
    return chosen, emotions


def rating_scales(recipe: Recipe, train: Dataset) -> dict[str, tuple[float, float]]:
    """The ratings that the model will give, each with its mean and standard deviation in training."""
    found = rating_names(train)
    names = found if recipe.ratings is None else list(dict.fromkeys(map(plain, recipe.ratings)))
    if unknown := [name for name in names if name not in found]:
        raise EmotoneError(
            f"`ratings` names {some(unknown)}, but the training clips have {some(found) or 'no ratings'}. "
            "Name the columns that hold them with --rating-columns."
        )
    scales = {}
    for name, values in zip(names, rating_matrix(train, names).T, strict=True):
        if np.nanmin(values) == np.nanmax(values):
            raise EmotoneError(
                f"Every training clip has the same {name}, so it cannot be learned. Remove its column, or "
                "name the others under `ratings`."
            )
        scales[name] = float(np.nanmean(values)), float(np.nanstd(values))
    return scales


def _name_unlearned(splits: Mapping[str, Dataset], emotions: list[str], corpora_left_out: set[str]) -> None:
    for split, table in splits.items():
        named = zip(label_names(table), column(table, "corpus"), strict=True)
        labels = {label for label, corpus in named if corpus not in corpora_left_out}
        if split != "train" and (unlearned := sorted(labels - {*emotions, NO_VOICE})):
            notify(f"Left out of {split} and its score, because no training clip has it: {some(unlearned)}")


def _check_anchor(anchors: list[str], splits: Mapping[str, Dataset]) -> None:
    for split in splits.keys() & {"train", "validation"}:
        named = zip(label_names(splits[split]), column(splits[split], "corpus"), strict=True)
        if {label for label, corpus in named if corpus in anchors} != {NEUTRAL}:
            raise EmotoneError(
                f"anchor.corpus names {', '.join(anchors)}, which must have {split} clips, "
                f"all of them {NEUTRAL}. Add it to --corpus, or set anchor=null."
            )


def _limited(table: Dataset, recipe: Recipe) -> Dataset:
    corpora, digests = np.array(column(table, "corpus")), np.array(column(table, "digest"))
    kept: list[int] = []
    for corpus in np.unique(corpora):
        rows, source = np.flatnonzero(corpora == corpus), recipe.mix.get(corpus, MixEntry())
        # By digest: as good as random, and a smaller limit keeps clips that a larger one has cached.
        kept += rows[np.argsort(digests[rows])][: source.limit if source.share else 0].tolist()
    return take(table, sorted(kept))


def _fraction(table: Dataset, recipe: Recipe) -> Dataset:
    """That share of each label, and at least one clip of it."""
    labels, rng = np.array(column(table, "label")), np.random.default_rng(recipe.seed)
    by_label = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return take(
        table, sorted(row for rows in by_label for row in rows[: max(round(len(rows) * recipe.fraction), 1)])
    )
