"""How well the voice is found, through `Recognizer`, on held-out speakers and kinds of sound.

python -m research.measure_voice_finding --data FOLDER --split test
"""

import timeit
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import DEFAULT_MODEL
from emotone.cli import run
from emotone.evaluation import conditions
from emotone.inference import voiced_audio
from emotone.labels import NO_VOICE
from emotone.training.synthesis import coloured_noise
from research.voice_finder.material import clips, clips_by_kind, reverberant, whispered

SPEECH = ("cremad", "commonvoice", "speechocean", "resd", "ysed", "banglaser")
BACKGROUNDS = ("noise", "ambience", "music")
LENGTHS = (3, 8, 14.9, 15.1, 30, 60)
NOISE_SECONDS = 180
Sounds = dict[str, list[Waveform]]


def measure_voice_finding(
    data: Annotated[Path, typer.Option(help="The folder that holds each corpus under its name.")],
    split: str = "validation",
    model: str = DEFAULT_MODEL,
    clips_each: Annotated[int, typer.Option(help="How many clips to draw from each corpus of speech.")] = 150,
) -> None:
    recognizer = Recognizer(model, threads=1)
    speech = {corpus: clips(data, corpus, split, clips_each) for corpus in SPEECH}
    backgrounds = {
        kind: found for name in BACKGROUNDS for kind, found in clips_by_kind(data, name, split).items()
    }
    report(recognizer, speech, clips(data, "emogator", split, 500), backgrounds, clips(data, "sounds", split))


def report(
    recognizer: Recognizer,
    speech: Sounds,
    bursts: list[Waveform],
    backgrounds: Sounds,
    others: list[Waveform],
) -> None:
    every = [clip for found in speech.values() for clip in found]
    changed_speech(recognizer, every, backgrounds)
    amid_noise(recognizer, [clip[: 3 * SAMPLING_RATE] for clip in speech["cremad"]], backgrounds)
    noise_alone(recognizer, backgrounds | {"other sounds": others})
    print(f"\n{np.mean(labels(recognizer, bursts) == NO_VOICE):.1%} of {len(bursts)} bursts are `no_voice`.")
    for corpus, found in speech.items():
        whole = np.mean([len(voiced_audio(clip)) == len(clip) for clip in found])
        print(f"{whole:.1%} of {len(found)} clips of {corpus} reach the model whole.")
    five_seconds = np.concatenate(every[:5])[: 5 * SAMPLING_RATE]
    seconds = min(timeit.repeat(lambda: voiced_audio(five_seconds), number=1, repeat=300))
    print(f"Finding the voice in 5 s takes {1000 * seconds:.2f} ms.")


def changed_speech(recognizer: Recognizer, speech: list[Waveform], backgrounds: Sounds) -> None:
    rng = np.random.default_rng(0)
    noises = [np.concatenate(found) for found in backgrounds.values()]

    def distant(clip: Waveform) -> Waveform:
        return amid(reverberant(clip, 1.2, -8, rng), noises[rng.integers(len(noises))], 5, 0, rng)

    def with_room_noise(clip: Waveform) -> Waveform:
        before, after = (0.01 * clip.std() * coloured_noise(SAMPLING_RATE, rng) for _ in range(2))
        return np.concatenate([before, clip, after], dtype=np.float32)

    def with_hum(clip: Waveform) -> Waveform:
        hum = np.sin(2 * np.pi * rng.choice((50, 60)) * np.arange(len(clip)) / SAMPLING_RATE)
        return (clip + 14 * clip.std() * hum).astype(np.float32)

    changes: dict[str, Callable[[Waveform], Waveform]] = {
        "as recorded": lambda clip: clip,
        "30 dB quieter": conditions.quietened,
        "overdriven": conditions.overdriven,
        "through a phone line": conditions.phone_line,
        "made into a whisper": lambda clip: whispered(clip, rng),
        "under mains hum 20 dB louder": with_hum,
        "distant: RT60 1.2 s, noise 5 dB down": distant,
        "its loudest half second": lambda clip: conditions.loudest_stretch(clip, 0.5),
        "shifted by under 20 ms": lambda clip: clip[rng.integers(1, 320) :],
        "with 1 s of room noise on each side, 40 dB down": with_room_noise,
        "with 10 s of digital silence on each side": lambda clip: np.pad(clip, 10 * SAMPLING_RATE),
    }
    print(f"| {len(speech)} clips of speech | `no_voice` | label changes |\n| --- | --- | --- |")
    plain = labels(recognizer, speech)
    for name, change in changes.items():
        found = labels(recognizer, map(change, speech))
        print(f"| {name} | {np.mean(found == NO_VOICE):.1%} | {np.mean(found != plain):.1%} |")


def amid_noise(recognizer: Recognizer, sentences: list[Waveform], backgrounds: Sounds) -> None:
    """A sentence meets the same stretch of noise at every length."""
    print(
        "\n| one sentence, `no_voice` amid noise 10 dB down | " + " | ".join(f"{s} s" for s in LENGTHS) + " |"
    )
    print("| --- " * (len(LENGTHS) + 1) + "|")
    by_length = defaultdict(list)
    for kind, found in backgrounds.items():
        noise = np.concatenate(found)
        for seconds in LENGTHS:
            rng = np.random.default_rng(0)
            by_length[seconds].append(
                labels(recognizer, (amid(s, noise, 10, seconds, rng) for s in sentences))
            )
        print(
            f"| {kind} | "
            + " | ".join(f"{np.mean(by_length[s][-1] == NO_VOICE):.1%}" for s in LENGTHS)
            + " |"
        )
    changes = np.mean(np.array(by_length[14.9]) != np.array(by_length[15.1]))
    print(f"\n{changes:.1%} of these labels change between 14.9 and 15.1 s, ", end="")
    print(f"and {np.mean(np.array(by_length[8]) != np.array(by_length[60])):.1%} between 8 and 60 s.")


def noise_alone(recognizer: Recognizer, sounds: Sounds) -> None:
    print(f"\n| sound | clips | `no_voice` | by the finder | {NOISE_SECONDS} s of it | time with emotion |")
    print("| --- " * 6 + "|")
    for kind, found in sounds.items():
        long = recognizer.predict(
            np.resize(np.concatenate(found), NOISE_SECONDS * SAMPLING_RATE), SAMPLING_RATE
        )
        emotional = sum(segment.end - segment.start for segment in long.segments if segment.label != NO_VOICE)
        print(
            f"| {kind} | {len(found)} | {np.mean(labels(recognizer, found) == NO_VOICE):.1%} "
            f"| {none_found(found):.1%} | `{long.label}` | {emotional / NOISE_SECONDS:.1%} |"
        )
    every = [clip for found in sounds.values() for clip in found]
    print(f"\n{np.mean(labels(recognizer, every) == NO_VOICE):.1%} of all {len(every)} clips are `no_voice`.")


def amid(
    clip: Waveform, noise: Waveform, snr_db: float, seconds: float, rng: np.random.Generator
) -> Waveform:
    """The clip, from 2 s on where there is room, in looped noise that is `snr_db` below it on the whole."""
    length = max(round(seconds * SAMPLING_RATE), len(clip))
    gain = np.sqrt(conditions.power(clip) / noise.var() / 10 ** (snr_db / 10))
    mixed = np.resize(np.roll(noise, rng.integers(len(noise))), length) * np.float32(gain)
    start = min(2 * SAMPLING_RATE, length - len(clip))
    mixed[start : start + len(clip)] += clip
    return mixed


def labels(recognizer: Recognizer, waveforms: Iterable[Waveform]) -> np.ndarray:
    return np.array([prediction.label for (prediction,) in recognizer.predict_each(waveforms, SAMPLING_RATE)])


def none_found(waveforms: list[Waveform]) -> float:
    return float(np.mean([len(voiced_audio(waveform)) == 0 for waveform in waveforms]))


if __name__ == "__main__":
    run(measure_voice_finding)
