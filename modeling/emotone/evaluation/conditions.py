"""Fixed conditions to test a model under. Training never uses them."""

import numpy as np

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.audio.degradation import Room, band_limit, mu_law

PHONE_BAND = (300.0, 3400.0)


def phone_line(waveform: Waveform) -> Waveform:
    """A landline: 300 to 3,400 Hz, then 8 kHz mu-law."""
    return mu_law(band_limit(waveform, *PHONE_BAND))


# The robustness benchmark's room: a talker two metres from the microphone. Do not train in it.
LIVING_ROOM = Room(
    size=(5.2, 4.1, 2.6), talker=(1.4, 1.7, 1.2), microphone=(3.3, 2.3, 0.9), decay_seconds=0.45
)


def loudest_stretch(waveform: Waveform, seconds: float) -> Waveform:
    """The stretch of that length with the most energy, so that a short excerpt holds a voice."""
    length = round(seconds * SAMPLING_RATE)
    if len(waveform) <= length:
        return waveform
    energy = np.concatenate([[0], np.cumsum(np.square(waveform, dtype=np.float64))])
    start = int(np.argmax(energy[length:] - energy[:-length]))
    return waveform[start : start + length]


def quietened(waveform: Waveform) -> Waveform:
    """30 dB down, in a 16-bit recording."""
    return (np.round(waveform * 10 ** (-30 / 20) * 2**15) / 2**15).astype(np.float32)


def overdriven(waveform: Waveform) -> Waveform:
    """Peaks 12 dB over full scale, and clipped, as a shout into a close microphone is."""
    peak = np.abs(waveform).max()
    return np.clip(waveform * (4 / peak), -1, 1).astype(np.float32) if peak else waveform
