"""Audio to time things on, all made from the repository's example recording."""

import csv
import wave
from pathlib import Path

import av
import numpy as np
import soxr

from emotone.audio import SAMPLING_RATE, Waveform, find_audio, read_audio

REPOSITORY = Path(__file__).parents[2]
MP3_RATE = 44_100
LABELS = ("angry", "disgust", "fear", "happy", "neutral", "sad")


def speech(seconds: float) -> Waveform:
    """The example, over and over, with a short pause between."""
    example = read_audio(find_audio(REPOSITORY / "examples")[0])
    return np.resize(np.pad(example, (0, SAMPLING_RATE // 4)), round(seconds * SAMPLING_RATE))


def utterances(count: int) -> list[Waveform]:
    """Clips of 1.3 to 5 s that average 2.5 s, like CREMA-D's. No two are the same."""
    rng, source = np.random.default_rng(0), speech(60)
    lengths = (rng.lognormal(np.log(2.5), 0.2, count).clip(1.3, 5) * SAMPLING_RATE).astype(int)
    starts = rng.integers(0, 55 * SAMPLING_RATE, count)
    return [source[start : start + length] for start, length in zip(starts, lengths, strict=True)]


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
    minute = soxr.resample(speech(60), SAMPLING_RATE, MP3_RATE)[None]
    with av.open(file, "w") as container:
        stream = container.add_stream(
            "libmp3lame", MP3_RATE, {"compression_level": "9"}, layout="mono", bit_rate=64_000
        )
        for _ in range(minutes):
            frame = av.AudioFrame.from_ndarray(minute, format="fltp", layout="mono")
            frame.sample_rate = MP3_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file
