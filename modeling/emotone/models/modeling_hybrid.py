"""The hybrid semantic-acoustic transformer: a self-supervised encoder and Whisper, joined by attention."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .configuration_emotone import label_options
from .configuration_hybrid import FRAMES_PER_SECOND, HybridConfig
from .feature_extraction_hybrid import HybridFeatureExtractor
from .head import EmotionHead
from .hybrid_backbones import backbone_class, load_backbone, weights_digest
from .hybrid_frames import average_frames, clear_padding
from .hybrid_fusion import Fusion
from .hybrid_kernels import Kernels, inference_kernels
from .hybrid_streams import WHISPER_UNIT, AcousticStream, SemanticStream
from .hybrid_w2v_bert import W2vBertStream
from .hybrid_wav2vec2 import Wav2Vec2Stream, WavLMStream
from .log_mel import HOP, MEL_BANDS, SAMPLING_RATE
from .modeling_emotone import LOG_MEL, EmotionOutput, EmotoneForAudioClassification, FrozenPart

# Raise this when the front end or a stream computes something new: it retires cached features.
FEATURES_VERSION = 1
ACOUSTIC_STREAMS: dict[str, type[AcousticStream]] = {
    "wav2vec2-bert": W2vBertStream,
    "wavlm": WavLMStream,
    "hubert": Wav2Vec2Stream,
    "wav2vec2": Wav2Vec2Stream,
}


def in_groups(
    step: Callable[[Tensor, Tensor, Kernels], tuple[Tensor, Tensor]],
    inputs: Tensor,
    lengths: Tensor,
    hop: int,
    kernels: Kernels,
) -> tuple[Tensor, Tensor]:
    """Run a step in the groups that the kernels like. One step of `inputs` spans `hop` samples."""
    if (groups := kernels.group_clips(lengths * hop)) is None:
        return step(inputs, lengths, kernels)
    clips: dict[int, Tensor] = {}
    for group in groups:
        frames, counts = step(inputs[group, : lengths[group].max()], lengths[group], kernels)
        clips |= {index: clip[:count] for index, clip, count in zip(group, frames, counts, strict=True)}
    ordered = [clips[index] for index in range(len(clips))]
    return pad_sequence(ordered, batch_first=True), torch.tensor([len(clip) for clip in ordered])


class HybridForAudioClassification(EmotoneForAudioClassification):
    config: HybridConfig
    config_class = HybridConfig
    base_model_prefix = "hybrid"
    main_input_name = "input_values"
    _supports_sdpa = True

    def __init__(self, config: HybridConfig, backbones: dict[str, Any] | None = None) -> None:
        super().__init__(config)

        def backbone(stream: str) -> Any:
            if (own := getattr(config, f"{stream}_config")) is None:
                raise ValueError(f"The configuration has no {stream}_config. Use from_backbones(config).")
            return backbones[stream] if backbones else backbone_class(own)(own)

        self.semantic = SemanticStream(config, backbone("semantic")) if config.semantic_backbone else None
        acoustic = backbone("acoustic") if config.acoustic_backbone else None
        self.acoustic: AcousticStream | None = acoustic and ACOUSTIC_STREAMS[acoustic.config.model_type](
            config, acoustic
        )
        self.fusion = Fusion({name: stream.width for name, stream in self.streams().items()}, config)
        self.head = EmotionHead(self.fusion.width, config)
        self.frame_width = config.semantic_config.d_model if config.trains_semantic else None
        self.kernels = Kernels()
        self.post_init()  # type: ignore[no-untyped-call]
        self.freeze()

    @classmethod
    def from_backbones(cls, config: HybridConfig) -> Self:
        """A new fusion and head on the pretrained backbones that `config` names."""
        streams = [name for name in ("semantic", "acoustic") if getattr(config, f"{name}_backbone")]
        return cls(config, {name: load_backbone(config, name) for name in streams})

    @classmethod
    def from_recipe(cls, options: dict[str, Any], labels: list[str]) -> tuple[Self, Any]:
        model = cls.from_backbones(HybridConfig(**options, **label_options(labels)))
        whisper = model.config.semantic_config
        return model, HybridFeatureExtractor(
            whisper.num_mel_bins if whisper else MEL_BANDS, shortens_pauses=False, aligns_frames=True
        )

    def streams(self) -> dict[str, SemanticStream | AcousticStream]:
        both = {"semantic": self.semantic, "acoustic": self.acoustic}
        return {name: stream for name, stream in both.items() if stream is not None}

    def freeze(self) -> None:
        for stream in self.streams().values():
            for parameter in stream.frozen_parameters():
                parameter.requires_grad_(False)

    def feature_encoder_parts(self) -> list[nn.Module]:
        """Whisper's convolutions. The acoustic stream's first layers never train."""
        return [] if self.semantic is None else [self.semantic.backbone.conv1, self.semantic.backbone.conv2]

    def base_model_parts(self) -> list[nn.Module]:
        return list(self.streams().values())

    def trained_state(self) -> dict[str, Tensor]:
        frozen = {id(weight) for stream in self.streams().values() for weight in stream.frozen_parameters()}
        state = self.state_dict(keep_vars=True)
        return {name: tensor.detach() for name, tensor in state.items() if id(tensor) not in frozen}

    def backbones_digest(self) -> str:
        return " ".join(weights_digest(stream.frozen_parameters()) for stream in self.streams().values())

    def accelerate(self) -> Self:
        """Prepare for prediction on a processor, once the weights are final. `train()` undoes it."""
        self.train(False).kernels = inference_kernels(self.head.emotion.weight)
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self.kernels = Kernels()  # packed weights do not follow a move to another device or type
        return super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.kernels = Kernels()
        return super().load_state_dict(*args, **kwargs)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self.kernels = Kernels()
        super().train(mode)
        return self

    def forward(
        self,
        input_values: Tensor,
        attention_mask: Tensor | None = None,
        input_features: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """`attentions[0]` is `(batch, heads, Whisper frames, acoustic frames)`.

        `hidden_states` are the frames of each stream, Whisper's first, and then the fused frames.
        """
        if attention_mask is None:
            attention_mask = torch.ones_like(input_values, dtype=torch.long)
        if input_features is None and self.semantic is not None:
            raise ValueError("Whisper needs input_features. Pass all that HybridFeatureExtractor returns.")
        batch = {
            "input_values": input_values,
            "attention_mask": attention_mask,
            "input_features": input_features,
        }
        extras = bool(output_attentions), self.wants_hidden_states(output_hidden_states)
        return self.as_asked(self.forward_cached(*self.run_frozen(batch), labels, *extras), return_dict)

    def run_frozen(self, batch: Mapping[str, Any]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """What `forward_cached` starts from, for the extractor's batch."""
        features, lengths = {}, {}
        for name in [LOG_MEL] if self.config.trains_semantic else self.streams():
            features[name], lengths[name] = self._run_part(name, batch, self.kernels)
        return features, lengths

    def forward_cached(
        self,
        features: dict[str, Tensor],
        lengths: dict[str, Tensor],
        labels: Tensor | None = None,
        output_attentions: bool = False,
        output_hidden_states: bool = False,
    ) -> EmotionOutput:
        streams = {}
        for name, stream in self.streams().items():
            part = LOG_MEL if self.config.trains_semantic else name
            frames, counts = features[part].to(self.dtype), lengths[part]
            if self.config.trains_semantic:
                frames, counts = in_groups(stream.finish, frames, counts, HOP, self.kernels)
            elif isinstance(stream, AcousticStream) and not stream.all_frozen:
                frames, _ = in_groups(stream.finish, frames, counts, stream.hop, self.kernels)
                frames, counts = average_frames(frames, counts, self._early_pooling)
            streams[name] = frames, counts
        output = self.fuse(
            streams, next(iter(features.values())), labels, output_attentions, output_hidden_states
        )
        if self.training and self.frame_width:
            output["frames"] = frames
        return output

    def fuse(
        self,
        streams: dict[str, tuple[Tensor, Tensor]],
        frozen: Tensor,
        labels: Tensor | None = None,
        output_attentions: bool = False,
        output_hidden_states: bool = False,
    ) -> EmotionOutput:
        """From each stream's frames and lengths. `frozen` is a frozen part's result, to show silence."""
        factor = self.config.frame_pooling // self._early_pooling
        pooled, attention, fused = self.fusion(
            {name: average_frames(*stream, factor) for name, stream in streams.items()}, output_attentions
        )
        output = self.classify(pooled, frozen.amax(dim=(1, 2)) <= 0, labels)
        if output_hidden_states:
            output["hidden_states"] = tuple(clear_padding(*state) for state in (*streams.values(), fused))
        if attention is not None:
            output.attentions = output["attentions"] = (attention,)
        return output

    def frozen_parts(self, extractor: Any) -> list[FrozenPart]:
        def run(name: str, kernels: Kernels, waveforms: list[NDArray[np.float32]]) -> list[Tensor]:
            batch = extractor(waveforms, return_tensors="pt", device=self.device)
            frames, lengths = self._run_part(name, batch, kernels)
            return [clip[:length] for clip, length in zip(frames, lengths.tolist(), strict=True)]

        if self.config.trains_semantic:
            bands = self.config.semantic_config.num_mel_bins
            identity, log_mel = f"hybrid {FEATURES_VERSION} log-mel {bands}", partial(run, LOG_MEL, Kernels())
            return [FrozenPart(LOG_MEL, identity, bands, torch.float32, SAMPLING_RATE / HOP, log_mel)]
        parts = []
        for name, stream in self.streams().items():
            pooling = self._early_pooling if stream.all_frozen else 1
            held = "mean" if stream.all_frozen else f"state {stream.frozen_layers} and sum"
            read = [layer for layer in stream.layers_read if layer <= stream.frozen_layers]
            weights = weights_digest(stream.frozen_parameters())
            identity = f"hybrid {FEATURES_VERSION} {name} {held} of {read} by {pooling} {weights}"
            # A state that no norm has touched can outgrow float16.
            unbounded = isinstance(stream, AcousticStream) and stream.norm_first and not stream.all_frozen
            parts.append(
                FrozenPart(
                    name,
                    identity,
                    stream.width * (1 + stream.carries_sum),
                    torch.float32 if unbounded else torch.float16,
                    FRAMES_PER_SECOND / pooling,
                    partial(run, name, inference_kernels(self.head.emotion.weight)),
                )
            )
        return parts

    @property
    def _early_pooling(self) -> int:
        """The share of `frame_pooling` done before caching, so that 2, 4 and 8 share one cache."""
        return min(self.config.frame_pooling, 2)

    @torch.no_grad()
    def _run_part(self, name: str, batch: Mapping[str, Any], kernels: Kernels) -> tuple[Tensor, Tensor]:
        """One stream as far as it is frozen. Digital silence gives zeros, which is how the head knows it."""
        samples = batch["attention_mask"].sum(dim=1)
        if name == LOG_MEL:  # as a natural log, which augmentation takes; only silence stays under zero
            return batch["input_features"] * WHISPER_UNIT, samples // HOP
        stream = self.streams()[name]
        inputs, hop = (batch["input_values"], 1) if name == "acoustic" else (batch["input_features"], HOP)
        frames, lengths = in_groups(stream.frozen, inputs.to(self.dtype), samples // hop, hop, kernels)
        audible = batch["input_values"].abs().amax(dim=1) > 0
        frames = clear_padding(frames, lengths * audible)
        return average_frames(frames, lengths, self._early_pooling if stream.all_frozen else 1)
