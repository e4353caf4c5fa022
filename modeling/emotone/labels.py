"""What labels mean: their synonyms, and putting a model's labels into the words of someone's data."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from emotone.errors import EmotoneError, some

VOICE = "voice"  # the label of clips that have only ratings, and of a model trained on them
NO_VOICE = "no_voice"
NEUTRAL = "neutral"
UNSURE = "unsure"  # in place of an emotion that is too weak a guess
_LABELS = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))


def is_burst_model(model_labels: Collection[str]) -> bool:
    return set(burst_groups()) <= set(model_labels)


def needs_burst_groups(model_labels: Collection[str], data_labels: Collection[str]) -> bool:
    """Whether a burst model meets speech labels: one such as `happy`, which is a group and not a burst."""
    groups = burst_groups()
    others = {shared_name(label) for label in data_labels if label not in groups}
    return is_burst_model(model_labels) and bool(others & set(groups.values()))


def match_labels(
    model_labels: Sequence[str], data_labels: Collection[str], renamed: Mapping[str, str]
) -> dict[str, str]:
    """Each of the model's labels -> the data's name for it, or a name of its own if the data lacks it."""
    for old, new in renamed.items():
        if old not in model_labels or new not in data_labels:
            raise EmotoneError(
                f"--rename {old}={new} must go from one of the model's labels ({some(model_labels, 40)}) "
                f"to one of the data's ({some(sorted(data_labels), 40)})."
            )
    groups = burst_groups() if needs_burst_groups(model_labels, data_labels) else {}
    by_meaning = {shared_name(label): label for label in data_labels}
    names = {}
    for label in model_labels:
        name = renamed.get(label) or groups.get(label, label)
        names[label] = name if name in data_labels else by_meaning.get(shared_name(name), name)
    if not set(names.values()) & set(data_labels):
        raise EmotoneError(
            f"The model says {some(model_labels, 40)}, and the data has {some(sorted(data_labels), 40)}: "
            "no label is in both. Pair them with --rename MODEL_LABEL=DATA_LABEL, or teach the model "
            "the new labels with `emotone adapt`."
        )
    return names


def shared_name(label: str) -> str:
    """The name that speech models use for a label: `Anger` gives `angry`. Others stay, in lower case."""
    label = label.strip().lower()
    return str(_LABELS["synonyms"].get(label, label))


def burst_groups() -> dict[str, str]:
    """Each of EmoGator's 30 classes -> one of ShEMO's six emotions."""
    return {burst: emotion for emotion, bursts in _LABELS["burst_groups"].items() for burst in bursts}
