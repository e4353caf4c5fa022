"""The base of the classifiers that read the log-Mel: SETEAB, TIM-Net and MS-SENet."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .configuration_emotone import label_options
from .configuration_mel import MelConfig
from .feature_extraction_seteab import SeteabFeatureExtractor, log_mel_on
from .log_mel import FRAMES_PER_SECOND, HOP, LOWEST_FREQUENCY, MEL_BANDS, STFT_WINDOW, normalize
from .modeling_emotone import LOG_MEL, EmotionOutput, EmotoneForAudioClassification, FrozenPart
from .waveforms import checked_waveforms

# Silence and any constant signal give one frame over and over, which its mean cancels up to rounding.
UNCHANGING = 1e-3


def padded_lengths(attention_mask: Tensor | None) -> Tensor | None:
    return None if attention_mask is None or attention_mask.all() else attention_mask.sum(1)


def is_silent(features: Tensor) -> Tensor:
    return features.amax((1, 2)) < UNCHANGING


class MelForAudioClassification(EmotoneForAudioClassification):
    config: MelConfig
    main_input_name = "input_features"

    @classmethod
    def from_recipe(cls, options: dict[str, Any], labels: list[str]) -> tuple[Self, Any]:
        config_class: Any = cls.config_class
        config = config_class(**options, **label_options(labels))
        return cls(config), SeteabFeatureExtractor(
            config.normalization, shortens_pauses=False, aligns_frames=True
        )

    def check_extractor(self, extractor: Any) -> None:
        if extractor.normalization != (ours := self.config.normalization):
            raise ValueError(
                f"The model's normalization is {ours}, and its extractor's {extractor.normalization}. "
                f"Use SeteabFeatureExtractor(normalization={ours!r})."
            )

    def embed(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        """Zero-padded `(batch, frames, bands)` to `(batch, width)`. Without `lengths`, none is padded."""
        raise NotImplementedError

    def embed_with_states(
        self, features: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """`embed`, and the `hidden_states`, each `(batch, frames, width)` and zero past a clip's end."""
        raise NotImplementedError

    def score(self, features: Tensor, lengths: Tensor | None, labels: Tensor | None = None) -> EmotionOutput:
        return self.classify(self.embed(features.to(self.dtype), lengths), is_silent(features), labels)

    def forward(
        self,
        input_features: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """These networks have no attention, so `attentions` stays None."""
        lengths = padded_lengths(attention_mask)
        if not self.wants_hidden_states(output_hidden_states):
            return self.as_asked(self.score(input_features, lengths, labels), return_dict)
        pooled, states = self.embed_with_states(input_features.to(self.dtype), lengths)
        output = self.classify(pooled, is_silent(input_features), labels)
        output["hidden_states"] = states
        return self.as_asked(output, return_dict)

    def frozen_parts(self, extractor: Any) -> list[FrozenPart]:
        self.check_extractor(extractor)

        def run(waveforms: list[NDArray[np.float32]]) -> list[Tensor]:
            log_mel = log_mel_on(self.device)
            clips = map(extractor.prepared, checked_waveforms(waveforms, None))
            return [log_mel.unnormalized(clip.to(self.device)) for clip in clips]

        identity = f"log-mel {STFT_WINDOW} {HOP} {MEL_BANDS} {LOWEST_FREQUENCY}"
        return [FrozenPart(LOG_MEL, identity, MEL_BANDS, torch.float32, FRAMES_PER_SECOND, run)]

    def forward_cached(self, features: dict[str, Tensor], lengths: dict[str, Tensor]) -> EmotionOutput:
        frames = lengths[LOG_MEL]
        return self.score(normalize(features[LOG_MEL], frames, self.config.normalization), frames)
