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
BEFORE, AFTER = 200, 25
MEDIAN_REACH = 2
FRINGE = 10
HISTORY, LOOKAHEAD = BEFORE + FRINGE + MEDIAN_REACH, AFTER + FRINGE + MEDIAN_REACH
"""A frame's verdict depends on no frame further from it than these, so a stream and a file agree."""

# In decibels, all relative, so that the level of the recording changes nothing.
ABOVE_FLOOR = 5.0
BELOW_PEAK = 50.0


def frame_levels(samples: Waveform) -> Levels:
    """The decibels of each whole frame, without its DC offset."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    centred = frames - frames.mean(axis=1, keepdims=True)
    levels: Levels = 10 * np.log10(np.square(centred, out=centred).mean(axis=1).astype(np.float64) + 1e-24)
    return levels


def find_sound(levels: Levels) -> Mask:
    """The frames that stand out from the floor around them, and the audible fringe of the strong ones."""
    smooth = np.sort(_around(levels, MEDIAN_REACH, MEDIAN_REACH), axis=1)[:, MEDIAN_REACH]  # no clicks
    surroundings = _around(smooth, BEFORE, AFTER)
    floor, peak = surroundings.min(axis=1), surroundings.max(axis=1)
    audible = smooth > peak - BELOW_PEAK
    stands_out = smooth > floor + ABOVE_FLOOR
    strong = stands_out & (smooth > (peak + np.maximum(floor, peak - BELOW_PEAK)) / 2)
    sound: Mask = audible & (stands_out | _around(strong, FRINGE, FRINGE).any(axis=1))
    return sound


def quietest(levels: Levels, first: int, last: int) -> int:
    """The frame from `first` to `last` in the middle of the deepest dip."""
    return first + int(_around(levels, FRINGE, FRINGE)[first:last].sum(axis=1).argmin())


def _around(values: NDArray[np.generic], before: int, after: int) -> NDArray[np.float64]:
    padded = np.concatenate([values[:1].repeat(before), values, values[-1:].repeat(after)])
    return sliding_window_view(padded, before + 1 + after)
