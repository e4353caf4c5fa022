"""Trimming the silent ends of a clip with Silero VAD."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from emotone.audio.samples import Waveform
from emotone.errors import needs_extra

FRAME, CONTEXT = 512, 64
# Silero was made for words. A sigh or a gasp scores under its usual 0.5: see research/measure_trimming.py.
THRESHOLD = 0.2
MARGIN = 6 * FRAME
LOUD = 0.01  # a frame within 20 dB of the loudest is never cut, whatever Silero makes of it


def trim_silence(waveform: Waveform) -> Waveform:
    """Cut the silence before and after the voice in a 16 kHz clip. If none is found, the clip stays whole."""
    start, end = voiced_span(waveform)
    return waveform[start:end]


def voiced_span(waveform: Waveform, threshold: float = THRESHOLD) -> tuple[int, int]:
    """The first sample that `trim_silence` keeps, and the one after the last."""
    if not waveform.any():
        return 0, len(waveform)
    centred = waveform - waveform.mean()
    # At full scale, so that the level of the recording does not move the cut.
    padded = np.pad(centred / max(np.abs(centred).max(), 1e-20), (CONTEXT, -len(waveform) % FRAME))
    frames = np.lib.stride_tricks.sliding_window_view(padded, CONTEXT + FRAME)[::FRAME]
    state = np.zeros((1, 1, 128), np.float32)
    (speech,) = _silero().run(["speech_probs"], {"input": frames.copy(), "h": state, "c": state})
    voiced = speech.reshape(-1) >= threshold
    if not voiced.any():
        return 0, len(waveform)
    power = frames.var(axis=1)
    kept = np.flatnonzero(voiced | (power >= LOUD * power.max()))
    return max(int(kept[0]) * FRAME - MARGIN, 0), min((int(kept[-1]) + 1) * FRAME + MARGIN, len(waveform))


@cache
def _silero() -> Any:
    import onnxruntime

    # Found, not imported: importing silero_vad sets torch to one thread for the whole process.
    with needs_extra("train", "Trimming silence"):
        if (spec := find_spec("silero_vad")) is None or spec.origin is None:
            raise ModuleNotFoundError(name="silero-vad")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = Path(spec.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
