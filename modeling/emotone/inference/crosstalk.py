"""Finding where one channel of a call holds only a faint copy of another."""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from emotone.audio import Waveform
from emotone.inference.voice import FRAME, Mask

Levels = NDArray[np.float64]
Marked = list[tuple[Waveform, Mask | None]]
"""For each channel, its samples and which of their frames are crosstalk."""

STRETCH, SHORTEST_STRETCH, LONGEST_DELAY = 40, 20, 20  # frames
FAINT, SLACK, GONE = 8.0, 6.0, 10.0  # decibels
ALIKE = 0.45  # two speakers' spectrograms correlate up to about 0.3, and an echo's with its source from 0.5
VOICE_BINS = slice(6, 140)  # 150 to 3,500 Hz


def mark_crosstalk(blocks: Iterable[list[Waveform]]) -> Iterator[Marked]:
    """Being quieter is not enough, since a quiet speaker may talk under a loud one.

    A stretch must also look like a louder channel. That shows how strong the leak is, and whatever is no
    louder than it is crosstalk too, until a stretch shows that the leak has gone.
    """
    leaks: dict[tuple[int, int], float] = {}
    past, step = LONGEST_DELAY * FRAME, STRETCH * FRAME
    held = None  # what a delay can reach back to, then the samples not yet given out
    for block in blocks:
        before = np.zeros((len(block), past), np.float32) if held is None else held
        held = np.concatenate([before, np.stack(block)], axis=1)
        if ready := (held.shape[1] - past) // step * step:
            yield _mark(held[:, : past + ready], leaks)
            held = held[:, ready:]
    if held is not None and held.shape[1] > past:
        yield _mark(held, leaks)


def _mark(channels: Waveform, leaks: dict[tuple[int, int], float]) -> Marked:
    levels = [_levels(channel) for channel in channels]
    marks = np.zeros((len(channels), len(levels[0]) - LONGEST_DELAY), bool)
    for own, other in permutations(range(len(channels)), 2):
        for start in range(0, marks.shape[1], STRETCH):
            end = min(start + STRETCH, marks.shape[1]) + LONGEST_DELAY
            here, reach = slice(start + LONGEST_DELAY, end), slice(start, end)
            ours, theirs = levels[own][here], levels[other][reach]
            gain = _total(ours) - _total(theirs[LONGEST_DELAY:])
            if (
                len(ours) >= SHORTEST_STRETCH
                and gain < -FAINT
                and _likeness(_frames(channels[own], here), _frames(channels[other], reach)) > ALIKE
            ):
                marks[own, start : start + STRETCH] = True
                leaks[own, other] = (gain + leaks.get((own, other), gain)) / 2
            if (leak := leaks.get((own, other))) is None:
                continue
            # The middle of the other's stretch is in ours at any delay.
            if len(ours) == STRETCH and _total(ours) < _total(theirs[LONGEST_DELAY:STRETCH]) + leak - GONE:
                del leaks[own, other]
                continue
            loudest = sliding_window_view(theirs, LONGEST_DELAY + 1).max(axis=1)
            marks[own, start : start + STRETCH] |= ours < loudest + leak + SLACK
    return list(zip(channels[:, LONGEST_DELAY * FRAME :], marks, strict=True))


def _frames(samples: Waveform, frames: slice) -> Waveform:
    return samples[frames.start * FRAME : frames.stop * FRAME]


def _levels(samples: Waveform) -> Levels:
    """The decibels of each whole frame, without its DC offset."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    centred = frames - frames.mean(axis=1, keepdims=True)
    levels: Levels = 10 * np.log10(np.einsum("ft,ft->f", centred, centred).astype(np.float64) / FRAME + 1e-24)
    return levels


def _total(levels: Levels) -> float:
    return float(10 * np.log10(np.sum(10 ** (levels / 10))))


def _likeness(own: Waveform, other: Waveform) -> float:
    """How well the spectrograms' detail agrees, at the best delay. Unlike waveforms', it survives a room."""
    pattern = _spectrogram(own)
    delayed = _detail(sliding_window_view(_spectrogram(other), pattern.shape)[:, 0])
    pattern = _detail(pattern)
    sizes = np.sqrt(np.einsum("dtf,dtf->d", delayed, delayed) * np.square(pattern).sum())
    return float((np.einsum("dtf,tf->d", delayed, pattern) / (sizes + 1e-20)).max())


def _spectrogram(samples: Waveform) -> Waveform:
    frames = sliding_window_view(samples, 2 * FRAME)[::FRAME] * np.hanning(2 * FRAME).astype(np.float32)
    compressed: Waveform = np.sqrt(np.abs(np.fft.rfft(frames)[:, VOICE_BINS]))
    return compressed


def _detail(spectrogram: Waveform) -> Waveform:
    """Without each band's and each frame's mean, which any two voices share."""
    centred = spectrogram - spectrogram.mean(axis=-2, keepdims=True)
    detail: Waveform = centred - centred.mean(axis=-1, keepdims=True)
    return detail
