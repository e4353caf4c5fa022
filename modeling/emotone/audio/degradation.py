"""What happens to a voice on its way to the model: narrow lines, noise and rooms. It needs scipy.

Each function takes and returns 16 kHz float32 samples, and keeps their number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr
from scipy import signal

from emotone.audio.samples import SAMPLING_RATE, Waveform

Point = tuple[float, float, float]

PHONE_RATE = 8000
MU = 255
SPEED_OF_SOUND = 343.0


def power(waveform: Waveform) -> float:
    return float(np.mean(np.square(waveform, dtype=np.float64)))


def band_limit(waveform: Waveform, low: float, high: float) -> Waveform:
    """Keep the band between two frequencies, in hertz."""
    sections = signal.butter(4, (low, high), "bandpass", fs=SAMPLING_RATE, output="sos")
    return np.asarray(signal.sosfilt(sections, waveform), dtype=np.float32)


def mu_law(waveform: Waveform) -> Waveform:
    """Down to 8 kHz and 8-bit mu-law, and back."""
    padded = np.pad(waveform, (0, len(waveform) % 2))
    narrow = np.clip(soxr.resample(padded, SAMPLING_RATE, PHONE_RATE), -1, 1)
    codes = np.round(127 * np.log1p(MU * np.abs(narrow)) / np.log1p(MU))
    decoded = (np.sign(narrow) * np.expm1(codes / 127 * np.log1p(MU)) / MU).astype(np.float32)
    return np.asarray(soxr.resample(decoded, PHONE_RATE, SAMPLING_RATE)[: len(waveform)])


def add_noise(waveform: Waveform, noise: Waveform, snr_db: float, rng: np.random.Generator) -> Waveform:
    """Add a random stretch of `noise`, looped if short, `snr_db` below the clip's mean power."""
    # Noise corpora pad with digital silence, where no gain would reach the level asked for.
    sounding = noise[noise != 0]
    if not sounding.size:
        return waveform
    stretch = sounding.take(rng.integers(len(sounding)) + np.arange(len(waveform)), mode="wrap")
    gain = np.sqrt(power(waveform) / power(stretch) / 10 ** (snr_db / 10))
    return np.asarray(waveform + gain * stretch, dtype=np.float32)


@dataclass(frozen=True)
class Room:
    """A box-shaped room, in metres, by the image method. Call it on a waveform.

    The first call simulates the room (tens of milliseconds): keep the object to use it again.
    """

    size: Point
    talker: Point
    microphone: Point
    decay_seconds: float  # RT60: the time that sound takes to fall by 60 dB

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Room":
        """Anything from a small office to a classroom, with both positions away from the walls."""
        size = rng.uniform((2.5, 2.5, 2.3), (9.0, 7.0, 3.5))
        talker, microphone = rng.uniform(0.4, size - 0.4, (2, 3))
        return cls(tuple(size), tuple(talker), tuple(microphone), rng.uniform(0.15, 0.7))

    @cached_property
    def response(self) -> Waveform:
        """The impulse response, starting at the direct sound, with an energy of 1."""
        reach = SPEED_OF_SOUND * self.decay_seconds
        offsets = []
        for side, talker, microphone in zip(self.size, self.talker, self.microphone, strict=True):
            periods = int(reach / (2 * side)) + 1
            corners = 2 * side * np.arange(-periods, periods + 1)
            offsets.append(np.concatenate([corners + talker, corners - talker]) - microphone)
        x, y, z = np.meshgrid(*offsets, sparse=True)
        distances = np.sqrt(x**2 + y**2 + z**2)
        distances = distances[distances < reach]
        delays = (distances - distances.min()) / SPEED_OF_SOUND
        # Echoes that all had one sign would pile up into a boom that real walls do not make.
        signs = np.where(delays == 0, 1, np.random.default_rng(0).choice((-1, 1), len(delays)))
        amplitudes = signs * 10 ** (-3 * delays / self.decay_seconds) / distances
        response = np.bincount(np.round(delays * SAMPLING_RATE).astype(int), amplitudes)
        return (response / np.linalg.norm(response)).astype(np.float32)

    def __call__(self, waveform: Waveform) -> Waveform:
        return np.asarray(signal.fftconvolve(waveform, self.response)[: len(waveform)], dtype=np.float32)
