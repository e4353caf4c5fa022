"""`emotone serve` with the default model, under a load that is made on the same cores.

The clients write prepared bytes to plain sockets, to leave the cores to the server.
"""

import asyncio
import json
import re
import statistics
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil
import uvloop

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE
from emotone.errors import EmotoneError
from emotone.inference.streams import UPDATE_SECONDS
from research.speed.material import speech, write_wav
from research.speed.measuring import EMOTONE, Setting, Timing, side_by_side

CLIENTS, STREAMS = 8, 100
CHUNK_SECONDS = 0.1
UPGRADE = (
    f"GET /stream?rate={SAMPLING_RATE} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
    f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
).encode()


def server(setting: Setting) -> Iterator[Timing]:
    yield from _measure(setting, 600)


def server_minute(setting: Setting) -> Iterator[Timing]:
    yield from _measure(setting, 60)


def _measure(setting: Setting, seconds: int) -> Iterator[Timing]:
    clip, recognizer = write_wav(setting.scratch / "clip.wav", speech(5)).read_bytes(), Recognizer(threads=1)
    alone = side_by_side(setting.size(10), alone=lambda: recognizer.predict(clip))["alone"]
    with _serving() as (process, port):
        yield from _request_rows(process, port, clip, alone, setting.size(20))
        yield from _stream_rows(process, port, setting.size(STREAMS, 4), setting.size(seconds, 4))


@contextmanager
def _serving() -> Iterator[tuple[psutil.Process, int]]:
    with subprocess.Popen([*EMOTONE, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            if not (port := re.search(r"http://127.0.0.1:(\d+)", line := process.stderr.readline())):
                raise EmotoneError(f"emotone serve failed: {line}")
            yield psutil.Process(process.pid), int(port[1])
        finally:
            process.terminate()


def _processor_seconds(process: psutil.Process) -> np.ndarray:
    """The server's, and the clients'."""
    return np.array([sum(process.cpu_times()[:2]), time.process_time()])


def _request_rows(
    process: psutil.Process, port: int, clip: bytes, alone: float, seconds: int
) -> list[Timing]:
    uvloop.run(_post(port, clip, seconds / 10))
    used, started = _processor_seconds(process), time.perf_counter()
    answered = uvloop.run(_post(port, clip, seconds))
    each, (ours, clients) = (time.perf_counter() - started) / answered, _processor_seconds(process) - used
    work = f"a request of 5 s, from {CLIENTS} clients"
    return [
        Timing(f"{work}: {1 / each:.0f} a second", each, "`predict` on one core", alone),
        Timing(f"{work}: the server's processor time", ours / answered, "`predict`", alone, "within"),
        Timing(f"{work}: the clients' processor time", clients / answered, "`predict`", alone, "within"),
    ]


async def _post(port: int, clip: bytes, seconds: float) -> int:
    request = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(clip), clip)
    ends = time.perf_counter() + seconds

    async def client() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answered = 0
        while time.perf_counter() < ends:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise EmotoneError(f"A request failed: {body.decode()}")
            answered += 1
        writer.close()
        return answered

    return sum(await asyncio.gather(*(client() for _ in range(CLIENTS))))


def _stream_rows(process: psutil.Process, port: int, streams: int, seconds: int) -> list[Timing]:
    """A delay runs from when the chunk that completes an update was due to be sent, to that update."""
    used = _processor_seconds(process)
    updates, memory = uvloop.run(_call(process, port, streams, seconds))
    ours, clients = (_processor_seconds(process) - used) / (streams * seconds)
    work, step = f"{streams} live streams for {seconds} s", "the time between updates"
    rows = [
        Timing(
            f"{work}: {name}, {place}", float(np.percentile(values, share)), step, UPDATE_SECONDS, "within"
        )
        for name, values in zip(("delay", "age of the newest label"), np.transpose(updates), strict=True)
        for place, share in (("median", 50), ("99th percentile", 99))
    ]
    rows += [
        Timing(f"{work}: {whose} processor time", float(taken), "a second of one stream", 1, "within")
        for whose, taken in (("the server's", ours), ("the clients'", clients))
    ]
    first, *later = (statistics.median(part) for part in np.array_split(memory, min(10, seconds)))
    return rows + [
        Timing(f"{work}: memory in part {part} of {len(later) + 1}", size, "part 1", first, "within", "MB")
        for part, size in enumerate(later, 2)
    ]


async def _call(
    process: psutil.Process, port: int, streams: int, seconds: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Each update's delay and the age of its newest label, and the server's memory at each second."""
    chunks = (speech(60) * 32767).astype("<i2").reshape(-1, round(CHUNK_SECONDS * SAMPLING_RATE))
    frames = [struct.pack("!BBHI", 0x82, 0x80 | 126, chunk.nbytes, 0) + chunk.tobytes() for chunk in chunks]
    rng, updates, memory = np.random.default_rng(0), [], []
    opening = time.perf_counter() + 1

    async def speak(writer: asyncio.StreamWriter, begins: float, place: int) -> None:
        for sent in range(round(seconds / CHUNK_SECONDS)):
            await asyncio.sleep(begins + (sent + 1) * CHUNK_SECONDS - time.perf_counter())
            writer.write(frames[(place + sent) % len(frames)])

    async def caller(begins: float, place: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(UPGRADE)
        if not (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101"):
            raise EmotoneError(f"A stream was refused: {head.decode()}")
        speaking, duration, labelled = asyncio.create_task(speak(writer, begins, place)), 0, 0
        while duration < seconds:
            update = json.loads(await _text_message(reader))
            now, duration = time.perf_counter() - begins, update["duration"]
            labelled = max([labelled, *(each["end"] for each in update["segments"] + update["provisional"])])
            updates.append((now - duration, now - labelled))
        await speaking
        writer.close()

    calls = asyncio.gather(
        *(caller(opening + rng.uniform(0, UPDATE_SECONDS), rng.integers(len(frames))) for _ in range(streams))
    )
    for second in range(1, seconds + 1):
        await asyncio.wait([calls], timeout=opening + second - time.perf_counter())
        memory.append(process.memory_info().rss / 1e6)
    await calls
    return updates, memory


async def _text_message(reader: asyncio.StreamReader) -> bytes:
    while True:
        kind, length = await reader.readexactly(2)
        if length >= 126:
            length = int.from_bytes(await reader.readexactly(2 if length == 126 else 8))
        content = await reader.readexactly(length)
        if kind == 0x81:  # and not a ping
            return content
