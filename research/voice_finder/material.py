"""Voices and other sounds, each altered in some way, and which frames of a voice hold it."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import ndimage, signal

from emotone.audio import SAMPLING_RATE, Waveform, read_audio
from emotone.corpora import column, combine, load_corpus, take, waveforms
from emotone.corpora.splits import listed_splits
from emotone.evaluation import conditions
from emotone.inference.voice import FRAME, OVERHANG, powers, spectra
from emotone.training.synthesis import coloured_noise, gusts, non_voice

# How many clips are drawn from each corpus.
SPEECH = {
    "commonvoice": 900,
    "cremad": 700,
    "speechocean": 400,
    "resd": 300,
    "ysed": 250,
    "banglaser": 250,
    "emodb": 150,
    "javanese": 150,
    "indowave": 80,
    "sarawak": 200,
    "breton-chess": 40,
}
BURSTS = 2000
# How many altered copies are made of each recording.
SOUNDS = {"noise": 3, "sounds": 6, "ambience": 8, "music": 80}
GENERATED = 700
SONIC_PI_VOICES = ("ambi_choir", "misc_burp", "mehackit_robot", "glitch_robot", "vinyl_")
LONGEST = 8 * SAMPLING_RATE


class Voice(NamedTuple):
    """For each frame, whether it is `voiced`, and whether that is `known`."""

    samples: Waveform
    voiced: np.ndarray
    known: np.ndarray


class Material(NamedTuple):
    speech: list[Voice]
    bursts: list[Voice]
    sounds: dict[str, list[Waveform]]


def clips_by_kind(root: Path, corpus: str, split: str, count: int | None = None) -> dict[str, list[Waveform]]:
    """A seeded sample of a split of the committed list, by speaker or kind of sound."""
    table = combine(load_corpus(corpus, root / corpus).values())
    rows = np.random.default_rng(0).permutation(np.flatnonzero(listed_splits(table) == split))
    table = take(table, np.sort(rows[:count]))
    kinds, found = column(table, "speaker"), defaultdict(list)
    for row, waveform in waveforms(table):
        if waveform.any():
            found[kinds[row]].append(waveform)
    return found


def clips(root: Path, corpus: str, split: str, count: int | None = None) -> list[Waveform]:
    return [clip for found in clips_by_kind(root, corpus, split, count).values() for clip in found]


def gather(root: Path, sonic_pi: Path, rng: np.random.Generator) -> Material:
    speech = [clip for corpus, count in SPEECH.items() for clip in clips(root, corpus, "train", count)]
    recorded = {corpus: clips(root, corpus, "train") * copies for corpus, copies in SOUNDS.items()}
    instruments = [
        file for file in sorted(sonic_pi.glob("*.flac")) if not file.name.startswith(SONIC_PI_VOICES)
    ]
    recorded["instruments"] = [read_audio(file) for file in instruments] * 4
    sounds = {name: [altered_sound(clip, rng) for clip in found] for name, found in recorded.items()}
    sounds["tunes"] = [at_unit_level(tune(sounds["instruments"], rng)) for _ in range(GENERATED // 2)]
    sounds["generated"] = [at_unit_level(non_voice(seed)) for seed in range(GENERATED)]
    sounds["drones"] = [altered_sound(drone(rng), rng) for _ in range(GENERATED // 2)]
    sounds["steady"] = [at_unit_level(make(2**16, rng)) for make in (coloured_noise, gusts) * 150]
    return Material(
        [altered_voice(clip, rng) for clip in speech],
        [altered_voice(clip, rng) for clip in clips(root, "emogator", "train", BURSTS)],
        sounds,
    )


def frame_powers(samples: Waveform) -> np.ndarray:
    return powers(spectra(np.pad(samples, (OVERHANG, OVERHANG + FRAME))))


def at_unit_level(samples: np.ndarray) -> Waveform:
    """Scaled so that its louder frames have a power of 1 in the finder's band."""
    each = frame_powers(samples)
    return (samples / np.sqrt(each[each >= each.mean()].mean() + 1e-20)).astype(np.float32)


def altered_voice(clip: Waveform, rng: np.random.Generator) -> Voice:
    clip = excerpt(at_speed(clip, rng.uniform(0.85, 1.2)) if rng.random() < 0.5 else clip, rng)
    clip = np.pad(clip, (0, -len(clip) % FRAME))
    voiced, known = label(clip)
    if rng.random() < 0.06:
        clip = whispered(clip, rng)
    if rng.random() < 0.4:
        clip = reverberant(clip, rng.uniform(0.15, 1.5), rng.uniform(-12, 8), rng)
        known &= voiced | ~np.convolve(voiced, np.ones(20))[: len(voiced)].astype(bool)
    if rng.random() < 0.12:
        clip = conditions.overdriven(clip)
    return Voice(at_unit_level(clip), voiced, known)


def altered_sound(clip: Waveform, rng: np.random.Generator) -> Waveform:
    clip = at_speed(excerpt(clip, rng), 2 ** rng.normal(0, 0.45))[:LONGEST]
    if rng.random() < 0.2:
        clip = clip[::-1]
    if rng.random() < 0.35:
        clip = reverberant(np.pad(clip, (0, 4000)), rng.uniform(0.15, 1.5), rng.uniform(-12, 8), rng)
    return at_unit_level(conditions.overdriven(clip) if rng.random() < 0.12 else clip)


def label(clip: Waveform) -> tuple[np.ndarray, np.ndarray]:
    """In a clean recording the voice is what is loud. Breaths, clicks and fading ends are left unknown."""
    each = frame_powers(clip)[: len(clip) // FRAME]
    levels = ndimage.median_filter(10 * np.log10(each + 1e-20), 5)
    peak = levels.max()
    floor = np.percentile(levels[levels > peak - 70], 10)
    loud = levels > max(peak - 28, floor + min(12, 0.4 * (peak - floor)))
    voiced = ndimage.binary_closing(np.pad(loud, 12), np.ones(12))[12:-12]
    runs, _ = ndimage.label(voiced)
    voiced &= np.isin(runs, runs[levels > peak - 15])
    doubtful = ndimage.binary_dilation(loud, np.ones(5)) | (levels > max(floor + 8, peak - 35))
    return voiced, voiced | ~(doubtful | (levels > peak - 12))


def excerpt(clip: Waveform, rng: np.random.Generator) -> Waveform:
    start = rng.integers(max(len(clip) - LONGEST, 0) + 1)
    return clip[start : start + LONGEST]


def at_speed(clip: Waveform, speed: float) -> Waveform:
    return soxr.resample(clip, round(speed * 40) * SAMPLING_RATE / 40, SAMPLING_RATE, "LQ")


def reverberant(clip: Waveform, decay_seconds: float, direct_db: float, rng: np.random.Generator) -> Waveform:
    """In a room whose echoes fall by 60 dB in `decay_seconds`, and are `direct_db` under the direct sound."""
    time = np.arange(round(decay_seconds * SAMPLING_RATE)) / SAMPLING_RATE
    response = rng.normal(size=len(time)) * 10 ** (-3 * time / decay_seconds)
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
    response /= np.linalg.norm(response)
    return signal.fftconvolve(clip, response.astype(np.float32))[: len(clip)]


def whispered(clip: Waveform, rng: np.random.Generator) -> Waveform:
    """Noise with the clip's formants, from windows too short to hold a pitch, and with little bass."""
    hertz, _, shape = signal.stft(clip, SAMPLING_RATE, nperseg=96)
    noise = signal.stft(rng.normal(size=len(clip)), nperseg=96)[2]
    envelope = ndimage.uniform_filter1d(np.abs(shape), 7) * np.minimum(hertz / 1000, 1)[:, None] ** 1.5
    return signal.istft(envelope * noise, nperseg=96)[1][: len(clip)].astype(np.float32)


def drone(rng: np.random.Generator) -> Waveform:
    """Engines, sirens, bowed strings and organs: held tones that glide, waver or throb together."""
    time = np.arange(4 * SAMPLING_RATE) / SAMPLING_RATE
    sound = coloured_noise(len(time), rng) * 10 ** rng.uniform(-3, -0.3)
    root, throb = 50 * 2 ** rng.uniform(0, 3.5), rng.random() * np.sin(rng.uniform(2, 50) * time)
    for semitones in rng.choice(17, rng.integers(1, 5), replace=False):
        strengths = rng.random(24) / np.arange(1, 25) ** rng.uniform(0.3, 2.5)
        strengths[rng.integers(1, 25) : len(strengths) if rng.random() < 0.5 else 0] = 0
        cycle = np.fft.irfft(np.append(0, strengths), 4096)
        steps = rng.normal(0, rng.choice((0, 0, 0.1, 0.4)), rng.integers(2, 8))
        octaves = np.interp(time, np.linspace(0, 4, len(steps)), steps) + semitones / 12
        octaves += rng.choice((0, 0.01, 0.03)) * np.sin(rng.uniform(25, 45) * time)
        phase = np.cumsum(root * 2**octaves) * len(cycle) / SAMPLING_RATE
        sound += cycle[phase.astype(int) % len(cycle)] / cycle.std() * (1 + throb)
    return sound.astype(np.float32)


def tune(instruments: list[Waveform], rng: np.random.Generator) -> Waveform:
    """A few sampled instruments, each playing notes of random pitch on a common beat."""
    music, beat = np.zeros(5 * SAMPLING_RATE), rng.integers(1600, 5000)
    for part in rng.integers(len(instruments), size=rng.integers(1, 5)):
        sample, spread, step = instruments[part], rng.choice((0, 7, 7)), beat * rng.integers(1, 4)
        for start in range(0, len(music), step):
            count = min(step * 2, len(music) - start)
            positions = np.arange(count) * 2 ** (rng.integers(-spread, spread + 1) / 12)
            note = np.interp(positions, np.arange(len(sample[: 3 * count])), sample[: 3 * count], right=0)
            music[start : start + count] += note * np.linspace(rng.random(), 0, count)
    return music.astype(np.float32)
