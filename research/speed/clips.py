"""Five seconds of audio, waveform to probabilities, on one thread."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

from transformers import pipeline

import emotone.hf  # noqa: F401
from emotone import Recognizer, checkpoint_path
from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import load_model
from emotone.models.hybrid_kernels import Kernels, cpu_has_fast_bfloat16
from emotone.training.cross_validation import SECONDS, cost
from research.speed import peers
from research.speed.material import speech
from research.speed.measuring import Setting, Timing, Work, side_by_side
from research.speed.textbook import textbook_classifier

STOCK = "the stock pipeline, Wav2Vec2-base"


def in_turn(recognizer: Recognizer) -> Work:
    """Each call takes the next of twenty clips."""
    clips = cycle([speech(SECONDS, SECONDS * number) for number in range(20)])
    return lambda: recognizer.predict(next(clips), SAMPLING_RATE)


def clip(setting: Setting) -> Iterator[Timing]:
    waveform, recognizer = speech(SECONDS), Recognizer(setting.model, threads=1)
    ours = pipeline("audio-classification", model=checkpoint_path(setting.model), device="cpu")
    products, ffts = peers.matrix_products(), peers.bare_ffts(waveform)
    times = side_by_side(
        setting.size(11),
        recognizer=in_turn(recognizer),
        compact=in_turn(Recognizer("compact", threads=1)),
        int8=in_turn(Recognizer("compact", threads=1, int8=True)),
        pipeline=partial(ours, waveform),
        stock=partial(peers.stock_pipeline(), waveform),
        textbook=partial(textbook_classifier(), waveform),
        **peers.egemaps(waveform),
        **products,
        **ffts,
    )
    yield Timing("`Recognizer`, `compact`, 5 s", times["compact"], STOCK, times["stock"])
    yield Timing("the same with `int8=True`", times["int8"], STOCK, times["stock"])
    work, mine = "`Recognizer`, SETEAB, 5 s", times["recognizer"]
    yield Timing(work, mine, STOCK, times["stock"])
    if "egemaps" in times:
        yield Timing(work, mine, "openSMILE's eGeMAPS features alone", times["egemaps"])
    yield Timing(work, mine, "the textbook SETEAB, with librosa", times["textbook"])

    multiply_accumulates = cost(*load_model(setting.model))["multiply_accumulates"]
    product, fft = (min(times[name] for name in names) for names in (products, ffts))
    rate = peers.MATRIX**3 / product
    least = f"its arithmetic alone ({2 * rate / 1e9:.0f} GFLOPS, FFT in {1000 * fft:.2f} ms)"
    yield Timing(work, mine, least, multiply_accumulates / rate + fft, "within")
    yield Timing("our pipeline, SETEAB, 5 s", times["pipeline"], STOCK, times["stock"])


def hybrid(setting: Setting) -> Iterator[Timing]:
    waveform, precisions = speech(SECONDS), ["int8", *["bfloat16"] * cpu_has_fast_bfloat16()]
    plain = Recognizer(setting.hybrid, threads=1)
    plain.scorer.engine.model.kernels = Kernels()
    times = side_by_side(
        setting.size(5),
        float32=in_turn(Recognizer(setting.hybrid, threads=1)),
        plain=in_turn(plain),
        stock=partial(peers.stock_pipeline(), waveform),
        paper=partial(peers.stock_backbones(), waveform),
        **{name: in_turn(Recognizer(setting.hybrid, threads=1, **{name: True})) for name in precisions},
    )
    for name in ("float32", *precisions):
        yield Timing(f"`Recognizer`, hybrid, 5 s, {name}", times[name], STOCK, times["stock"])
    yield Timing(
        "the same in int8", times["int8"], "Wav2Vec2-base, plus Whisper-small on 30 s", times["paper"]
    )
    yield Timing(
        "the same in float32", times["float32"], "itself without our calls to oneDNN", times["plain"]
    )
