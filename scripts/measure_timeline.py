"""How well timelines recover the clips that a recording was joined from.

python scripts/measure_timeline.py --corpus cremad --data FOLDER --split test
"""

from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from emotone import Recognizer, Segment
from emotone.audio import SAMPLING_RATE, Waveform
from emotone.cli import run
from emotone.corpora import load_corpus, make_splits, take, waveforms
from emotone.inference import DEFAULT_MODEL, NO_VOICE

CLIPS_IN_A_RECORDING = 20
# The range of the pauses in seconds, the level of the noise in them in dBFS, and how its spectrum falls.
PAUSES = {
    "silent": (0.5, 2.0, -np.inf, 0.0),
    "white noise, -60 dBFS": (0.5, 2.0, -60, 0.0),
    "pink noise, -60 dBFS": (0.5, 2.0, -60, 0.5),
    "pink noise, -50 dBFS": (0.5, 2.0, -50, 0.5),
    "none": (0.0, 0.0, -np.inf, 0.0),
}


def measure_timeline(
    corpus: Annotated[str, typer.Option()],
    data: Annotated[Path, typer.Option()],
    split: str = "validation",
    model: str = DEFAULT_MODEL,
    clips: int = 400,
) -> None:
    """A clip's reference is the label that it gets alone, from its first sample to its last."""
    recognizer = Recognizer(model, threads=1)
    table = make_splits(load_corpus(corpus, data))[split]
    rng = np.random.default_rng(0)
    chosen = [clip for _, clip in waveforms(take(table, sorted(rng.permutation(len(table))[:clips])))]
    chosen = [chosen[row] for row in rng.permutation(len(chosen))]
    print("| pauses | time labelled alike | median boundary error | segments for each true one |")
    print("| --- " * 4 + "|")
    for name, pauses in PAUSES.items():
        agreement, error, segments = measure(recognizer, chosen, pauses)
        print(f"| {name} | {agreement:.1%} | {error:.2f} s | {segments:.2f} |")

    alone = recognizer.predict(chosen, SAMPLING_RATE)
    padded = recognizer.predict((np.pad(clip, 10 * SAMPLING_RATE) for clip in chosen), SAMPLING_RATE)
    kept = np.mean([a.label == b.label for a, b in zip(alone, padded, strict=True)])
    print(f"\n{kept:.1%} of {len(chosen)} clips keep their label with ten seconds of silence on each side.")


def measure(
    recognizer: Recognizer, clips: list[Waveform], pauses: tuple[float, ...]
) -> tuple[float, float, float]:
    rng = np.random.default_rng(1)
    shortest, longest, level, slope = pauses
    agrees, errors, found, true = [], [], 0, 0
    for first in range(0, len(clips), CLIPS_IN_A_RECORDING):
        parts = []
        for clip in clips[first : first + CLIPS_IN_A_RECORDING]:
            parts.append((clip, recognizer.predict(clip, SAMPLING_RATE).label))
            if length := round(rng.uniform(shortest, longest) * SAMPLING_RATE):
                parts.append((noise(rng, length, level, slope), NO_VOICE))
        ends = np.cumsum([len(samples) for samples, _ in parts]) / SAMPLING_RATE
        labels = np.array([label for _, label in parts])
        segments = recognizer.predict(
            np.concatenate([samples for samples, _ in parts]), SAMPLING_RATE
        ).segments
        times = np.arange(0.005, ends[-1], 0.01)
        agrees += list(labels_at(segments, times) == labels[np.searchsorted(ends, times)])
        changes = ends[:-1][[a != b for a, b in pairwise(labels)]]
        errors += [min(abs(segment.start - change) for segment in segments) for change in changes]
        found, true = found + len(segments), true + len(changes) + 1
    return float(np.mean(agrees)), float(np.median(errors)), found / true


def noise(rng: np.random.Generator, length: int, level: float, slope: float) -> Waveform:
    hertz = np.fft.rfftfreq(length, 1 / SAMPLING_RATE).clip(min=50)
    samples = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) / hertz**slope, length)
    return (samples / samples.std() * 10 ** (level / 20)).astype(np.float32)


def labels_at(segments: list[Segment], times: np.ndarray) -> np.ndarray:
    rows = np.searchsorted([segment.end for segment in segments], times)
    return np.array([segment.label for segment in segments])[rows]


if __name__ == "__main__":
    run(measure_timeline)
