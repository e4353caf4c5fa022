"""How well timelines recover the clips that a recording was joined from.

python -m research.measure_timeline --corpus cremad --data FOLDER --split test
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from emotone import Recognizer, Segment
from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import DEFAULT_MODEL
from emotone.cli import run
from emotone.corpora import load_corpus, make_splits, take, waveforms
from emotone.inference.voice import FRAME, Finder
from emotone.labels import NO_VOICE

CLIPS_IN_A_RECORDING = 20
# The range of the pauses in seconds, the level of the noise in them in dBFS, and how its spectrum falls.
PAUSES = {
    "silent": (1.0, 2.0, -np.inf, 0.0),
    "white noise, -60 dBFS": (1.0, 2.0, -60, 0.0),
    "pink noise, -60 dBFS": (1.0, 2.0, -60, 0.5),
    "pink noise, -50 dBFS": (1.0, 2.0, -50, 0.5),
    "none": (0.0, 0.0, -np.inf, 0.0),
}


def measure_timeline(
    corpus: Annotated[str, typer.Option()],
    data: Annotated[Path, typer.Option()],
    split: str = "validation",
    model: str = DEFAULT_MODEL,
    clips: int = 400,
) -> None:
    """A clip's reference is the label that it gets alone, from its first frame of voice to its last."""
    recognizer = Recognizer(model, threads=1)
    table = make_splits(load_corpus(corpus, data))[split]
    rng = np.random.default_rng(0)
    chosen = [clip for _, clip in waveforms(take(table, sorted(rng.permutation(len(table))[:clips])))]
    chosen = [chosen[row] for row in rng.permutation(len(chosen))]
    print("| pauses | speech labelled alike | pauses called no_voice | emotional segments for each clip |")
    print("| --- " * 4 + "|")
    for name, pauses in PAUSES.items():
        speech, silent, segments = measure(recognizer, chosen, pauses)
        pauses_found = f"{np.mean(silent):.1%}" if silent else ""
        print(f"| {name} | {np.mean(speech):.1%} | {pauses_found} | {segments:.2f} |")


def measure(
    recognizer: Recognizer, clips: list[Waveform], pauses: tuple[float, ...]
) -> tuple[list[bool], list[bool], float]:
    rng = np.random.default_rng(1)
    shortest, longest, level, slope = pauses
    speech, silent, emotional = [], [], 0
    for first in range(0, len(clips), CLIPS_IN_A_RECORDING):
        parts, checks, position = [], [], 0
        for clip in clips[first : first + CLIPS_IN_A_RECORDING]:
            if len(voiced := np.flatnonzero(Finder().feed(clip, last=True)["voice"] > 0)):
                label = recognizer.predict(clip, SAMPLING_RATE).label
                checks.append((speech, position + FRAME * np.arange(voiced[0], voiced[-1]), label))
            parts.append(clip)
            position += len(clip)
            if length := round(rng.uniform(shortest, longest) * SAMPLING_RATE):
                checks.append((silent, np.arange(position, position + length, FRAME), NO_VOICE))
                parts.append(noise(rng, length, level, slope))
                position += length
        segments = recognizer.predict(np.concatenate(parts), SAMPLING_RATE, baseline=False).segments
        for agreements, positions, label in checks:
            agreements.extend(labels_at(segments, positions / SAMPLING_RATE) == label)
        emotional += sum(segment.label != NO_VOICE for segment in segments)
    return speech, silent, emotional / len(clips)


def noise(rng: np.random.Generator, length: int, level: float, slope: float) -> Waveform:
    hertz = np.fft.rfftfreq(length, 1 / SAMPLING_RATE).clip(min=50)
    samples = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) / hertz**slope, length)
    return (samples / samples.std() * 10 ** (level / 20)).astype(np.float32)


def labels_at(segments: list[Segment], times: np.ndarray) -> np.ndarray:
    rows = np.searchsorted([segment.end for segment in segments], times)
    return np.array([segment.label for segment in segments])[rows]


if __name__ == "__main__":
    run(measure_timeline)
