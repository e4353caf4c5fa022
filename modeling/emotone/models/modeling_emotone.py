"""What every emotone classifier shares: its head, its output, and its contract with the Trainer."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils.generic import ModelOutput

from .configuration_emotone import NO_VOICE, VOICE, EmotoneConfig, label_options, numbered
from .head import EmotionHead, classification_loss, regression_loss

LOG_MEL = "log_mel"  # the name of the frozen part that training can augment
CERTAIN = 30.0
# With thirty emotions the likeliest may have 0.1, so a mild doubt about the voice must not outvote it.
VOICE_SHARPNESS = 4.0
HEAD_OPTIONS = ("num_labels", "id2label", "label2id", "problem_type")
HUB_OPTIONS = ("cache_dir", "local_files_only", "proxies", "revision", "subfolder", "token")


@dataclass
class EmotionOutput(ModelOutput):
    """`logits` are the calibrated `log_probabilities` of every label, or in a regression the `ratings`.

    The other logits are raw, for training.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    emotion_logits: Tensor | None = None
    voice_logit: Tensor | None = None
    embedding: Tensor | None = None
    log_probabilities: Tensor | None = None
    ratings: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    frames: Tensor | None = None  # in training alone: what a teacher's frames are predicted from


class FrozenPart(NamedTuple):
    """A computation that training never changes, so that its result for each clip can be cached."""

    name: str
    identity: str
    width: int
    dtype: torch.dtype
    frames_per_second: float
    run: Callable[[list[NDArray[np.float32]]], list[Tensor]]


class EmotonePreTrainedModel(PreTrainedModel):
    config: EmotoneConfig

    def _init_weights(self, module: nn.Module) -> None:
        # transformers' N(0, 0.02) is ten times too small for a first convolution.
        if callable(reset := getattr(module, "reset_parameters", None)):
            reset()

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Load a whole checkpoint: transformers would start a missing tensor at random, with a warning."""
        wants_report = kwargs.pop("output_loading_info", False)
        loaded: Any = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise ValueError(
                f"{name}: the checkpoint lacks {len(missing)} tensors, such as {missing[0]}. "
                "Download or save it again."
            )
        return loaded if wants_report else model

    def wants_hidden_states(self, asked: bool | None) -> bool:
        return bool(self.config.output_hidden_states if asked is None else asked)

    def as_asked(self, output: Any, return_dict: bool | None) -> Any:
        return (
            output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()
        )


class EmotoneForAudioClassification(EmotonePreTrainedModel):
    head: EmotionHead
    frame_width: int | None = None  # of `frames`, for a model that gives them

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Other labels than the checkpoint's give it a new head, which keeps `no_voice` as its last label."""
        config_class: Any = cls.config_class
        where = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        wanted, config = None, kwargs.get("config")
        if asked := {key: kwargs.pop(key) for key in HEAD_OPTIONS if key in kwargs}:
            config = config if isinstance(config, EmotoneConfig) else None
            config = copy.deepcopy(config or config_class.from_pretrained(name, **where))
            config.update(asked)
        if isinstance(config, EmotoneConfig) and name is not None:
            config.check_labels()
            saved = config_class.get_config_dict(name, **where)[0]
            kwargs["config"] = as_saved = copy.deepcopy(config)
            as_saved.update({key: saved.get(key) for key in HEAD_OPTIONS[1:]} if "id2label" in saved else {})
            as_saved.update(numbered(as_saved.logit_names))
            wanted = config if _head_of(config) != _head_of(as_saved) else None
        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if wanted is not None:
            model._fit_head_to(wanted)
        model.freeze()
        return loaded

    def _fit_head_to(self, wanted: EmotoneConfig) -> None:
        names = wanted.logit_names
        if wanted.problem_type == "regression":
            self.set_emotions([VOICE])
            self.set_ratings({name: self.rating_scales().get(name, (0.0, 1.0)) for name in names})
            self.config.update(numbered(names))
        else:
            self.set_emotions([name for name in names if name != NO_VOICE], renames=True)
            self.set_ratings({})  # they would go stale as the rest trains
        self.config.problem_type = wanted.problem_type

    def set_emotions(
        self, emotions: list[str], meaning: Callable[[str], str] = str.lower, renames: bool = False
    ) -> None:
        """A head for these emotions. One of known `meaning` keeps its weights; others start from the mean.

        With `renames`, as many labels as before, of which none has moved, are new names for the old outputs.
        """
        old = self.config.emotions
        known = {meaning(str(label)): row for row, label in enumerate(old)}
        known |= {label: row for row, label in enumerate(old)}
        rows = [known.get(label, known.get(meaning(str(label)))) for label in emotions]
        if renames and len(rows) == len(old) and all(row in (None, at) for at, row in enumerate(rows)):
            rows = list(range(len(old)))
        self.head.replace_emotions(rows, self.config.calibration_temperature)
        self.config.update(label_options(emotions) | {"calibration_temperature": 1.0, "problem_type": None})

    def set_ratings(self, scales: Mapping[str, tuple[float, float]]) -> None:
        """A head for these ratings, from each one's mean and standard deviation in the training clips."""
        self.head.replace_ratings(self.config.ratings, scales)
        self.config.ratings = list(scales)

    def rating_scales(self) -> dict[str, tuple[float, float]]:
        if (head := self.head.ratings) is None:
            return {}
        return dict(
            zip(
                self.config.ratings,
                zip(head.mean.tolist(), head.deviation.tolist(), strict=True),
                strict=True,
            )
        )

    def feature_encoder_parts(self) -> list[nn.Module]:
        """The layers that turn the input into the first frames."""
        raise NotImplementedError

    def base_model_parts(self) -> list[nn.Module]:
        return [part for part in self.children() if part is not self.head]

    def freeze_feature_encoder(self) -> None:
        nn.ModuleList(self.feature_encoder_parts()).requires_grad_(False)

    def freeze_base_model(self) -> None:
        """Leave only the head to train, and in a hybrid the fusion before it."""
        nn.ModuleList(self.base_model_parts()).requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.modules():  # a frozen batch norm keeps its statistics too
            if isinstance(part, nn.BatchNorm1d) and not part.weight.requires_grad:
                part.eval()
        return self

    @classmethod
    def from_recipe(cls, options: dict[str, Any], labels: list[str]) -> tuple[Self, Any]:
        """A fresh model and its feature extractor, from a recipe's `model` section."""
        raise NotImplementedError

    def frozen_parts(self, extractor: Any) -> list[FrozenPart]:
        raise NotImplementedError

    def forward_cached(self, features: dict[str, Tensor], lengths: dict[str, Tensor]) -> EmotionOutput:
        """The same as `forward`, from the zero-padded results of `frozen_parts`."""
        raise NotImplementedError

    def __call__(self, *args: Any, cached: Any = None, **kwargs: Any) -> Any:
        # Distributed and PEFT wrappers pass on calls alone, so `forward_cached` is reached through one.
        return super().__call__(*args, **kwargs) if cached is None else self.forward_cached(*cached)

    def check_extractor(self, extractor: Any) -> None:
        """Refuse one whose settings would give this model other features than it was trained on."""

    def accelerate(self) -> Self:
        """Prepare for prediction on its final device, once the weights are final."""
        self.train(False)
        return self

    def trained_state(self) -> dict[str, Tensor]:
        """The `state_dict` without what still equals pretrained backbones."""
        return self.state_dict()

    def freeze(self) -> None:
        """Mark what never trains."""

    def classify(self, pooled: Tensor, silent: Tensor, labels: Tensor | None = None) -> EmotionOutput:
        with torch.autocast(pooled.device.type, enabled=False):
            pooled = pooled.to(self.head.emotion.weight.dtype)
            emotion_logits = self.head.emotion(pooled).float()
            voice_logit = self.head.voice(pooled).float()
            ratings = None if self.head.ratings is None else self.head.ratings(pooled).float()
        logits = F.log_softmax(emotion_logits / self.config.calibration_temperature, dim=-1)
        if NO_VOICE in self.config.labels:
            voice = voice_logit * VOICE_SHARPNESS
            voice = voice.clamp(-CERTAIN, CERTAIN) if self.config.detects_voice else voice * 0 + CERTAIN
            voice = voice.masked_fill(silent[:, None], -CERTAIN)
            presence = F.log_softmax(torch.cat([voice, torch.zeros_like(voice)], dim=-1), dim=-1)
            logits = torch.cat([logits + presence[:, :1], presence[:, 1:]], dim=-1)
        regressed = ratings if self.config.problem_type == "regression" else None
        loss = None
        if labels is not None and regressed is not None:
            loss = regression_loss(regressed, labels)
        elif labels is not None:
            loss = classification_loss(logits, labels, emotion_logits.shape[1])
        return EmotionOutput(
            loss=loss,
            logits=logits if regressed is None else regressed,
            emotion_logits=emotion_logits,
            voice_logit=voice_logit[:, 0],
            embedding=pooled,
            log_probabilities=logits,
            ratings=ratings,
        )


def _head_of(config: EmotoneConfig) -> tuple[bool, list[str]]:
    is_regression = config.problem_type == "regression"
    return is_regression, config.logit_names if is_regression else config.emotions
