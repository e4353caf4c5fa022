"""Tells the emotion in a voice."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from emotone.errors import EmotoneError

if TYPE_CHECKING:
    from emotone.inference import Prediction, Recognizer, Segment, checkpoint_path

__all__ = ["EmotoneError", "Prediction", "Recognizer", "Segment", "checkpoint_path"]

# ONNX Runtime's wheels report to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `emotone --help` does not wait for numpy.
    if name in __all__:
        return getattr(import_module("emotone.inference"), name)
    raise AttributeError(f"module 'emotone' has no attribute {name!r}")
