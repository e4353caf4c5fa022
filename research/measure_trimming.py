"""What `trim_silence` keeps of vocal bursts at several thresholds, on EmoGator's validation speakers.

python -m research.measure_trimming --data EMOGATOR_FOLDER
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from emotone.audio import SAMPLING_RATE
from emotone.audio.trimming import THRESHOLD, voiced_span
from emotone.cli import run
from emotone.corpora import load_corpus, make_splits, take, waveforms


def measure_trimming(data: Annotated[Path, typer.Option()], clips: int = 300) -> None:
    """Also puts each burst between two seconds of hiss, 50 dB under its peak, that ought to go."""
    table = make_splits(load_corpus("emogator", data))["validation"]
    rng = np.random.default_rng(0)
    bursts = [burst for _, burst in waveforms(take(table, sorted(rng.permutation(len(table))[:clips])))]
    quietest = np.argsort([burst.std() for burst in bursts])[: len(bursts) // 4]
    padded = [np.pad(burst, SAMPLING_RATE) for burst in bursts]
    padded = [
        clip + np.abs(clip).max() * 0.003 * rng.standard_normal(len(clip), np.float32) for clip in padded
    ]
    print("| threshold | not found | hiss cut | time kept | lose over 1% of energy | the same, quietest |")
    print("| --- " * 6 + "|")
    for threshold in sorted({0.02, 0.05, 0.1, 0.2, 0.3, 0.5, THRESHOLD}):
        kept = [burst[slice(*voiced_span(burst, threshold))] for burst in bursts]
        harmed = np.array(
            [np.square(k).sum() < 0.99 * np.square(b).sum() for k, b in zip(kept, bursts, strict=True)]
        )
        spans = [(*voiced_span(clip, threshold), len(clip)) for clip in padded]
        cut = np.array([(start, length - end) for start, end, length in spans]) / SAMPLING_RATE
        shares = (
            np.mean(cut.sum(axis=1) == 0),
            np.mean(cut.clip(max=1)),
            sum(map(len, kept)) / sum(map(len, bursts)),
            harmed.mean(),
            harmed[quietest].mean(),
        )
        print(f"| {threshold} | " + " | ".join(f"{share:.1%}" for share in shares) + " |")


if __name__ == "__main__":
    run(measure_trimming)
