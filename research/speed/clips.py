"""Five seconds of audio, waveform to probabilities, on one thread."""

from collections.abc import Iterator
from functools import partial

from transformers import pipeline

import emotone.hf  # noqa: F401
from emotone import Recognizer, checkpoint_path
from emotone.audio import SAMPLING_RATE
from emotone.checkpoint import load_model
from emotone.training.cross_validation import SECONDS, cost
from research.speed import peers
from research.speed.material import speech
from research.speed.measuring import Setting, Timing, side_by_side
from research.speed.textbook import textbook_classifier

STOCK = "the stock pipeline, Wav2Vec2-base"


def clip(setting: Setting) -> Iterator[Timing]:
    waveform, recognizer = speech(SECONDS), Recognizer(setting.model, threads=1)
    ours = pipeline("audio-classification", model=checkpoint_path(setting.model), device="cpu")
    products, ffts = peers.matrix_products(), peers.bare_ffts(waveform)
    times = side_by_side(
        setting.size(11),
        recognizer=partial(recognizer.predict, waveform, SAMPLING_RATE),
        compact=partial(Recognizer("compact", threads=1).predict, waveform, SAMPLING_RATE),
        pipeline=partial(ours, waveform),
        stock=partial(peers.stock_pipeline(), waveform),
        textbook=partial(textbook_classifier(), waveform),
        **peers.egemaps(waveform),
        **products,
        **ffts,
    )
    yield Timing("`Recognizer`, `compact`, 5 s", times["compact"], STOCK, times["stock"])
    work, mine = "`Recognizer`, SETEAB, 5 s", times["recognizer"]
    yield Timing(work, mine, STOCK, times["stock"])
    if "egemaps" in times:
        yield Timing(work, mine, "openSMILE's eGeMAPS features alone", times["egemaps"])
    yield Timing(work, mine, "the textbook SETEAB, with librosa", times["textbook"])

    multiply_accumulates = cost(*load_model(setting.model))["multiply_accumulates"]
    product, fft = (min(times[name] for name in names) for names in (products, ffts))
    rate = peers.MATRIX**3 / product
    floor = f"the floor ({2 * rate / 1e9:.0f} GFLOPS, FFT in {1000 * fft:.2f} ms)"
    yield Timing(work, mine, floor, multiply_accumulates / rate + fft, "within")
    yield Timing("our pipeline, SETEAB, 5 s", times["pipeline"], STOCK, times["stock"])


def hybrid(setting: Setting) -> Iterator[Timing]:
    waveform = speech(SECONDS)
    times = side_by_side(
        setting.size(3),
        float32=partial(Recognizer(setting.hybrid, threads=1).predict, waveform, SAMPLING_RATE),
        int8=partial(Recognizer(setting.hybrid, threads=1, int8=True).predict, waveform, SAMPLING_RATE),
        paper=partial(peers.stock_backbones(), waveform),
    )
    paper = "Wav2Vec2-base, plus Whisper-small on 30 s"
    yield Timing("`Recognizer`, hybrid, 5 s", times["float32"], paper, times["paper"])
    yield Timing("the same with `int8=True`", times["int8"], paper, times["paper"])
