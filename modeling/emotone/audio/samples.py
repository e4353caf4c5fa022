"""Arrays of samples: their limits, scale, rate and channels."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from emotone.errors import EmotoneError

Waveform = NDArray[np.float32]

SAMPLING_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 32
MAX_AMPLITUDE = 2.0**32  # floats left on an integer scale pass; their squares still fit in float32
BLOCK_SECONDS = 15
MIX = None


class Block(NamedTuple):
    """A stretch of a recording as it was stored: float32 `(channels, time)`, with its rate."""

    samples: Waveform
    rate: int


def checked_rate(rate: Any) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE:
        raise EmotoneError(
            f"a sampling rate of {rate!r} is outside {MIN_RATE:,} to {MAX_RATE:,} Hz. "
            "Give the rate in hertz, or resample the audio."
        )
    return round(float(rate))


def check_channels(count: int) -> None:
    if count > MAX_CHANNELS:
        raise EmotoneError(
            f"{count:,} channels are more than the limit of {MAX_CHANNELS}. Keep those with the voice; "
            "if they are separate clips, pass them as a list."
        )


def to_float(samples: NDArray[Any]) -> Waveform:
    """Scale integers to [-1, 1), and refuse floats that are not sound."""
    if samples.dtype.kind == "f":
        if (
            samples.size
            and not -MAX_AMPLITUDE <= float(samples.min()) <= float(samples.max()) <= MAX_AMPLITUDE
        ):
            raise EmotoneError(
                "the samples hold NaN, infinite or enormous values. Mend the step that produced them."
            )
        return samples.astype(np.float32, copy=False)
    if samples.dtype.kind not in "iu":
        raise EmotoneError(f"samples of type {samples.dtype} are not sound. Pass floats or integers.")
    # 64-bit integers are what numpy makes of a list of 16-bit samples.
    bits = 16 if samples.dtype.itemsize == 8 else 8 * samples.dtype.itemsize
    scaled = samples.astype(np.float32)
    scaled *= 2.0 ** (1 - bits)
    if samples.dtype.kind == "u":
        scaled -= 1
    return scaled


def channels_first(samples: Any, axis: int | None = None) -> NDArray[Any]:
    """An array, tensor or list as `(channels, time)`. The channels' `axis` is by default the shorter."""
    if hasattr(samples, "detach"):
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise EmotoneError("its rows differ in length. Pass each clip as an array of its own.") from error
    if array.ndim == 0:
        raise EmotoneError(f"{type(samples).__name__} is not audio. Pass a path, bytes or an array.")
    if sum(size != 1 for size in array.shape) > 2:
        raise EmotoneError(
            f"the shape {array.shape} is not (time,), (channels, time) or (time, channels). "
            "Pass a batch as a list."
        )
    if axis is None:
        array = np.atleast_2d(array.squeeze())
        axis = int(array.shape[0] > array.shape[1] > 0 or len(array) == 0)
    array = array.T if axis else array
    check_channels(len(array))
    return array


class Downmix:
    """Averages channels, after turning over any that is wired in opposite phase and would cancel."""

    def __init__(self) -> None:
        self._covariance: NDArray[np.float64] = np.zeros((0, 0))

    def __call__(self, samples: Waveform) -> Waveform:
        count, length = samples.shape
        if count == 1 or length == 0:
            return samples[:1].reshape(-1)
        if len(self._covariance) != count:
            self._covariance = np.zeros((count, count))
        sparse = samples[:, :: 1 + length // 16_384].astype(np.float64, order="C")
        sparse -= sparse.mean(axis=1, keepdims=True)
        self._covariance += np.einsum("it,jt->ij", sparse, sparse)
        power = self._covariance.diagonal()
        lead = int(np.argmax(power >= power.max() / 4))  # the first strong channel, so that it seldom changes
        opposed = self._covariance[lead] < -0.5 * np.sqrt(power * power[lead])
        mixed = np.zeros(length, np.float32)
        for channel, turn_over in zip(samples, opposed, strict=True):
            (np.subtract if turn_over else np.add)(mixed, channel, out=mixed)
        mixed /= count
        return mixed


class Resampler:
    """Takes one channel to 16 kHz, with the same result however it is cut into blocks."""

    def __init__(self, rate: int) -> None:
        self._stream = None if rate == SAMPLING_RATE else soxr.ResampleStream(rate, SAMPLING_RATE, 1)
        self._opening = rate // 10
        self._rest: float | None = None

    def __call__(self, samples: Waveform, last: bool = False) -> Waveform:
        samples = np.ascontiguousarray(samples)
        if not self._stream:
            return samples
        if self._rest is None and len(samples):
            # Silence need not rest at zero, and in A-law it cannot. Its ends would ring, and count as sound.
            self._rest = float(samples[0]) if (samples[: self._opening] == samples[0]).all() else 0.0
        rest = self._rest
        converted: Waveform = self._stream.resample_chunk(samples - rest if rest else samples, last=last)
        return converted + rest if rest else converted


def resampled(blocks: Iterable[Block], channels: Sequence[int | None] | None) -> Iterator[list[Waveform]]:
    """16 kHz blocks of each channel asked for (from 1; `MIX` for their mean), or of every one for `None`."""
    downmix = Downmix()
    for rate, run in groupby(blocks, key=lambda block: block.rate):  # joined files can change rate midway
        resamplers: list[Resampler] = []
        for samples, _ in run:
            channels = channels or range(1, len(samples) + 1)
            resamplers = resamplers or [Resampler(rate) for _ in channels]
            yield [
                resample(downmix(samples) if channel is MIX else _pick(samples, channel))
                for channel, resample in zip(channels, resamplers, strict=True)
            ]
        if rate != SAMPLING_RATE:
            yield [resample(np.zeros(0, np.float32), last=True) for resample in resamplers]


def _pick(samples: Waveform, channel: int) -> Waveform:
    if not 1 <= channel <= len(samples):
        raise EmotoneError(f"there is no channel {channel}. Choose from 1 to {len(samples)}.")
    picked: Waveform = samples[channel - 1]
    return picked
