"""SETEAB through each Python interface: batches, lengths and threads."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from emotone import Recognizer, checkpoint_path
from emotone.audio import SAMPLING_RATE, Waveform
from research.speed.material import speech, utterances
from research.speed.measuring import Setting, Timing, side_by_side

CHUNK = SAMPLING_RATE // 50  # a telephone packet


def our_pipeline(setting: Setting) -> Any:
    from transformers import pipeline

    import emotone.hf  # noqa: F401

    return pipeline("audio-classification", model=checkpoint_path(setting.model), device="cpu")


def listen(recognizer: Recognizer, waveform: Waveform) -> None:
    stream = recognizer.stream(SAMPLING_RATE)
    for start in range(0, len(waveform), CHUNK):
        stream.feed(waveform[start : start + CHUNK])
    stream.flush()


def recognizer_interfaces(setting: Setting) -> dict[str, Callable[[Waveform], object]]:
    recognizer = Recognizer(setting.model, threads=1)
    return {
        "`predict`": partial(recognizer.predict, sampling_rate=SAMPLING_RATE),
        "`embed`": partial(recognizer.embed, sampling_rate=SAMPLING_RATE),
        "timeline": lambda waveform: list(recognizer.predict_each([waveform], SAMPLING_RATE, timeline=True)),
        "stream, in 20 ms chunks": partial(listen, recognizer),
    }


def length_rows(
    interfaces: dict[str, Callable[[Waveform], object]], durations: list[int], rounds: int
) -> Iterator[Timing]:
    """Each duration against real time, and against a tenth of it if that is listed too."""
    for name, interface in interfaces.items():
        times = side_by_side(
            rounds, **{str(length): partial(interface, speech(length)) for length in durations}
        )
        for length in durations:
            work, taken = f"{name}, {length:,} s", times[str(length)]
            yield Timing(work, taken, "real time", length)
            if length / 10 in durations:
                yield Timing(work, taken, f"{length // 10} s", times[str(length // 10)], "within")


def lengths(setting: Setting) -> Iterator[Timing]:
    interfaces = recognizer_interfaces(setting) | {"our pipeline": our_pipeline(setting)}
    durations = [1, 2, 20] if setting.quick else [1, 5, 50, 60, 600]
    yield from length_rows(interfaces, durations, setting.size(3))


def batches(setting: Setting) -> Iterator[Timing]:
    from research.speed.peers import stock_pipeline

    ours, recognizer, count = our_pipeline(setting), Recognizer(setting.model, threads=1), setting.size(8, 2)
    alike = [speech(5)] * count
    mixed = [speech(0.5 + number * 7 % 15) for number in range(setting.size(32, 4))]
    times = side_by_side(
        setting.size(3),
        ours=partial(ours, alike, batch_size=count),
        stock=partial(stock_pipeline(), alike, batch_size=count),
    )
    yield Timing(
        f"our pipeline, a batch of {count} x 5 s",
        times["ours"],
        "the stock pipeline",
        times["stock"],
    )
    predict = partial(recognizer.predict, sampling_rate=SAMPLING_RATE)
    for name, interface in {
        "`Recognizer`": predict,
        "our pipeline": partial(ours, batch_size=len(mixed)),
    }.items():
        times = side_by_side(
            setting.size(7), together=partial(interface, mixed), alone=partial(one_by_one, interface, mixed)
        )
        work = f"{name}, {len(mixed)} clips of 0.5 to 14.5 s"
        yield Timing(work, times["together"], "one at a time", times["alone"], "within")


def one_by_one(interface: Callable[[Waveform], object], clips: list[Waveform]) -> list[object]:
    return [interface(clip) for clip in clips]


def threads(setting: Setting) -> Iterator[Timing]:
    """Hashing shares nothing, so it shows whether the machine gave two whole cores at the time."""
    predict = partial(Recognizer(setting.model, threads=1).predict, sampling_rate=SAMPLING_RATE)
    clips, block = utterances(setting.size(600, 20)), bytes(1_500_000)
    works = {"predict": predict, "hash": lambda _: hashlib.sha256(block)}

    def in_two(work: Callable[[Waveform], object]) -> object:
        return list(pool.map(partial(one_by_one, work), (clips[::2], clips[1::2])))

    with ThreadPoolExecutor(2) as pool:
        times = side_by_side(
            setting.size(9),
            **{f"one {name}": partial(one_by_one, work, clips) for name, work in works.items()},
            **{f"two {name}": partial(in_two, work) for name, work in works.items()},
        )
    work = f"two threads on one `Recognizer`, {len(clips)} clips"
    yield Timing(work, times["two predict"], "one thread", times["one predict"])
    yield Timing(
        "the machine's limit: two threads that hash", times["two hash"], "one thread", times["one hash"]
    )
