"""Five seconds of audio, waveform to probabilities, on one thread."""

from collections.abc import Iterator
from functools import partial

from transformers import pipeline

import emotone.hf  # noqa: F401
from benchmarks import peers
from benchmarks.material import speech
from benchmarks.measuring import Row, Setting, side_by_side
from benchmarks.textbook import textbook_classifier
from emotone import Recognizer, checkpoint_path
from emotone.audio import SAMPLING_RATE
from emotone.evaluation.cost import SECONDS, cost
from emotone.inference import load_model

STOCK = "the stock pipeline, Wav2Vec2-base"


def clip(setting: Setting) -> Iterator[Row]:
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
    yield Row("`Recognizer`, `compact`, 5 s", times["compact"], STOCK, times["stock"], target=100)
    work, mine = "`Recognizer`, SETEAB, 5 s", times["recognizer"]
    yield Row(work, mine, STOCK, times["stock"], target=350)
    if "egemaps" in times:
        yield Row(work, mine, "openSMILE's eGeMAPS features alone", times["egemaps"], target=25)
    yield Row(work, mine, "the textbook SETEAB, with librosa", times["textbook"])

    multiply_accumulates = cost(*load_model(setting.model))["multiply_accumulates"]
    product, fft = (min(times[name] for name in names) for names in (products, ffts))
    rate = peers.MATRIX**3 / product
    floor = f"the floor ({2 * rate / 1e9:.0f} GFLOPS, FFT in {1000 * fft:.2f} ms)"
    yield Row(work, mine, floor, multiply_accumulates / rate + fft, "within", 1.5)
    yield Row("our pipeline, SETEAB, 5 s", times["pipeline"], STOCK, times["stock"], target=120)


def hybrid(setting: Setting) -> Iterator[Row]:
    waveform = speech(SECONDS)
    times = side_by_side(
        setting.size(3),
        float32=partial(Recognizer(setting.hybrid, threads=1).predict, waveform, SAMPLING_RATE),
        int8=partial(Recognizer(setting.hybrid, threads=1, int8=True).predict, waveform, SAMPLING_RATE),
        paper=partial(peers.stock_backbones(), waveform),
    )
    paper = "Wav2Vec2-base, plus Whisper-small on 30 s"
    yield Row("`Recognizer`, hybrid, 5 s", times["float32"], paper, times["paper"], target=6)
    yield Row("the same with `int8=True`", times["int8"], paper, times["paper"], target=15)
