"""One recording, from a file, bytes, an array or a `datasets` row, as 16 kHz blocks."""

import io
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emotone.audio.samples import (
    BLOCK_SECONDS,
    MIX,
    SAMPLING_RATE,
    Block,
    Waveform,
    channels_first,
    checked_rate,
    resampled,
    to_float,
)
from emotone.errors import EmotoneError

ROUNDING_SECONDS = 0.1  # how far past the recording's end a span may reach
PASS_ALONE = 'To score all of its audio, pass row["audio"] alone.'


AudioInput = Any
"""A path, bytes, an open file, an array or tensor, `(rate, array)`, or a `datasets` row or audio cell."""


class Excerpt(NamedTuple):
    """Seconds, and a channel from 1. `None` is the recording's edge, or all its channels."""

    start: float | None = None
    end: float | None = None
    channel: int | None = None

    def cut(self, blocks: Iterator[list[Waveform]]) -> Iterator[list[Waveform]]:
        """This span of 16 kHz blocks. Those after it are never asked for."""
        first = round((self.start or 0) * SAMPLING_RATE)
        last = None if self.end is None else round(self.end * SAMPLING_RATE)
        position = 0
        for block in blocks:
            yield [samples[max(first - position, 0) : last and last - position] for samples in block]
            position += len(block[0])
            if last is not None and position >= last:
                return
        seconds = position / SAMPLING_RATE
        if position and (position <= first or (self.end or 0) > seconds + ROUNDING_SECONDS):
            raise EmotoneError(
                f"the row's start is {self.start} and its end {self.end}, but its audio lasts "
                f"{seconds:.2f} s. Give them in seconds. {PASS_ALONE}"
            )


WHOLE = Excerpt()


def excerpt_of(row: Mapping[str, Any]) -> Excerpt:
    start, end, channel = (_number(name, row.get(name)) for name in Excerpt._fields)
    if end is not None and round(end * SAMPLING_RATE) <= round((start or 0) * SAMPLING_RATE):
        raise EmotoneError(f"the row's span from {start or 0:g} to {end:g} s is empty. Correct the times.")
    if channel is not None and not (channel >= 1 and channel.is_integer()):
        raise EmotoneError(f"the row's channel is {channel:g}, and channels count from 1. {PASS_ALONE}")
    return Excerpt(start, end, None if channel is None else int(channel))


def _number(name: str, value: Any) -> float | None:
    """Tables leave a cell empty as None, as NaN or as no text."""
    if value is None or (isinstance(value, str) and not value):
        return None
    try:
        number = value.total_seconds() if isinstance(value, timedelta) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = -1
    if math.isnan(number):
        return None
    if not 0 <= number < 1e12:
        meaning = "a channel's number" if name == "channel" else "a time in seconds"
        raise EmotoneError(f"the row's {name} is {str(value)[:40]!r}, which is not {meaning}. {PASS_ALONE}")
    return number


class Recording:
    """Nothing is read until `blocks` is iterated.

    `sampling_rate` is for a bare array, which has none. `number` names an input that has no name.
    A row with a `start`, `end` or `channel` is that part of its audio alone.
    """

    def __init__(
        self, source: AudioInput, sampling_rate: int | None = None, number: int | None = None
    ) -> None:
        self._content, self._rate = _unwrap(source, sampling_rate)
        self.path = os.fsdecode(self._content) if isinstance(self._content, str | os.PathLike) else None
        self._nameless = "the input" if number is None else f"the input at index {number}"
        self._row = source if isinstance(source, Mapping) else {}
        self.excerpt = WHOLE  # known once reading has begun, so that a bad row fails as a bad file does
        self.is_pipe = False
        self.fraction_read = self.seconds_read = 0.0

    @property
    def name(self) -> str:
        name = self.path or getattr(self._content, "name", None)
        return name if name and isinstance(name, str) else self._nameless

    def blocks(self, channels: Sequence[int | None] | None = (MIX,)) -> Iterator[list[Waveform]]:
        """Blocks of each channel asked for (from 1; `MIX` for their mean), or of every one for `None`."""
        try:
            empty = True
            self.excerpt = excerpt = excerpt_of(self._row)
            if excerpt.channel:
                channels = [excerpt.channel if channel is MIX else channel for channel in channels or [MIX]]
            for block in excerpt.cut(resampled(self._stored_blocks(), channels)):
                if len(block[0]):
                    empty = False
                    self.seconds_read += len(block[0]) / SAMPLING_RATE
                    yield block
            if empty:
                raise EmotoneError("there are no samples in it. Record or copy it again.")
        except EmotoneError as error:
            raise EmotoneError(f"{self.name}: {error}") from error.__cause__
        except OSError as error:
            cure = "Check the path and its permissions."
            if "://" in self.name:
                cure = "Addresses are never fetched: download it first."
            elif isinstance(error, IsADirectoryError):
                cure = "Pass a folder alone, not in a list."
            raise EmotoneError(f"{self.name}: {error.strerror or error}. {cure}") from error

    def _stored_blocks(self) -> Iterator[Block]:
        content = self._content
        if isinstance(content, bytes | bytearray | memoryview):
            content = io.BytesIO(content)
        if self.path is None and not hasattr(content, "read"):
            yield from _array_blocks(content, self._rate)
            return
        from emotone.audio.decoding import decode  # PyAV takes a while to load, and arrays do without it

        if self.path == "" or "\0" in (self.path or ""):
            raise EmotoneError("this is not a path. Pass a file's name, or its content as bytes.")
        if getattr(content, "closed", False) or isinstance(content, io.TextIOBase):
            raise EmotoneError("the file is closed, or open as text. Pass its path, or open it with 'rb'.")
        with nullcontext(content) if self.path is None else Path(self.path).open("rb") as file:
            self.is_pipe = not (hasattr(file, "seekable") and file.seekable())
            size = None if self.is_pipe else file.seek(0, os.SEEK_END)
            for block in decode(file, size):
                self.fraction_read = file.tell() / size if size else 0.0
                yield block


def read_audio(
    source: AudioInput, *, sampling_rate: int | None = None, channel: int | None = None
) -> Waveform:
    """A whole recording as 16 kHz mono float32. `channel` counts from 1; without it they are mixed."""
    return read_spans(source, [(None, None, channel)], sampling_rate=sampling_rate)[0]


def read_spans(
    source: AudioInput,
    spans: Sequence[tuple[float | None, float | None, int | None]],
    *,
    sampling_rate: int | None = None,
) -> list[Waveform]:
    """Cut `(start, end, channel)` spans, in seconds, in one decoding pass. `None` leaves that side open."""
    if not spans:
        return []
    recording = Recording(source, sampling_rate)
    channels = list(dict.fromkeys(channel for _, _, channel in spans))
    bounds = [
        (round((start or 0) * SAMPLING_RATE), None if end is None else round(end * SAMPLING_RATE))
        for start, end, _ in spans
    ]
    parts: list[list[Waveform]] = [[] for _ in spans]
    position = 0
    for block in recording.blocks(channels):
        length = len(block[0])
        for (first, last), (_, _, channel), found in zip(bounds, spans, parts, strict=True):
            low = max(first - position, 0)
            high = length if last is None else min(last - position, length)
            if low < high:
                found.append(block[channels.index(channel)][low:high].copy())
        position += length
    for (start, end, _), found in zip(spans, parts, strict=True):
        if not found:
            raise EmotoneError(
                f"{recording.name}: there is no audio from {start} to {end} s; the recording lasts "
                f"{position / SAMPLING_RATE:.2f} s. Give start and end in seconds, start first."
            )
    return [found[0] if len(found) == 1 else np.concatenate(found) for found in parts]


def _unwrap(source: AudioInput, rate: Any) -> tuple[Any, Any]:
    """Take the audio, and the rate that travels with it, out of its wrapping."""
    if isinstance(source, Mapping):
        rate = source.get("sampling_rate") or source.get("sample_rate") or rate
        # A row's `path` is often only the name that its audio once had.
        for key in ("array", "raw", "bytes", "audio", "path"):
            if source.get(key) is not None:
                content, own_rate = _unwrap(source[key], rate)
                if not isinstance(content, Mapping):
                    return content, own_rate
    elif isinstance(source, tuple) and len(source) == 2:
        for first, second in (source, source[::-1]):
            if isinstance(first, Real) and hasattr(second, "__len__"):
                return second, first
    elif hasattr(source, "get_all_samples"):  # what `datasets` decodes an Audio column to
        decoded = source.get_all_samples()
        return decoded.data, decoded.sample_rate
    return source, rate


def _array_blocks(samples: Any, rate: Any) -> Iterator[Block]:
    array = channels_first(samples)
    if rate is None:
        raise EmotoneError("an array of samples has no rate of its own. Pass sampling_rate= with it.")
    rate = checked_rate(rate)
    for start in range(0, array.shape[1], BLOCK_SECONDS * rate):
        yield Block(to_float(array[:, start : start + BLOCK_SECONDS * rate]), rate)
