"""Audio that training makes for itself: sounds with no voice in them, and degraded copies of clips."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy import signal

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.audio.degradation import Room, add_noise, band_limit, mu_law

Signal = NDArray[np.float64]

# Dial, ringing and busy tones of Europe and North America, then three keys of a keypad.
TELEPHONE_TONES = ((425,), (350, 440), (440, 480), (480, 620), (697, 1209), (770, 1336), (852, 1477))


# Parts of the cache's keys: raise one when what `non_voice` or `degrade` gives changes.
SOUNDS_VERSION, COPIES_VERSION = 2, 2
ROOMS = 96


def at_level(sound: Signal, decibels: float) -> Signal:
    """Scale to a peak of that many decibels below full scale."""
    return np.asarray(sound * 10 ** (decibels / 20) / np.abs(sound).max())


def silence(time: Signal, rng: np.random.Generator) -> Signal:
    """Digital silence one time in four, and otherwise the hiss of an idle microphone."""
    if rng.random() < 0.25:
        return np.zeros_like(time)
    return at_level(rng.normal(size=len(time)), rng.uniform(-80, -45))


def hum(time: Signal, rng: np.random.Generator) -> Signal:
    """Mains hum or buzz at 50 or 60 Hz, over a little hiss."""
    harmonics = np.arange(1, rng.integers(3, 30))[:, None]
    phases = 2 * np.pi * (rng.choice((50, 60)) * harmonics * time + rng.random(harmonics.shape))
    strengths = rng.uniform(0.2, 1, harmonics.shape) / harmonics ** rng.uniform(0.5, 2)
    sound = (strengths * np.sin(phases)).sum(axis=0) + rng.normal(0, 0.003, len(time))
    return at_level(sound, rng.uniform(-45, -10))


def tones(time: Signal, rng: np.random.Generator) -> Signal:
    """A telephone's tones, a pure tone or a sweep; steady, or beeping."""
    start, end = np.exp(rng.uniform(np.log(100), np.log(5000), 2))
    cycles = (
        np.outer(TELEPHONE_TONES[rng.integers(len(TELEPHONE_TONES))], time),
        start * time[None],
        np.cumsum(np.geomspace(start, end, len(time)))[None] / SAMPLING_RATE,
    )[rng.integers(3)]
    period, duty = rng.uniform(0.2, 1), rng.choice((0.5, 1))
    return at_level(np.sin(2 * np.pi * cycles).sum(axis=0) * (time / period % 1 < duty), rng.uniform(-35, -3))


SOUNDS: dict[str, Callable[[Signal, np.random.Generator], Signal]] = {
    "silence": silence,
    "hum": hum,
    "tones": tones,
}


def generate_sound(kind: str, rng: np.random.Generator) -> Waveform:
    """One to five seconds of a kind in `SOUNDS`, at 16 kHz."""
    time = np.arange(round(rng.uniform(1, 5) * SAMPLING_RATE)) / SAMPLING_RATE
    return SOUNDS[kind](time, rng).astype(np.float32)


def coloured_noise(samples: int, rng: np.random.Generator) -> Signal:
    """Noise with a random, smooth spectrum."""
    octaves = np.log2(np.maximum(np.fft.rfftfreq(samples, 1 / SAMPLING_RATE), 31.25) / 31.25)
    decibels = np.interp(octaves, np.arange(9), np.cumsum(rng.normal(-2, 6, 9)))
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=samples)) * 10 ** (decibels / 20), samples)
    return np.asarray(noise / noise.std())


def gusts(samples: int, rng: np.random.Generator) -> Signal:
    """Noise that swells and fades, as wind, traffic and machines do."""
    levels = rng.normal(0, rng.uniform(0, 1), int(samples / SAMPLING_RATE * rng.uniform(0.3, 4)) + 2)
    swell = np.exp(np.interp(np.linspace(0, len(levels) - 1, samples), np.arange(len(levels)), levels))
    return np.asarray(coloured_noise(samples, rng) * swell + coloured_noise(samples, rng) * rng.random())


def knocks(samples: int, rng: np.random.Generator) -> Signal:
    """Clicks, steps and bangs."""
    hits = np.zeros(samples)
    count = rng.integers(1, 25)
    hits[rng.integers(samples * 3 // 4, size=count)] = rng.uniform(0.1, 1, count)
    envelope = signal.lfilter([1], [1, -np.exp(-1 / (SAMPLING_RATE * rng.uniform(0.002, 0.08)))], hits)
    return np.asarray(coloured_noise(samples, rng) * envelope)


def melody(samples: int, rng: np.random.Generator) -> Signal:
    """A few parts of plucked or held notes, each with a timbre of its own."""
    music, beat = np.zeros(samples), int(SAMPLING_RATE * rng.uniform(0.1, 0.4))
    for _ in range(rng.integers(1, 4)):
        partials = np.arange(1, rng.integers(2, 12))[:, None]
        strengths = rng.uniform(0.1, 1, partials.shape) / partials ** rng.uniform(0.3, 2)
        partials = partials ** rng.choice((1, 1, 1.02, 1.4))
        lowest, decay, attack = (
            55 * 2 ** rng.uniform(0, 4),
            rng.choice((0.3, 3, 10)),
            rng.uniform(0.002, 0.06),
        )
        length = beat * int(rng.choice((1, 1, 2, 4)))
        for start in range(0, samples, length):
            time = np.arange(min(int(length * 1.3), samples - start)) / SAMPLING_RATE
            frequencies = partials * lowest * 2 ** (rng.integers(15) / 12)
            note = (strengths * (frequencies < 7800) * np.sin(2 * np.pi * frequencies * time)).sum(0)
            envelope = np.minimum(np.minimum(time, time[::-1]) / attack, 1) * np.exp(-decay * time)
            music[start : start + len(time)] += note * envelope
    return music


def calls(samples: int, rng: np.random.Generator) -> Signal:
    """Yelps, caws, howls and creaks: pitched like a raised voice, but with no tongue to move the resonances.

    Without them, whatever has harmonics and is not music passes for a person.
    """
    sound, short = np.zeros(samples), rng.random() < 0.6
    pitch, roughness, breath = 220 * 2 ** rng.uniform(0, 2.2), rng.random() ** 2, 10 ** rng.uniform(-1.7, 0.3)
    start = int(rng.integers(samples // 5))
    while (left := samples - start) > SAMPLING_RATE // 4:
        seconds = rng.uniform(0.08, 0.3) if short or rng.random() < 0.4 else rng.uniform(0.5, 2)
        count = min(int(seconds * SAMPLING_RATE), left)
        arch = np.sin(np.pi * np.linspace(0, 1, count) ** rng.uniform(0.4, 1))
        octaves = rng.uniform(0, 0.7) * (arch ** (1 if short else 0.25) - 1) + rng.normal(0, 0.08)
        jitter = np.interp(
            np.arange(count) / 80, np.arange(count // 80 + 2), rng.normal(size=count // 80 + 2)
        )
        frequency = pitch * 2 ** (octaves + jitter * (0.004 + 0.06 * roughness))
        phase, harmonics = 2 * np.pi * np.cumsum(frequency) / SAMPLING_RATE, np.arange(1, 20)[:, None]
        tone = (np.sin(harmonics * phase) / harmonics * (harmonics * frequency < 7800)).sum(0)
        rough = tone * (1 + roughness * np.sin(phase / 2)) + breath * rng.normal(0, 0.5, count)
        sound[start : start + count] += rough * arch.clip(0) ** rng.uniform(0.3, 2 if short else 0.6)
        start += count + int(SAMPLING_RATE * rng.uniform(0.03, 0.6))
        if rng.random() < 0.12:
            break
    resonances = (
        signal.lfilter(*signal.iirpeak(centre, rng.uniform(2, 8), SAMPLING_RATE), sound) * rng.uniform(0.2, 1)
        for centre in rng.uniform((400, 900, 1800), (1100, 2200, 4000))
    )
    sound = sum(resonances, 0.03 * sound)
    return np.asarray(sound / sound.std() + coloured_noise(samples, rng) * 10 ** rng.uniform(-3, -0.8))


def non_voice(seed: int) -> Waveform:
    """One to five seconds of generated sound with no voice in it."""
    rng = np.random.default_rng([SOUNDS_VERSION, 1, seed])
    makers = (None, None, gusts, knocks, melody, melody, calls, calls, calls, calls)
    if (maker := makers[seed % len(makers)]) is None:
        return generate_sound(str(rng.choice(list(SOUNDS))), rng)
    sound = maker(int(SAMPLING_RATE * rng.uniform(1, 5)), rng)
    sound = (0.5 * sound / (np.abs(sound).max() + 1e-9)).astype(np.float32)
    return _room(int(rng.integers(ROOMS)))(sound) if rng.random() < 0.5 else sound


def degrade(waveform: Waveform, noises: Sequence[Waveform], seed: int) -> Waveform:
    """The clip through at least one of a room, noise and a narrow line, and often at another speed."""
    rng = np.random.default_rng([COPIES_VERSION, 2, seed])
    reverberant, noisy, narrow = (rng.random(3) < 0.3) | (np.arange(3) == rng.integers(3))
    if rng.random() < 0.6:
        # Faster is also a shorter vocal tract and a higher voice: another speaker.
        waveform = soxr.resample(waveform, SAMPLING_RATE * rng.uniform(0.88, 1.2), SAMPLING_RATE)
    if rng.random() < 0.25:
        waveform = np.pad(waveform, rng.integers(SAMPLING_RATE, size=2))
    if reverberant:
        waveform = _room(int(rng.integers(ROOMS)))(waveform)
    if noisy:
        recorded = noises and rng.random() < 0.6
        noise = noises[int(rng.integers(len(noises)))] if recorded else gusts(2**16, rng).astype(np.float32)
        waveform = add_noise(waveform, noise, rng.uniform(5, 30), rng)
    if narrow:
        waveform = band_limit(waveform, rng.uniform(80, 400), rng.uniform(3200, 6000))
        if rng.random() < 0.7:
            waveform = mu_law(waveform * np.float32(rng.uniform(0.05, 0.9) / (np.abs(waveform).max() + 1e-9)))
    return waveform


@cache
def _room(number: int) -> Room:
    room = Room.random(np.random.default_rng([COPIES_VERSION, 3, number]))
    # A large room rings longer, up to a hall's 1.2 s.
    return replace(room, decay_seconds=room.decay_seconds * float(np.prod(room.size) / 45) ** (1 / 3))
