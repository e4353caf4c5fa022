"""What every emotone classifier shares: its head, its output, and its contract with the Trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers.utils.generic import ModelOutput

from .configuration_emotone import NO_VOICE, EmotoneConfig

LOG_MEL = "log_mel"  # the name of the frozen part that training can augment
CERTAIN = 30.0
# With thirty emotions the likeliest may have 0.1, so a mild doubt about the voice must not outvote it.
VOICE_SHARPNESS = 4.0


@dataclass
class EmotionOutput(ModelOutput):
    """`logits` are calibrated log-probabilities of every label; the other logits are raw, for training."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    emotion_logits: Tensor | None = None
    voice_logit: Tensor | None = None
    embedding: Tensor | None = None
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


class EmotionHead(nn.Module):
    """Which emotion, and whether there is a voice at all. Apart, so new labels can keep the second."""

    def __init__(self, width: int, config: EmotoneConfig) -> None:
        super().__init__()
        self.emotion = nn.Linear(width, len(config.emotions))
        self.voice = nn.Linear(width, 1)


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


class EmotoneForAudioClassification(EmotonePreTrainedModel):
    head: EmotionHead
    frame_width: int | None = None  # of `frames`, for a model that gives them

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

    def accelerate(self, int8: bool = False) -> Self:
        """Prepare for prediction on its final device, once the weights are final."""
        self.train(False)
        return self

    def trained_state(self) -> dict[str, Tensor]:
        """The `state_dict` without what still equals pretrained backbones."""
        return self.state_dict()

    def freeze(self) -> None:
        """Mark what does not train; `from_pretrained` forgets it."""

    def classify(self, pooled: Tensor, silent: Tensor, labels: Tensor | None = None) -> EmotionOutput:
        with torch.autocast(pooled.device.type, enabled=False):
            pooled = pooled.to(self.head.emotion.weight.dtype)
            emotion_logits = self.head.emotion(pooled).float()
            voice_logit = self.head.voice(pooled).float()
        logits = F.log_softmax(emotion_logits / self.config.calibration_temperature, dim=-1)
        if NO_VOICE in self.config.labels:
            voice = voice_logit * VOICE_SHARPNESS
            voice = voice.clamp(-CERTAIN, CERTAIN) if self.config.detects_voice else voice * 0 + CERTAIN
            voice = voice.masked_fill(silent[:, None], -CERTAIN)
            presence = F.log_softmax(torch.cat([voice, torch.zeros_like(voice)], dim=-1), dim=-1)
            logits = torch.cat([logits + presence[:, :1], presence[:, 1:]], dim=-1)
        return EmotionOutput(
            loss=None if labels is None else F.nll_loss(logits, labels),
            logits=logits,
            emotion_logits=emotion_logits,
            voice_logit=voice_logit[:, 0],
            embedding=pooled,
        )
