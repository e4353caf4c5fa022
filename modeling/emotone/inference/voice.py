"""Finding the voice, frame by frame, with a small network that `python -m research.voice_finder` makes."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emotone.audio import SAMPLING_RATE, Waveform

Mask = NDArray[np.bool_]
Frames = NDArray[np.void]

NETWORK = Path(__file__).with_name("voice.onnx")
VOICE_VERSION = 1
"""For the keys of caches. Raise it when the network, or what `voiced_audio` keeps, changes."""
FRAME = SAMPLING_RATE // 50
PAIR = 2 * FRAME  # the network takes two frames at a step
OVERHANG = 96  # the samples on each side of a frame that its spectrum takes in
TAPER = np.hanning(257)[:-1].astype(np.float32)
LOWEST_BIN = 5  # 156 Hz. Below it are mains hum and rumble.
HISTORY, LOOKAHEAD = 110, 32
"""The network's verdict on a frame depends on no frame further from it, so a stream and a file agree."""

# The log-odds of any voice and of speech, and the power above the hum.
VERDICT = np.dtype([("voice", np.float32), ("speech", np.float32), ("power", np.float32)])


def spectra(samples: Waveform) -> Waveform:
    """The magnitudes `(..., frames, bins)` of samples that have their overhang at both ends.

    Adding neighbours halves the work. It folds what is above 4 kHz onto what is below, and so keeps it.
    """
    folded = samples[..., :-1:2] + samples[..., 1::2]
    windows = sliding_window_view(folded, len(TAPER), axis=-1)[..., :: FRAME // 2, :]
    return np.abs(np.fft.rfft(windows * TAPER, norm="forward")).astype(np.float32, copy=False)


def powers(magnitudes: Waveform) -> Waveform:
    upper_bins = magnitudes[:, LOWEST_BIN:]
    return np.asarray(np.einsum("fb,fb->f", upper_bins, upper_bins))


class Finder:
    """Takes audio as it arrives, and gives each frame's `VERDICT` once no audio to come can change it.

    Arrays are replaced and never changed in place, so a shallow copy is a snapshot.
    """

    def __init__(self) -> None:
        self._unframed = np.zeros(0, np.float32)
        self._spectra = np.zeros((0, len(TAPER) // 2 + 1), np.float32)
        self._judged = 0  # how many of those spectra are history

    def feed(self, samples: Waveform, last: bool = False) -> Frames:
        # The end samples are repeated, since zeros would turn a DC offset into a click.
        before = self._unframed if len(self._unframed) else samples[:1].repeat(OVERHANG)
        missing = OVERHANG + (OVERHANG - len(before) - len(samples)) % PAIR if last else 0
        after = (samples if len(samples) else before)[-1:].repeat(missing)
        audio = np.concatenate([before, samples, after])
        count = max(len(audio) - 2 * OVERHANG, 0) // PAIR
        self._unframed = audio[count * PAIR :].copy()
        known = self._spectra
        if count:
            known = np.concatenate([known, spectra(audio[: count * PAIR + 2 * OVERHANG])])
        end = max(len(known) - (0 if last else LOOKAHEAD), self._judged)
        frames = np.empty(end - self._judged, VERDICT)
        if len(frames):
            (logits,) = _network().run(None, {"spectra": known.reshape(1, -1, 2, known.shape[1])})
            frames["voice"], frames["speech"] = logits.reshape(-1, 2)[self._judged : end].T
            frames["power"] = powers(known[self._judged : end])
        self._judged = min(end, HISTORY)
        self._spectra = known[end - self._judged :]
        return frames[: len(frames) - (missing >= OVERHANG + FRAME)]  # the last pair may be half padding


@cache
def _network() -> Any:
    from emotone.inference.engines import open_session

    return open_session(NETWORK)
