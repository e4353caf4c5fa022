"""Audio to time things on, cut from a folder of speech."""

import csv
import wave
from functools import cache
from pathlib import Path

import av
import numpy as np
import soxr

from emotone.audio import SAMPLING_RATE, Waveform, find_audio, read_audio

REPOSITORY = Path(__file__).parents[2]
MP3_RATE = 44_100
LABELS = ("angry", "disgust", "fear", "happy", "neutral", "sad")
SOURCE_SECONDS = 600
speech_folder = REPOSITORY / "examples"  # set once, as a case's process starts


@cache
def _source() -> Waveform:
    """Ten minutes of that folder's recordings, in a fixed random order, with a short pause after each."""
    files, parts, left = find_audio(speech_folder), [], SOURCE_SECONDS * SAMPLING_RATE
    for place in np.random.default_rng(0).permutation(len(files)):
        parts.append(np.pad(read_audio(files[place]), (0, SAMPLING_RATE // 4)))
        if (left := left - len(parts[-1])) <= 0:
            break
    return np.resize(np.concatenate(parts), SOURCE_SECONDS * SAMPLING_RATE)


def speech(seconds: float, start: float = 0) -> Waveform:
    first, length = round(start * SAMPLING_RATE), round(seconds * SAMPLING_RATE)
    return _source().take(np.arange(first, first + length), mode="wrap")


def utterances(count: int) -> list[Waveform]:
    """Clips of 1.3 to 8 s, most of them near 2.5 s. No two are the same."""
    rng = np.random.default_rng(0)
    lengths, starts = (
        rng.lognormal(np.log(2.5), 0.4, count).clip(1.3, 8),
        rng.uniform(0, SOURCE_SECONDS, count),
    )
    return list(map(speech, lengths, starts))


def write_wav(file: Path, waveform: Waveform) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(file), "wb") as wav:
        wav.setparams((1, 2, SAMPLING_RATE, 0, "NONE", ""))
        wav.writeframes((waveform.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return file


def write_wavs(folder: Path, count: int) -> list[Path]:
    return [write_wav(folder / f"{number:05}.wav", clip) for number, clip in enumerate(utterances(count))]


def write_manifest(folder: Path, count: int) -> Path:
    """Labels and speakers are dealt in turn: they change no time."""
    with (folder.with_suffix(".csv")).open("w", newline="") as manifest:
        rows = csv.writer(manifest)
        rows.writerow(["audio", "label", "speaker"])
        for number, file in enumerate(write_wavs(folder, count)):
            rows.writerow([file, LABELS[number % len(LABELS)], f"s{number // len(LABELS) % 20}"])
    return folder.with_suffix(".csv")


def write_mp3(file: Path, minutes: int) -> Path:
    """44.1 kHz mono at 64 kbit/s, as a podcast or a recorded call might be."""
    with av.open(file, "w") as container:
        stream = container.add_stream(
            "libmp3lame", MP3_RATE, {"compression_level": "9"}, layout="mono", bit_rate=64_000
        )
        for start in range(0, 60 * minutes, 60):
            minute = soxr.resample(speech(60, start), SAMPLING_RATE, MP3_RATE)[None]
            frame = av.AudioFrame.from_ndarray(minute, format="fltp", layout="mono")
            frame.sample_rate = MP3_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file
