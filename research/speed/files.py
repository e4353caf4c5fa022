"""`emotone predict` as a whole process: its start, many files and long files."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
import soxr

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE, Waveform
from research.speed.interfaces import length_rows, recognizer_interfaces
from research.speed.material import speech, write_mp3, write_wav, write_wavs
from research.speed.measuring import (
    EMOTONE,
    Cost,
    Setting,
    Timing,
    run_process,
    scaling_rows,
    seconds,
    side_by_side,
)

# It is handed samples, which spares it the ffmpeg process that it starts for a file.
STOCK_START = """
import sys, wave, numpy, transformers
samples = numpy.frombuffer(wave.open(sys.argv[2]).readframes(10**7), "<i2").astype("float32") / 32768
print(transformers.pipeline("audio-classification", model=sys.argv[1], device="cpu")(samples))
"""


def predict(setting: Setting, path: Path, *options: str) -> Cost:
    return run_process(*EMOTONE, "predict", path, "--model", setting.model, "--format", "jsonl", *options)


def startup(setting: Setting) -> Iterator[Timing]:
    from research.speed.peers import stock_pipeline

    file = write_wav(setting.scratch / "clip.wav", speech(5))
    stock_pipeline().save_pretrained(setting.scratch / "stock")
    times = side_by_side(
        setting.size(3),
        ours=partial(predict, setting, file),
        stock=partial(run_process, sys.executable, "-c", STOCK_START, setting.scratch / "stock", file),
        help=partial(run_process, *EMOTONE, "--help"),
        python=partial(run_process, sys.executable, "-c", ""),
    )
    work = "`emotone predict`, one file, from a cold start"
    yield Timing(work, times["ours"], "the stock pipeline's cold start", times["stock"])
    yield Timing("`emotone --help`", times["help"], "starting Python", times["python"], "within")


def bare_blocks(file: Path) -> Iterator[Waveform]:
    """PyAV and soxr with no checks, for the mono files that this benchmark writes."""
    with av.open(file, options={"probesize": "32"}) as container:
        resampler = soxr.ResampleStream(container.streams.audio[0].rate, SAMPLING_RATE, 1)
        for frame in container.decode(audio=0):
            samples = frame.to_ndarray()[0].astype(np.float32, copy=False)
            yield samples if frame.sample_rate == SAMPLING_RATE else resampler.resample_chunk(samples)


def many_files(setting: Setting, counts: list[int], target: float | None) -> Iterator[Timing]:
    engine, costs = Recognizer(setting.model, threads=1).scorer.engine, []
    for count in counts:
        paths = write_wavs(setting.scratch / str(count), count)
        costs.append(predict(setting, setting.scratch / str(count), "--jobs", "2"))
        bare = seconds(lambda: [engine([np.concatenate([*bare_blocks(path)])]) for path in paths])  # noqa: B023
        work = f"`emotone predict`, {count:,} wav file{'s' * (count > 1)}, start included"
        against = "a bare loop of decoding and the model, one core, already started"
        yield Timing(work, costs[-1].seconds, against, bare)
    yield from scaling_rows(
        f"`emotone predict`, {counts[-1]:,} files", costs[-1], f"{counts[-2]:,} files", costs[-2]
    )


def files(setting: Setting) -> Iterator[Timing]:
    return many_files(setting, [1, setting.size(100, 2), setting.size(1_000, 20)], None)


def archive(setting: Setting) -> Iterator[Timing]:
    return many_files(setting, [setting.size(1_000, 2), setting.size(10_000, 20)], 1.6)


def hour(setting: Setting) -> Iterator[Timing]:
    minutes = setting.size(6)
    tenth = predict(setting, write_mp3(setting.scratch / "tenth.mp3", minutes), "--timeline")
    whole = predict(setting, file := write_mp3(setting.scratch / "whole.mp3", 10 * minutes), "--timeline")
    decoding = seconds(lambda: sum(map(len, bare_blocks(file))))
    work = f"`emotone predict --timeline`, a {10 * minutes}-minute mp3"
    yield Timing(work, whole.seconds, "only decoding and resampling it", decoding, "within")
    yield from scaling_rows(work, whole, f"{minutes} min", tenth)
    yield from length_rows(recognizer_interfaces(setting), [setting.size(360, 2), setting.size(3_600, 20)], 1)
