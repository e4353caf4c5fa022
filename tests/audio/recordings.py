"""Audio that tests make themselves, in the containers that users bring."""

from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

RATE = 16_000
EXAMPLES = Path(__file__).parents[2] / "examples"
SPEECH_FILE = EXAMPLES / "speech.wav"
SPEECH = soundfile.read(SPEECH_FILE, dtype="float32")[0]
LOW, HIGH = 40, 80  # under any voice, so these tones mark speech without hiding it


def babble(pitch, seconds, level=0.3):
    """Unbroken speech, over a tone that swells and fades as syllables do, and by which a test can tell it."""
    time = np.arange(round(seconds * RATE)) / RATE
    tone = np.sin(2 * np.pi * pitch * time) * np.cos(2 * np.pi * 2 * time) ** 2
    return (level * (np.resize(SPEECH, len(time)) * 0.3 / SPEECH.std() + 0.5 * tone)).astype(np.float32)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def hiss(length, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, length).astype(np.float32)


def at_rate(samples, rate):
    return soxr.resample(samples, RATE, rate)


def write_wav(path, samples=SPEECH, rate=RATE, subtype="FLOAT", **options):
    soundfile.write(path, samples, rate, subtype, **options)
    return path


def add_track(container, codec, rate, channels=1):
    track = container.add_stream(codec, rate=rate, layout={1: "mono", 2: "stereo", 8: "7.1"}[channels])
    track.codec_context.options = {"strict": "experimental"}
    if codec == "wmav2":
        track.bit_rate = 128_000
    return track


def add_picture(container, codec):
    picture = container.add_stream(codec, rate=1)
    picture.width = picture.height = 16
    picture.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    return lambda: container.mux(
        [*picture.encode(av.VideoFrame(16, 16, picture.pix_fmt)), *picture.encode(None)]
    )


def fill_track(container, track, samples):
    interleaved = np.repeat(at_rate(samples, track.rate), track.layout.nb_channels)[None]
    frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=track.layout.name)
    frame.sample_rate, frame.pts = track.rate, 0
    container.mux([*track.encode(frame), *track.encode(None)])


def encode(path, codec, rate=RATE, samples=SPEECH, channels=1, form=None, **options):
    with av.open(str(path), "w", format=form, options=options) as container:
        fill_track(container, add_track(container, codec, rate, channels), samples)
    return path


def likeness(decoded, original=SPEECH):
    """The best correlation of the two over a codec's delay."""
    size = len(decoded) + len(original)
    products = np.fft.irfft(np.fft.rfft(decoded, size) * np.fft.rfft(original, size).conj(), size)
    return np.abs(products).max() / np.linalg.norm(decoded) / np.linalg.norm(original)
