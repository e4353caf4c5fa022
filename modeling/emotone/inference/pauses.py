"""Telling sound from pauses by energy alone. Whether a sound is a voice is for the model to say."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotone.audio import SAMPLING_RATE, Waveform

Levels = NDArray[np.float64]
Mask = NDArray[np.bool_]

FRAMES_PER_SECOND = 50
FRAME = SAMPLING_RATE // FRAMES_PER_SECOND

# In frames: the surroundings that give the noise floor and the peak, and the run-up and decay of a sound.
BEFORE, AFTER = 400, 25
FRINGE = 15
MEDIAN_REACH, MEAN_REACH, STEADY_REACH = 2, 7, 11
HISTORY, LOOKAHEAD = BEFORE + FRINGE + MEAN_REACH, AFTER + FRINGE + MEAN_REACH
"""A frame's verdict depends on no frame further from it than these, so a stream and a file agree."""

# In decibels, all relative, so that the level of the recording changes nothing.
ABOVE_FLOOR = 3.0
BELOW_PEAK = 65.0
STEADY_WITHIN, FAINT = 1.8, 30.0
STRONG = 0.35  # the top share of the range from floor to peak


def frame_levels(samples: Waveform) -> Levels:
    """The decibels of each whole frame, without its DC offset."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    centred = frames - frames.mean(axis=1, keepdims=True)
    power = np.einsum("ft,ft->f", centred, centred).astype(np.float64) / FRAME
    # In binary steps, so that sums of levels are exact in any order.
    levels: Levels = np.round(640 * np.log10(power + 1e-24)) / 64
    return levels


def find_sound(levels: Levels, muted: Mask) -> Mask:
    """The frames that stand out from the floor around them, and the audible fringe of the strong ones."""
    smooth = _median_levels(levels)
    peak = _highest(smooth, BEFORE, AFTER)
    floor = -_highest(-_mean_levels(levels), BEFORE, AFTER)
    audible = (smooth > peak - BELOW_PEAK) & ~muted
    stands_out = (smooth > floor + ABOVE_FLOOR) & ~muted
    strong = stands_out & (smooth > peak - STRONG * np.minimum(peak - floor, BELOW_PEAK))
    # A noise that starts after a quieter stretch is above the floor, but is faint and does not move.
    unmoving = _highest(smooth, STEADY_REACH) + _highest(-smooth, STEADY_REACH) < STEADY_WITHIN
    noise = _highest(unmoving, STEADY_REACH) & (smooth < peak - FAINT)
    sound: Mask = audible & ~noise & (stands_out | _highest(strong, FRINGE))
    return sound


def quietest(levels: Levels, first: int, last: int) -> int:
    """The frame from `first` to `last` in the middle of the deepest dip."""
    return first + int(_mean_levels(levels)[first:last].argmin())


def _median_levels(levels: Levels) -> Levels:
    """Without clicks, and with edges where they were."""
    padded = _padded(levels, MEDIAN_REACH, MEDIAN_REACH)
    shifted = [padded[shift : shift + len(levels)] for shift in range(2 * MEDIAN_REACH + 1)]
    medians: Levels = np.sort(shifted, axis=0)[MEDIAN_REACH]
    return medians


def _mean_levels(levels: Levels) -> Levels:
    """Over a third of a second, so that a rumble's floor is its usual level and not its lowest."""
    width = 2 * MEAN_REACH + 1
    return np.convolve(_padded(levels, MEAN_REACH, MEAN_REACH), np.ones(width), "valid") / width


def _highest(values: NDArray[Any], before: int, after: int | None = None) -> NDArray[Any]:
    """The maximum around each frame. Each pass doubles the reach, so a wide one is cheap."""
    highest, width = _padded(values, before, before if after is None else after), 1
    while missing := len(highest) - len(values):
        step = min(width, missing)
        highest, width = np.maximum(highest[:-step], highest[step:]), width + step
    return highest


def _padded(values: NDArray[Any], before: int, after: int) -> NDArray[Any]:
    return np.concatenate([values[:1].repeat(before), values, values[-1:].repeat(after)])
