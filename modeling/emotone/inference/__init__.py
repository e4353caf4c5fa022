"""From recordings to predictions. Torch is imported only for a model that needs it."""

from emotone.inference.baseline import Baseline
from emotone.inference.pieces import voiced_audio
from emotone.inference.recognizer import Recognizer
from emotone.inference.streams import Stream

__all__ = ["Baseline", "Recognizer", "Stream", "voiced_audio"]
