"""The mistakes that a report lists, each with its sound in a form that a page can hold."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import av
import numpy as np

from emotone.audio import SAMPLING_RATE, Waveform, read_spans
from emotone.evaluation.scored_clips import ScoredClips

# Together these hold the page's audio under 16 MB.
MISTAKES_SHOWN, SECONDS_PLAYED, BITS_PER_SECOND = 100, 30, 32_000
PEAK = 0.7


def confident_mistakes(predictions: ScoredClips, audio: bool) -> list[dict[str, Any]]:
    """The rows of the wrong answers with the highest scores. Their `audio` is a data URL, or empty."""
    clips = predictions.frame()
    wrong = clips[clips["label"] != clips["prediction"]].nlargest(MISTAKES_SHOWN, "score")
    rows: list[Any] = wrong.astype(object).where(wrong.notna(), None).assign(audio="").to_dict("records")
    by_file = defaultdict(list)
    for row in rows if audio else ():
        by_file[row["file"]].append(row)
    for file, its_rows in by_file.items():
        for row, waveform in zip(its_rows, read_spans(Path(file), list(map(_played, its_rows))), strict=True):
            row["audio"] = f"data:audio/mpeg;base64,{base64.b64encode(_mp3(waveform)).decode()}"
    return rows


def _played(row: dict[str, Any]) -> tuple[float, float, int | None]:
    start = row["start"] or 0
    return start, start + min(row["duration"], SECONDS_PLAYED), row["channel"]


def _mp3(waveform: Waveform) -> bytes:
    """Every browser plays it. All clips get one level, as they do in the models."""
    level = (waveform * (PEAK / (np.abs(waveform).max() or 1))).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(level[None], format="fltp", layout="mono")
    frame.sample_rate = SAMPLING_RATE
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="mp3") as container:
        track: Any = container.add_stream("mp3", rate=SAMPLING_RATE, layout="mono", bit_rate=BITS_PER_SECOND)
        container.mux([*track.encode(frame), *track.encode(None)])
    return encoded.getvalue()
