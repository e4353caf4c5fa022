"""What every emotone checkpoint records, whatever its network."""

from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 3
NO_VOICE = "no_voice"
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
    """

    format_version: int = FORMAT_VERSION
    calibration_temperature: float = 1.0
    trim_silence: bool = False
    detects_voice: bool = False
    voice_sensitivity: float = 3.0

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
        if NO_VOICE in self.labels[:-1]:
            raise ValueError(f"'{NO_VOICE}' must be the last label. Move it to the end of id2label.")

    def check_ranges(self, **ranges: tuple[float, float]) -> None:
        """Refuse an absurd dimension before any memory is spent on it."""
        for name, (lowest, highest) in ranges.items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                raise ValueError(f"{name} is {value}. Set it between {lowest} and {highest}.")

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted((self.id2label or {}).items())]

    @property
    def emotions(self) -> list[str]:
        return [label for label in self.labels if label != NO_VOICE]


def label_options(emotions: list[str]) -> dict[str, Any]:
    """The config arguments of a model that says these emotions, or `no_voice`."""
    labels = [*(label for label in emotions if label != NO_VOICE), NO_VOICE]
    return {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
