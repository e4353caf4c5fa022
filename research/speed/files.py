"""`emotone predict` as a whole process: its start, many files and long files."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
import soxr

from emotone import Recognizer, checkpoint_path
from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import DEFAULT_MODEL
from emotone.export import export_onnx
from emotone.inference.pieces import voiced_pieces
from research.speed.interfaces import length_rows, one_by_one, recognizer_interfaces
from research.speed.material import speech, utterances, write_mp3, write_wav, write_wavs
from research.speed.measuring import (
    EMOTONE,
    Cost,
    Setting,
    Timing,
    Work,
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


def predict(path: Path, *options: object, model: object = DEFAULT_MODEL) -> Cost:
    form = [] if "--output" in options else ["--format", "jsonl"]
    return run_process(*EMOTONE, "predict", path, "--model", model, *form, *options)


def stock_start(setting: Setting, file: Path) -> Work:
    from research.speed.peers import stock_pipeline

    stock_pipeline().save_pretrained(setting.scratch / "stock")
    return partial(run_process, sys.executable, "-c", STOCK_START, setting.scratch / "stock", file)


def startup(setting: Setting) -> Iterator[Timing]:
    file = write_wav(setting.scratch / "clip.wav", speech(5))
    times = side_by_side(
        setting.size(3),
        ours=partial(predict, file),
        stock=stock_start(setting, file),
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


def many_files(setting: Setting, counts: list[int]) -> Iterator[Timing]:
    engine, costs = Recognizer(threads=1).scorer.engine, []
    for count in counts:
        paths = write_wavs(setting.scratch / str(count), count)
        costs.append(predict(setting.scratch / str(count), "--jobs", "2"))
        bare = seconds(lambda: [engine([np.concatenate([*bare_blocks(path)])]) for path in paths])  # noqa: B023
        work = f"`emotone predict`, {count:,} wav file{'s' * (count > 1)}, start included"
        against = "a bare loop of decoding and the model, one core, already started"
        yield Timing(work, costs[-1].seconds, against, bare)
    yield from scaling_rows(
        f"`emotone predict`, {counts[-1]:,} files", costs[-1], f"{counts[-2]:,} files", costs[-2]
    )


def files(setting: Setting) -> Iterator[Timing]:
    return many_files(setting, [1, setting.size(100, 2), setting.size(1_000, 20)])


def archive(setting: Setting) -> Iterator[Timing]:
    return many_files(setting, [setting.size(1_000, 2), setting.size(10_000, 20)])


def hour(setting: Setting) -> Iterator[Timing]:
    minutes = setting.size(6)
    tenth = predict(write_mp3(setting.scratch / "tenth.mp3", minutes), "--timeline")
    whole = predict(file := write_mp3(setting.scratch / "whole.mp3", 10 * minutes), "--timeline")
    decoding = seconds(lambda: sum(map(len, bare_blocks(file))))
    work = f"`emotone predict --timeline`, a {10 * minutes}-minute mp3"
    yield Timing(work, whole.seconds, "only decoding and resampling it", decoding, "within")
    yield from scaling_rows(work, whole, f"{minutes} min", tenth)
    yield from length_rows(recognizer_interfaces(setting), [setting.size(360, 2), setting.size(3_600, 20)], 1)


def conversation(setting: Setting) -> Iterator[Timing]:
    """Spans, a baseline and the output formats, each against the plain timeline of the same hour."""
    costs = []
    for length in (setting.size(360, 9), setting.size(3_600, 90)):
        file = write_wav(setting.scratch / f"{length}.wav", speech(length))
        starts = enumerate(np.arange(0, length - 3, 3.6).tolist())
        lines = [
            {"start": at, "end": at + 3.4, "speaker": f"s{n % 4}", "text": "Some words."} for n, at in starts
        ]
        (spans := file.with_suffix(".json")).write_text(json.dumps(lines))
        costs.append(predict(file, "--spans", spans))
    plain, against = predict(file, "--timeline", "--no-baseline").seconds, "the plain timeline"
    work = f"`--spans`, {len(lines):,} lines in {length // 60} minutes"
    yield Timing(work, costs[1].seconds, against, plain, "within")
    yield from scaling_rows(work, costs[1], "a tenth", costs[0])
    calm = write_wav(setting.scratch / "calm.wav", speech(10))
    options = {"a learned baseline": [], "a given baseline": ["--baseline", calm]}
    for ending in ("csv", "srt", "TextGrid"):
        options[f"`--output` as .{ending}"] = ["--output", setting.scratch / f"out.{ending}"]
    for work, extra in options.items():
        yield Timing(work, predict(file, "--timeline", *extra).seconds, against, plain, "within")


def hybrid_files(setting: Setting) -> Iterator[Timing]:
    """In int8: from a cold start without torch, and on two cores."""
    export_onnx(checkpoint_path(setting.hybrid), graph := setting.scratch / "hybrid.onnx", int8=True)
    file = write_wav(setting.scratch / "clip.wav", speech(5))
    ours, stock = partial(predict, file, model=graph), stock_start(setting, file)
    times, work = (
        side_by_side(setting.size(2), ours=ours, stock=stock),
        "the exported hybrid from a cold start",
    )
    yield Timing(work, times["ours"], "the stock pipeline's cold start", times["stock"])
    yield Timing(f"{work}: memory", ours().megabytes, "the stock pipeline", stock().megabytes, "within", "MB")
    one, two = Recognizer(graph, threads=1), Recognizer(graph, threads=2)
    clips, call = utterances(setting.size(100, 2)), speech(setting.size(3_600, 20))
    pieces = [piece.samples for piece in voiced_pieces(call, one.scorer.sensitivity)]
    for work, audio, parts, timed in (
        (f"{len(clips)} short clips", clips, clips, clips),
        (f"a call of {len(call) // SAMPLING_RATE:,} s", call, pieces, pieces[::10]),
    ):
        alone = seconds(partial(one_by_one, partial(one.predict, sampling_rate=SAMPLING_RATE), timed))
        alone *= sum(map(len, parts)) / sum(map(len, timed))
        together = seconds(partial(two.predict, audio, SAMPLING_RATE))
        yield Timing(f"the hybrid in int8, {work}", together, "one clip at a time on one core", alone)
