"""Finding where one channel of a call holds only a faint copy of another."""

from collections.abc import Iterable, Iterator

import numpy as np

from emotone.audio import Waveform
from emotone.inference.pauses import FRAME, Mask

Marked = list[tuple[Waveform, Mask | None]]
"""For each channel, its samples and which of their frames are crosstalk."""

STRETCH = 20 * FRAME
LONGEST_DELAY = 20 * FRAME
FFT_SIZE = STRETCH + LONGEST_DELAY
FAINT = 0.15  # in power: 8 dB down
ALIKE = 0.5


def mark_crosstalk(blocks: Iterable[list[Waveform]]) -> Iterator[Marked]:
    """Give each channel's samples with a mark on every frame that is crosstalk.

    Being quieter is not enough, since a quiet speaker may talk under a loud one: the stretch must also be a
    delayed copy of the louder channel.
    """
    held = None  # what a delay can reach back to, then the samples not yet given out
    for block in blocks:
        past = np.zeros((len(block), LONGEST_DELAY), np.float32) if held is None else held
        held = np.concatenate([past, np.stack(block)], axis=1)
        if ready := (held.shape[1] - LONGEST_DELAY) // STRETCH * STRETCH:
            yield _marked(held[:, : LONGEST_DELAY + ready])
            held = held[:, ready:]
    if held is not None and held.shape[1] > LONGEST_DELAY:
        yield _marked(held)


def _marked(channels: Waveform) -> Marked:
    length = channels.shape[1] - LONGEST_DELAY
    marks = np.zeros((len(channels), length // FRAME), bool)
    for start in range(0, length, STRETCH):
        reach = channels[:, start : start + FFT_SIZE].astype(np.float64)
        reach -= reach.mean(axis=1, keepdims=True)
        powers = np.square(reach).sum(axis=1)
        for channel, own in enumerate(reach[:, LONGEST_DELAY:]):
            power = np.square(own).sum()
            louder = (other for other in np.flatnonzero(power < FAINT * powers) if other != channel)
            if power > 0 and any(_is_faint_copy(own, reach[other]) for other in louder):
                marks[channel, start // FRAME : (start + STRETCH) // FRAME] = True
    return list(zip(channels[:, LONGEST_DELAY:], marks, strict=True))


def _is_faint_copy(own: np.ndarray, other: np.ndarray) -> bool:
    spectrum = np.fft.rfft(other, FFT_SIZE) * np.fft.rfft(own, FFT_SIZE).conj()
    products = np.fft.irfft(spectrum, FFT_SIZE)[: LONGEST_DELAY + 1]
    running = np.concatenate([[0], np.cumsum(np.square(other))])
    other_power, own_power = running[len(own) :] - running[: -len(own)], np.square(own).sum()
    return bool(
        np.any((own_power < FAINT * other_power) & (products**2 > ALIKE**2 * own_power * other_power))
    )
