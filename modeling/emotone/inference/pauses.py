"""Telling sound from pauses by energy alone. Whether a sound is a voice is for the model to say."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
    levels: Levels = 10 * np.log10(np.square(centred, out=centred).mean(axis=1).astype(np.float64) + 1e-24)
    return levels


def find_sound(levels: Levels, muted: Mask) -> Mask:
    """The frames that stand out from the floor around them, and the audible fringe of the strong ones."""
    smooth = np.sort(_around(levels, MEDIAN_REACH, MEDIAN_REACH), axis=1)[:, MEDIAN_REACH]  # no clicks
    peak = _around(smooth, BEFORE, AFTER).max(axis=1)
    floor = _around(_mean_levels(levels), BEFORE, AFTER).min(axis=1)
    audible = (smooth > peak - BELOW_PEAK) & ~muted
    stands_out = (smooth > floor + ABOVE_FLOOR) & ~muted
    strong = stands_out & (smooth > peak - STRONG * np.minimum(peak - floor, BELOW_PEAK))
    # A noise that starts after a quieter stretch is above the floor, but is faint and does not move.
    unmoving = np.ptp(_around(smooth, STEADY_REACH, STEADY_REACH), axis=1) < STEADY_WITHIN
    noise = _around(unmoving, STEADY_REACH, STEADY_REACH).any(axis=1) & (smooth < peak - FAINT)
    sound: Mask = audible & ~noise & (stands_out | _around(strong, FRINGE, FRINGE).any(axis=1))
    return sound


def quietest(levels: Levels, first: int, last: int) -> int:
    """The frame from `first` to `last` in the middle of the deepest dip."""
    return first + int(_mean_levels(levels)[first:last].argmin())


def _mean_levels(levels: Levels) -> Levels:
    """Over a third of a second, so that a rumble's floor is its usual level and not its lowest."""
    means: Levels = _around(levels, MEAN_REACH, MEAN_REACH).mean(axis=1)
    return means


def _around(values: NDArray[np.generic], before: int, after: int) -> NDArray[np.float64]:
    padded = np.concatenate([values[:1].repeat(before), values, values[-1:].repeat(after)])
    return sliding_window_view(padded, before + 1 + after)
