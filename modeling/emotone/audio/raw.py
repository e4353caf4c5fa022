"""Samples without a container, as telephone systems and microphones send them."""

import io
import struct
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from emotone.audio.samples import checked_rate
from emotone.errors import EmotoneError

Encoding = Literal["pcm16", "mulaw", "alaw"]
WAV_FORMATS = {"pcm16": (1, 2), "alaw": (6, 1), "mulaw": (7, 1)}  # the format's tag, and bytes to a sample
UNKNOWN_SIZE = 2**32 - 1


def check_encoding(encoding: str) -> None:
    if encoding not in get_args(Encoding):
        raise EmotoneError(f"The encoding {encoding!r} is not known. Use 'pcm16', 'mulaw' or 'alaw'.")


def expand(data: bytes, encoding: Encoding) -> NDArray[np.int16]:
    """G.711: with some bits inverted, each byte holds a sign, three bits of exponent and four of mantissa."""
    bits = (np.frombuffer(data, np.uint8) ^ (0xFF if encoding == "mulaw" else 0xD5)).astype(np.int16)
    exponent, mantissa = (bits >> 4) & 7, bits & 0x0F
    if encoding == "mulaw":
        magnitude = (((mantissa << 3) + 0x84) << exponent) - 0x84
    else:
        magnitude = ((mantissa << 4) + 8 + 256 * (exponent > 0)) << np.maximum(exponent - 1, 0)
    return np.asarray(np.where(bits & 0x80, -magnitude, magnitude), np.int16)


class RawPipe(io.RawIOBase):
    """Mono samples from a pipe, with the header that makes them a wav of unknown length."""

    def __init__(self, pipe: Any, encoding: Encoding, sampling_rate: int) -> None:
        (tag, size), rate = WAV_FORMATS[encoding], checked_rate(sampling_rate)
        layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, 1, rate, rate * size, size, 8 * size)
        self._header = struct.pack(
            "<4sI4s24s4sI", b"RIFF", UNKNOWN_SIZE, b"WAVE", layout, b"data", UNKNOWN_SIZE
        )
        self._pipe, self.name = pipe, pipe.name

    def read(self, size: int = -1) -> bytes:
        header, self._header = self._header, b""
        return header or bytes(self._pipe.read1(size))
