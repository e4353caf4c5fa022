"""The hybrid's backbones and dimensions."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .configuration_emotone import EmotoneConfig

FRAMES_PER_SECOND = 50
MAX_LAYERS = 48
BACKBONE_TYPES = {"acoustic": ("wav2vec2-bert", "wavlm", "hubert", "wav2vec2"), "semantic": ("whisper",)}


class HybridConfig(EmotoneConfig):
    """
    Args:
        acoustic_backbone: a w2v-BERT, WavLM, HuBERT or Wav2Vec2, on the Hub or in a folder; None for none.
        semantic_backbone: a Whisper, likewise.
        acoustic_revision, semantic_revision: the Hub commit. Filled in when the backbone is loaded.
        acoustic_layers, semantic_layers: the layers read, from 1. Those above the last never run.
        trainable_layers: how many of the acoustic layers that run, from the top, are trained.
        trains_semantic: whether Whisper trains too, whole. It must then be the only stream.
        semantic_units: how many units each feed-forward block of a Whisper that trains keeps; None for all.
        fusion: `cross_attention` (Whisper asks, the acoustic stream answers) or `concatenation`.
        temporal: `ms_tct`, or `relu` for a probe.
        pooling: `mean` over time, `mean_deviation` for the standard deviation as well, or `attention` for
            a mean with a learned weight for each frame.
        frame_pooling: how many 20 ms frames are averaged into one before the fusion.
        feature_dropout: the share of the backbones' features hidden from each training clip.
        acoustic_config, semantic_config: the backbones' own configurations, cut to the layers that run.
    """

    model_type = "emotone_hybrid"
    sub_configs = {"acoustic_config": AutoConfig, "semantic_config": AutoConfig}  # noqa: RUF012

    acoustic_backbone: str | None = "facebook/wav2vec2-base-960h"
    semantic_backbone: str | None = "openai/whisper-small"
    acoustic_revision: str | None = None
    semantic_revision: str | None = None
    acoustic_layers: list[int] = field(default_factory=lambda: [2, 3, 4])
    semantic_layers: list[int] = field(default_factory=lambda: [3, 4, 5, 6])
    trainable_layers: int = 0
    trains_semantic: bool = False
    semantic_units: int | None = None
    fusion: str = "cross_attention"
    temporal: str = "ms_tct"
    pooling: str = "mean_deviation"
    frame_pooling: int = 2
    width: int = 128
    attention_heads: int = 4
    dropout: float = 0.2
    feature_dropout: float = 0.2
    acoustic_config: Any = None
    semantic_config: Any = None

    def __post_init__(self, **kwargs: Any) -> None:
        for name in self.sub_configs:
            if isinstance(saved := getattr(self, name), dict):
                setattr(self, name, AutoConfig.for_model(**saved))
        super().__post_init__(**kwargs)
        if not (self.acoustic_backbone or self.semantic_backbone):
            raise ValueError("There is no stream. Set acoustic_backbone, semantic_backbone or both.")
        for name in ("acoustic_layers", "semantic_layers"):
            layers = getattr(self, name)
            listed = isinstance(layers, list | tuple) and len(layers) > 0
            if not listed or not all(layer in range(1, MAX_LAYERS + 1) for layer in layers):
                raise ValueError(f"{name} is {layers}. List layers between 1 and {MAX_LAYERS}, as [3, 4].")
            setattr(self, name, sorted(set(layers)))
        self.check_ranges(
            trainable_layers=(0, max(self.acoustic_layers) if self.acoustic_backbone else 0),
            width=(4, 2048),
            attention_heads=(1, 64),
            dropout=(0, 0.9),
            feature_dropout=(0, 0.9),
        )
        self._check_choices(
            fusion=("cross_attention", "concatenation"),
            temporal=("ms_tct", "relu"),
            pooling=("mean", "mean_deviation", "attention"),
            frame_pooling=(1, 2, 4, 8),
        )
        if self.width % self.attention_heads:
            raise ValueError(f"width is {self.width}. Set it to a multiple of {self.attention_heads}.")
        if self.trains_semantic and (self.acoustic_backbone or self.frame_pooling == 1):
            raise ValueError("trains_semantic needs acoustic_backbone=null and a frame_pooling of 2 or more.")
        if self.semantic_units is not None and not (self.trains_semantic and self.semantic_units > 0):
            raise ValueError("semantic_units must be positive, and needs trains_semantic. Set it to null.")
        self._check_backbone("acoustic", self.acoustic_config, "num_hidden_layers", "hidden_size")
        self._check_backbone("semantic", self.semantic_config, "encoder_layers", "d_model")

    def _check_choices(self, **choices: tuple[Any, ...]) -> None:
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} is {value}. Set it to one of {', '.join(map(str, allowed))}.")

    def _check_backbone(self, stream: str, config: PreTrainedConfig | None, depth: str, width: str) -> None:
        if config is None:
            return
        last, types = max(getattr(self, f"{stream}_layers")), BACKBONE_TYPES[stream]
        if config.model_type not in types or getattr(config, depth) != last or getattr(config, width) > 4096:
            raise ValueError(
                f"{stream}_config does not fit {stream}_layers. It must be a {' or '.join(types)} with "
                f"{depth} = {last} and {width} of at most 4096."
            )
