"""Batches to train on: voices amid other sounds, and those sounds alone, through a random channel."""

from typing import NamedTuple

import numpy as np

from emotone.audio import Waveform
from emotone.inference.voice import FRAME, OVERHANG, TAPER, spectra
from research.voice_finder.material import Material

FRAMES_IN_A_BATCH = 4800
LENGTHS = (24, 50, 100, 150, 150, 200, 200, 300)
SHARES = {
    "sounds": 5,
    "noise": 3,
    "music": 2,
    "tunes": 2,
    "generated": 3,
    "drones": 1.5,
    "ambience": 1.5,
    "instruments": 1,
    "steady": 1.5,
}
# A sigh is much like a gust. A false one can still be refused by the emotion model; a lost one is lost.
BURST_WEIGHT = 4
KINDS, CHANCES = list(SHARES), np.cumsum(list(SHARES.values())) / sum(SHARES.values())
OCTAVES = np.log2(np.maximum(np.fft.rfftfreq(len(TAPER), 1 / 8000), 62.5) / 62.5)


class Batch(NamedTuple):
    """`targets` and their `weights` are `(scenes, 2, frames)`: any voice, and speech."""

    spectra: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def batch(material: Material, rng: np.random.Generator) -> Batch:
    frames = LENGTHS[rng.integers(len(LENGTHS))]
    count = FRAMES_IN_A_BATCH // frames
    audio = np.zeros((count, frames * FRAME + 2 * OVERHANG), np.float32)
    targets, weights = np.zeros((count, 2, frames), np.float32), np.ones((count, 2, frames), np.float32)
    for scene, target, weight in zip(audio, targets, weights, strict=True):
        choice = rng.random()
        if choice < 0.4:
            add_sounds(scene, material, 0, rng)
            continue
        is_speech = choice < 0.83
        add_voices(scene[OVERHANG:-OVERHANG], target, weight, material, is_speech, rng)
        if rng.random() < 0.75:
            worst = (-3 if is_speech else 8) + (0 if frames > 50 else 5)
            add_sounds(scene, material, -worst - rng.exponential(14), rng)
    return Batch(spectra(audio) * channels(count, rng)[:, None], targets, weights)


def add_voices(
    scene: Waveform,
    target: np.ndarray,
    weight: np.ndarray,
    material: Material,
    is_speech: bool,
    rng: np.random.Generator,
) -> None:
    voices, frames = material.speech if is_speech else material.bursts, target.shape[1]
    position, decibels = None, 0.0
    while position is None or position < frames:
        samples, voiced, known = voices[rng.integers(len(voices))]
        if position is None:
            position = int(rng.integers(min(frames - len(voiced), 0) - 10, frames // 2))
        first, last = max(position, 0), min(position + len(voiced), frames)
        if first < last:
            own = slice(first - position, last - position)
            gain = 10 ** (decibels / 20)
            scene[first * FRAME : last * FRAME] += gain * samples[own.start * FRAME : own.stop * FRAME]
            target[0, first:last], target[1, first:last] = voiced[own], voiced[own] & is_speech
            weight[:, first:last] = known[own]
            weight[0, first:last] *= 1 if is_speech else 1 + (BURST_WEIGHT - 1) * voiced[own]
        position, decibels = position + len(voiced) + int(rng.exponential(80)), rng.normal(0, 5)


def add_sounds(scene: Waveform, material: Material, decibels: float, rng: np.random.Generator) -> None:
    """One or two sounds that go on, repeat or happen once, and often a floor of noise."""
    for layer in range(1 + (rng.random() < 0.3)):
        sounds = material.sounds[KINDS[np.searchsorted(CHANCES, rng.random())]]
        gain = 10 ** ((decibels - layer * rng.uniform(0, 15)) / 20)
        lay(scene, sounds[rng.integers(len(sounds))], gain, (0, 0, 0.3, 2)[rng.integers(4)], rng)
    if rng.random() < 0.6:
        sounds = material.sounds["steady"]
        lay(scene, sounds[rng.integers(len(sounds))], 10 ** ((decibels - rng.uniform(5, 50)) / 20), 0, rng)


def lay(
    scene: Waveform, sound: Waveform, gain: float, pause_seconds: float, rng: np.random.Generator
) -> None:
    position = int(rng.integers(-len(sound) // 2, len(scene) // 2 if pause_seconds else 1))
    while position < len(scene):
        first, last = max(position, 0), min(position + len(sound), len(scene))
        scene[first:last] += gain * sound[first - position : last - position]
        position += len(sound) + int(rng.exponential(pause_seconds) * 50 * FRAME)


def channels(count: int, rng: np.random.Generator) -> np.ndarray:
    """Microphones' uneven responses, and for one in five a telephone's band."""
    knots = np.cumsum(rng.normal(0, 3, (count, 7)), axis=1)
    decibels = np.stack([np.interp(OCTAVES, np.arange(7), row) for row in knots])
    low, high = rng.uniform(1.7, 2.7, (count, 1)), rng.uniform(5.4, 5.9, (count, 1))
    outside = 24 * np.maximum(low - OCTAVES, 0) + 100 * np.maximum(OCTAVES - high, 0)
    return (10 ** ((decibels - outside * (rng.random((count, 1)) < 0.2)) / 20)).astype(np.float32)
