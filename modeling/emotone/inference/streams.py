"""Live audio, fed in chunks."""

from typing import Any

import numpy as np

from emotone.audio import Waveform
from emotone.audio.raw import Encoding, check_encoding, expand
from emotone.audio.samples import BLOCK_SECONDS, Downmix, Resampler, channels_first, checked_rate, to_float
from emotone.errors import EmotoneError
from emotone.inference.baseline import Judge
from emotone.inference.pieces import Cutter, Piece
from emotone.inference.scoring import Scorer
from emotone.inference.timeline import Timeline
from emotone.results import Segment

UPDATE_SECONDS = 0.5


class Stream:
    """One connection's audio. Make it with `Recognizer.stream`, and feed it from one thread at a time.

    `feed` and `flush` give each final segment once, in order. After every half second of audio `feed` adds
    provisional ones (`final=False`) for the time since, which replace those that it gave before.
    """

    def __init__(self, scorer: Scorer, sampling_rate: int, encoding: Encoding, judge: Judge) -> None:
        check_encoding(encoding)
        self._scorer, self._rate, self._encoding = scorer, checked_rate(sampling_rate), encoding
        self._position = 0
        self._unfinished: list[Piece] = []  # the pieces of the latest refresh, until one is cut for good
        self._restart(judge)

    def feed(self, chunk: Any, *, refresh: bool = True) -> list[Segment]:
        """Take an array of samples, or raw mono bytes in the stream's encoding. Any length will do.

        Without `refresh`, the provisional segments hold only what has been scored already, and may end up
        to six seconds ago. That saves most of a stream's cost, and changes no final segment.
        """
        if isinstance(chunk, bytes | bytearray | memoryview):
            samples = self._decode(bytes(chunk))
        else:
            samples = self._mix(chunk)
        if len(samples):
            self._waiting.append(samples.copy())  # audio callbacks reuse their buffer
            self._waiting_length += len(samples)
        if self._waiting_length < UPDATE_SECONDS * self._rate:
            return []
        final = self._advance(last=False)
        if refresh:
            self._unfinished = self._cutter.provisional()
        return final + self._timeline.provisional(self._unfinished)

    def flush(self) -> list[Segment]:
        """Finish the audio so far, and drop half a sample. The stream can be fed again; its clock runs on."""
        segments = self._advance(last=True)
        self._restart(self._timeline.judge)
        return segments

    def _restart(self, judge: Judge) -> None:
        self._cutter = Cutter(self._scorer.sensitivity, self._position)
        self._timeline = Timeline(self._scorer, judge)
        self._unfinished = []
        self._odd_byte = b""
        self._resample, self._downmix = Resampler(self._rate), Downmix()
        self._waiting: list[Waveform] = []
        self._waiting_length = 0
        self._layout: tuple[int, int] | None = None  # the channels' axis, and their number

    def _advance(self, last: bool) -> list[Segment]:
        samples = np.concatenate([np.zeros(0, np.float32), *self._waiting])
        self._waiting, self._waiting_length = [], 0
        segments = []
        step = BLOCK_SECONDS * self._rate
        for start in range(0, max(len(samples), 1), step):
            ends = last and start + step >= len(samples)
            block = self._resample(samples[start : start + step], ends)
            self._position += len(block)
            pieces = self._cutter.feed(block, last=ends)
            if pieces:
                self._unfinished = []
            segments += self._timeline.advance(pieces, ends)[0]
        return segments

    def _mix(self, chunk: Any) -> Waveform:
        if isinstance(chunk, str | dict) or (isinstance(chunk, tuple) and any(map(np.ndim, chunk[:2]))):
            raise EmotoneError(
                f"A chunk cannot be a {type(chunk).__name__}. Feed bytes or an array, and give the rate to "
                "`Recognizer.stream`."
            )
        shape: tuple[int, ...] = getattr(chunk, "shape", ())
        if len(shape) != 2 or 0 in shape:
            return self._downmix(to_float(channels_first(chunk)))
        # A very short chunk does not show which axis is the channels; the chunks before it do.
        if self._layout is None or shape[self._layout[0]] != self._layout[1]:
            self._layout = int(shape[1] < shape[0]), min(shape)
        return self._downmix(to_float(channels_first(chunk, self._layout[0])))

    def _decode(self, data: bytes) -> Waveform:
        if self._encoding != "pcm16":
            return to_float(expand(data, self._encoding))
        data = self._odd_byte + data
        self._odd_byte = data[len(data) // 2 * 2 :]
        return to_float(np.frombuffer(data, "<i2", count=len(data) // 2))
