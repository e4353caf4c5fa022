"""The part of a recording that a row's `start`, `end` and `channel` mean."""

import math
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from emotone.audio.samples import SAMPLING_RATE, Waveform
from emotone.errors import EmotoneError

ROUNDING_SECONDS = 0.1  # how far past the recording's end a span may reach
PASS_ALONE = 'To score all of its audio, pass row["audio"] alone.'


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
