"""Tells the emotion in a voice."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from emotone.errors import EmotoneError

if TYPE_CHECKING:
    from emotone.checkpoint import checkpoint_path
    from emotone.inference import Recognizer
    from emotone.results import Prediction, Segment

__all__ = ["EmotoneError", "Prediction", "Recognizer", "Segment", "checkpoint_path"]
_HOMES = {
    "Recognizer": "inference",
    "Prediction": "results",
    "Segment": "results",
    "checkpoint_path": "checkpoint",
}

# ONNX Runtime's wheels report to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `emotone --help` does not wait for numpy.
    if name in _HOMES:
        return getattr(import_module(f"emotone.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'emotone' has no attribute {name!r}")
