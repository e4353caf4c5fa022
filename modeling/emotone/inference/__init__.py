"""From recordings to predictions. Torch is imported only for a model that needs it."""

from emotone.inference.checkpoints import DEFAULT_MODEL, bundled_names, checkpoint_path, locate
from emotone.inference.loading import load_model
from emotone.inference.recognizer import Recognizer
from emotone.inference.results import Prediction, Segment
from emotone.inference.scoring import NO_VOICE
from emotone.inference.streams import Stream
from emotone.inference.voice import VOICE_VERSION
from emotone.inference.windows import voiced_audio

__all__ = [
    "DEFAULT_MODEL",
    "NO_VOICE",
    "VOICE_VERSION",
    "Prediction",
    "Recognizer",
    "Segment",
    "Stream",
    "bundled_names",
    "checkpoint_path",
    "load_model",
    "locate",
    "voiced_audio",
]
