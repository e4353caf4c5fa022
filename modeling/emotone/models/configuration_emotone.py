"""What every emotone checkpoint records, whatever its network."""

from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

from .installed_classes import name_installed_classes

FORMAT_VERSION = 3
NO_VOICE = "no_voice"
VOICE = "voice"  # the only other label of a model that gives ratings and no emotions
MAX_LABELS = 1_000 + 1  # as many as a manifest may have, and `no_voice`


class EmotoneConfig(PreTrainedConfig):
    """The labels, and how raw scores become the probabilities that users see.

    Args:
        format_version: the layout of the saved files.
        calibration_temperature: divides the emotion logits; fitted on validation speakers.
        trim_silence: whether the ends of a recording are trimmed with Silero before scoring.
        detects_voice: whether the voice output was trained. If not, only digital silence is `no_voice`.
        voice_sensitivity: added to the voice finder's log-odds, so that it passes on the sounds that this
            model was trained on. Training measures it. The default suits speech and bursts alike.
        ratings: the names of the numbers, such as arousal, that the model gives beside its label.
    """

    # So that the Trainer's `predictions` are the logits alone.
    keys_to_ignore_at_inference = [  # noqa: RUF012
        *("log_probabilities", "emotion_logits", "voice_logit", "embedding"),
        *("ratings", "hidden_states", "attentions"),
    ]

    format_version: int = FORMAT_VERSION
    calibration_temperature: float = 1.0
    trim_silence: bool = False
    detects_voice: bool = False
    voice_sensitivity: float = 3.0
    ratings: list[str] = field(default_factory=list)

    def __post_init__(self, **kwargs: Any) -> None:
        if (count := kwargs.get("num_labels") or 0) > MAX_LABELS:  # before transformers names each one
            raise ValueError(f"num_labels is {count}. Set it between 1 and {MAX_LABELS}.")
        super().__post_init__(**kwargs)  # type: ignore[no-untyped-call]
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"The checkpoint has format {self.format_version}, and this emotone reads up to "
                f"{FORMAT_VERSION}. Upgrade emotone."
            )
        self.check_ranges(
            num_labels=(1, MAX_LABELS), calibration_temperature=(0.01, 100), voice_sensitivity=(0, 100)
        )
        self.check_labels()

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        # Or transformers would warn that the new `num_labels` does not fit the old labels.
        count = len(config_dict.get("id2label") or ())
        if "id2label" in kwargs or kwargs.get("num_labels", count) != count:
            config_dict = config_dict | {"id2label": kwargs.get("id2label")}
        return super().from_dict(config_dict, **kwargs)

    def check_labels(self) -> None:
        if NO_VOICE in self.logit_names[:-1]:
            raise ValueError(f"'{NO_VOICE}' must be the last label. Move it to the end of id2label.")
        if len(self.ratings) > MAX_LABELS:
            raise ValueError(f"There are {len(self.ratings)} ratings. Name at most {MAX_LABELS}.")
        if self.problem_type == "multi_label_classification":
            raise ValueError(
                "An emotone model's labels exclude each other, so it has no multi_label_classification. "
                "Leave out problem_type: a row of floats for each clip is then taken as shares of the votes."
            )

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        models = {
            "AutoModelForAudioClassification" if name.endswith("Classification") else "AutoModel": name
            for name in self.architectures or ()
        }
        name_installed_classes(self, save_directory, AutoConfig=type(self).__name__, **models)
        super().save_pretrained(save_directory, *args, **kwargs)

    def check_ranges(self, **ranges: tuple[float, float]) -> None:
        """Refuse an absurd dimension before any memory is spent on it."""
        for name, (lowest, highest) in ranges.items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                raise ValueError(f"{name} is {value}. Set it between {lowest} and {highest}.")

    @property
    def logit_names(self) -> list[str]:
        """`id2label` in order. Its keys may be numerals, as in transformers' guides."""
        return [name for _, name in sorted((int(key), name) for key, name in (self.id2label or {}).items())]

    @property
    def labels(self) -> list[str]:
        """In a regression, `id2label` names the ratings instead."""
        return [VOICE, NO_VOICE] if self.problem_type == "regression" else self.logit_names

    @property
    def emotions(self) -> list[str]:
        return [label for label in self.labels if label != NO_VOICE]


def label_options(emotions: list[str]) -> dict[str, Any]:
    """The config arguments of a model that says these emotions, or `no_voice`."""
    return numbered([*(label for label in emotions if label != NO_VOICE), NO_VOICE])


def numbered(names: list[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(names)), "label2id": {name: i for i, name in enumerate(names)}}
