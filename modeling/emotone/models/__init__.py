"""The networks. This folder is also the Hub's remote code, so it is flat and imports nothing else of ours."""

from typing import Any

from .configuration_emotone import FORMAT_VERSION, NO_VOICE, EmotoneConfig
from .configuration_hybrid import HybridConfig
from .configuration_seteab import SeteabConfig
from .configuration_timnet import TimNetConfig
from .feature_extraction_hybrid import HybridFeatureExtractor
from .feature_extraction_seteab import SeteabFeatureExtractor
from .modeling_emotone import EmotionOutput, EmotoneForAudioClassification, FrozenPart
from .modeling_hybrid import HybridForAudioClassification
from .modeling_mel import MelForAudioClassification
from .modeling_seteab import SeteabForAudioClassification, SeteabModel
from .modeling_timnet import TimNetForAudioClassification

FAMILIES: dict[str, tuple[type[EmotoneConfig], Any, type[EmotoneForAudioClassification]]] = {
    "seteab": (SeteabConfig, SeteabFeatureExtractor, SeteabForAudioClassification),
    "emotone_hybrid": (HybridConfig, HybridFeatureExtractor, HybridForAudioClassification),
    "timnet": (TimNetConfig, SeteabFeatureExtractor, TimNetForAudioClassification),
}

__all__ = [
    "FAMILIES",
    "FORMAT_VERSION",
    "NO_VOICE",
    "EmotionOutput",
    "EmotoneConfig",
    "EmotoneForAudioClassification",
    "FrozenPart",
    "HybridConfig",
    "HybridFeatureExtractor",
    "HybridForAudioClassification",
    "MelForAudioClassification",
    "SeteabConfig",
    "SeteabFeatureExtractor",
    "SeteabForAudioClassification",
    "SeteabModel",
    "TimNetConfig",
    "TimNetForAudioClassification",
]
