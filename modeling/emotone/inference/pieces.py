"""Cutting audio, as it arrives, into pauses and pieces of sound short enough to hold one emotion."""

from typing import NamedTuple

import numpy as np

from emotone.audio import Waveform
from emotone.inference.pauses import FRAME, HISTORY, LOOKAHEAD, Mask, find_sound, frame_levels, quietest

# In frames of 20 ms.
SHORTEST_PAUSE = 20
SHORTEST_SOUND = 25
SHORTEST_CUT, LONGEST_PIECE = 60, 200
EDGE = 40  # a pause this short at either end of the recording belongs to the sound beside it


class Piece(NamedTuple):
    """`start` and `end` count samples. A pause has no `samples`."""

    start: int
    end: int
    samples: Waveform | None


class Cut(NamedTuple):
    """Where the present piece ends, once no audio to come can change that."""

    frames: int
    sound_follows: bool


class Cutter:
    """The pieces tile the audio, and do not depend on how it was divided when fed.

    Arrays are replaced and never changed in place, so a shallow copy is a snapshot.
    """

    def __init__(self, start: int = 0) -> None:
        self._start = self._origin = start  # the first sample not yet given out
        self._samples = np.zeros(0, np.float32)
        self._levels = np.zeros(0)
        self._past_levels = np.zeros(0)
        self._muted = self._past_muted = np.zeros(0, bool)
        self._in_sound = False

    def feed(self, samples: Waveform, muted: Mask | None = None, last: bool = False) -> list[Piece]:
        """`muted` marks the new frames that are a pause whatever they hold."""
        self._samples = np.concatenate([self._samples, samples])
        fresh = frame_levels(self._samples[len(self._levels) * FRAME :])
        self._levels = np.concatenate([self._levels, fresh])
        self._muted = np.concatenate([self._muted, np.zeros(len(fresh), bool) if muted is None else muted])
        sound = np.zeros(0, bool)
        if len(self._levels):
            levels = np.concatenate([self._past_levels, self._levels])
            sound = find_sound(levels, np.concatenate([self._past_muted, self._muted]))[
                len(self._past_levels) :
            ]
        if not last:
            sound = sound[: max(len(sound) - LOOKAHEAD, 0)]
        pieces = []
        while len(sound) and (
            cut := (self._end_of_sound if self._in_sound else self._end_of_pause)(sound, last)
        ):
            frames, sound_follows = cut
            if frames:
                pieces.append(self._take(frames, to_end=last and frames >= len(sound)))
            self._in_sound = sound_follows
            sound = sound[frames:]
        if last and len(self._samples):
            pieces.append(self._take(0, to_end=True))
        return pieces

    def _end_of_pause(self, sound: Mask, last: bool) -> Cut | None:
        found = bool(sound.any())
        onset = int(sound.argmax()) if found else len(sound)
        if self._start == self._origin and onset < EDGE and not self._muted[:onset].any():
            # A recording this short has no floor to stand out from, so the model hears it in any case.
            return Cut(0, sound_follows=True) if found or last else None
        return Cut(onset, sound_follows=found)

    def _end_of_sound(self, sound: Mask, last: bool) -> Cut | None:
        horizon = LONGEST_PIECE + EDGE
        heard = sound[:horizon].copy()
        heard[: max(SHORTEST_SOUND, int(sound.argmax()) if self._start == self._origin else 0)] = True
        frames = np.flatnonzero(heard)
        ends = frames + 1
        gaps = np.append(frames[1:], len(heard)) - ends
        pauses = ends[(gaps >= SHORTEST_PAUSE) & (ends <= LONGEST_PIECE)]
        if len(pauses) and (len(sound) >= pauses[0] + EDGE or sound[pauses[0] :].any()):
            return Cut(int(pauses[0]), sound_follows=False)
        if len(sound) < horizon:
            return Cut(len(sound), sound_follows=False) if last else None
        return Cut(quietest(self._levels[:horizon], SHORTEST_CUT, LONGEST_PIECE), sound_follows=True)

    def _take(self, frames: int, to_end: bool) -> Piece:
        length = len(self._samples) if to_end else frames * FRAME
        piece = Piece(self._start, self._start + length, self._samples[:length] if self._in_sound else None)
        self._past_levels = np.concatenate([self._past_levels, self._levels[:frames]])[-HISTORY:]
        self._past_muted = np.concatenate([self._past_muted, self._muted[:frames]])[-HISTORY:]
        self._start, self._samples = piece.end, self._samples[length:]
        self._levels, self._muted = self._levels[frames:], self._muted[frames:]
        return piece
