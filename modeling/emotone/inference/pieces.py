"""Cutting audio, as it arrives, into pauses and pieces of voice short enough to hold one emotion."""

import math
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

import numpy as np

from emotone.audio import Waveform
from emotone.inference.scoring import WINDOW
from emotone.inference.voice import FRAME, VERDICT, Finder, Frames, Mask

# In frames of 20 ms.
MARGIN = 10  # what is kept before and after a voice
EDGE = 40  # a voice this near an end of the recording, or digital silence, keeps all that lies between
SHORTEST_SILENCE = 10
SHORTEST_GAP = EDGE + SHORTEST_SILENCE  # a shorter one is part of the utterance
SHORTEST_CUT, LONGEST_CUT, LONGEST_PIECE = 60, 175, 200
DIP = 15

# A frame is voice if its log-odds are positive, and are LIKELY within REACH frames.
LIKELY, REACH = 1.5, 10
MISSED_SHARE, HEADROOM = 0.005, 1.0
# A frame is plainly speech if its log-odds of speech are PLAIN, and SPEECH_FRAMES make a piece so.
PLAIN, SPEECH_FRAMES = 3.0, 8
SURE_FRAMES, SURE_SHARE = 25, 0.2


def is_sure(plain_frames: int, samples: int) -> bool:
    """Whether so much of it is plainly speech that the model's own `no_voice` does not count."""
    return plain_frames >= max(SURE_FRAMES, SURE_SHARE * samples / FRAME)


def sensitivity_for(clips: Iterable[Waveform]) -> float:
    """Enough to find a voice in nearly all of these clips, and in others like them. In steps of a half."""
    peaks = [Finder().feed(clip[:WINDOW], last=True)["voice"].max() for clip in clips if clip.any()]
    shortfall = LIKELY - np.quantile(peaks or [LIKELY], MISSED_SHARE)
    return math.ceil(2 * (shortfall + HEADROOM)) / 2 if shortfall > 0 else 0.0


class Piece(NamedTuple):
    """`start` and `end` count samples, and a pause has no `samples`.

    In minutes of barking or sawing, some second will pass for a laugh or a groan. So unless a piece is
    speech, it must outdo its rivals in `energy`. A pause's is that of its loudest four seconds.
    """

    start: int
    end: int
    samples: Waveform | None
    energy: float
    plain_frames: int = 0

    @property
    def is_speech(self) -> bool:
        return self.plain_frames >= SPEECH_FRAMES

    @property
    def sure(self) -> bool:
        return is_sure(self.plain_frames, self.end - self.start)


class Cut(NamedTuple):
    """Where the present piece ends, once no audio to come can change that."""

    frames: int
    voice_follows: bool


class Cutter:
    """The pieces tile the audio, and do not depend on how it was divided when fed."""

    def __init__(self, sensitivity: float, start: int = 0) -> None:
        self._finder, self._sensitivity = Finder(), sensitivity
        self._start = self._origin = start  # the first sample not yet given out
        self._samples = np.zeros(0, np.float32)
        self._frames: Frames = np.zeros(0, VERDICT)
        self._muted = np.zeros(0, bool)
        self._likely_before = np.zeros(REACH, bool)
        self._background = np.zeros(LONGEST_PIECE)  # the latest frames' power, and 0 where they were voice
        self._in_voice = self._after_pause = False

    def feed(self, samples: Waveform, muted: Mask | None = None, last: bool = False) -> list[Piece]:
        """`muted` marks the new frames that are a pause whatever they hold."""
        self._samples = np.concatenate([self._samples, samples])
        fresh = self._finder.feed(samples, last)
        fresh["voice"] += self._sensitivity
        self._frames = np.concatenate([self._frames, fresh]) if len(self._frames) else fresh
        if muted is not None:
            self._muted = np.concatenate([self._muted, muted])
        voiced = self._voiced()[: None if last else -REACH].tobytes()  # bytes, to search for runs
        pieces = []
        while voiced and (
            cut := (self._end_of_voice if self._in_voice else self._end_of_pause)(voiced, last)
        ):
            if cut.frames:
                pieces.append(self._take(cut))
            self._in_voice, voiced = cut.voice_follows, voiced[cut.frames :]
        return pieces

    def provisional(self) -> list[Piece]:
        """The pieces that would follow if the audio ended now."""
        snapshot = copy(self)  # arrays are replaced, and never changed in place
        snapshot._finder = copy(self._finder)
        return snapshot.feed(np.zeros(0, np.float32), last=True)

    def _voiced(self) -> Mask:
        odds = self._frames["voice"]
        likely = np.concatenate([self._likely_before, odds > LIKELY, np.zeros(REACH + 1, bool)])
        voiced: Mask = (odds > 0) & np.convolve(likely, np.ones(2 * REACH + 1, bool), "valid")[:-1]
        voiced &= self._frames["power"] > 0
        voiced[: len(self._muted)] &= ~self._muted[: len(voiced)]
        return voiced

    def _end_of_pause(self, voiced: bytes, last: bool) -> Cut | None:
        if (onset := voiced.find(1)) < 0:
            frames = len(voiced) - (0 if last else SHORTEST_GAP)
            return Cut(frames, voice_follows=False) if frames > 0 else None
        if self._start == self._origin and onset <= EDGE:
            return Cut(0, voice_follows=True)
        return Cut(onset - self._margin(self._frames[:onset][::-1]), voice_follows=True)

    def _end_of_voice(self, voiced: bytes, last: bool) -> Cut | None:
        horizon = LONGEST_PIECE + SHORTEST_GAP
        end = voiced.find(bytes(SHORTEST_GAP), voiced.find(1), horizon)
        if end < 0 and len(voiced) >= horizon:
            return Cut(self._deepest_dip(), voice_follows=True)
        if end < 0:
            if not last:
                return None
            end = voiced.rfind(1) + 1
            if len(voiced) - end <= EDGE:
                return Cut(len(voiced), voice_follows=False)
        return Cut(end + self._margin(self._frames[end:]), voice_follows=False)

    @staticmethod
    def _margin(outwards: Frames) -> int:
        """Digital silence is where a recording was padded or joined, so it counts as that recording's end."""
        silence = (outwards["power"][:SHORTEST_GAP] > 0).tobytes().find(bytes(SHORTEST_SILENCE))
        return min(MARGIN, len(outwards)) if silence < 0 else silence

    def _deepest_dip(self) -> int:
        powers = self._frames["power"][SHORTEST_CUT - DIP // 2 : LONGEST_CUT + DIP // 2]
        levels = np.round(16 * np.log(powers + 1e-30))  # whole numbers, whose sums are exact in any order
        return SHORTEST_CUT + int(np.convolve(levels, np.ones(DIP), "valid").argmin())

    def _take(self, cut: Cut) -> Piece:
        samples, self._samples = self._samples[: cut.frames * FRAME], self._samples[cut.frames * FRAME :]
        frames, self._frames = self._frames[: cut.frames], self._frames[cut.frames :]
        powers = frames["power"].astype(np.float64)
        muted, self._muted = self._muted[: len(frames)], self._muted[cut.frames :]
        powers[: len(muted)] *= ~muted  # another channel's voice is no rival to this one's
        self._likely_before = np.concatenate([self._likely_before, frames["voice"] > LIKELY])[-REACH:]
        start, self._start = self._start, self._start + len(samples)
        trims = self._after_pause, len(self._samples) > 0 and not cut.voice_follows
        energy, plain = float(powers.sum()), int(np.count_nonzero(frames["speech"] > PLAIN))
        stands_out = plain >= SPEECH_FRAMES or energy > self._background.sum()
        self._after_pause = not (self._in_voice and stands_out)
        background = np.concatenate([self._background, powers * self._after_pause])
        self._background = background[-LONGEST_PIECE:]
        if self._after_pause:
            sums = background.cumsum()
            return Piece(start, self._start, None, (sums[LONGEST_PIECE:] - sums[:-LONGEST_PIECE]).max())
        return Piece(start, self._start, _without_padding(samples, *trims).copy(), energy, plain)


def _without_padding(samples: Waveform, at_start: bool, at_end: bool) -> Waveform:
    """A recording that was padded with digital silence gives back the samples that it had."""
    sounding = (samples != 0).tobytes() if at_start or at_end else b""
    if 1 not in sounding:
        return samples
    return samples[sounding.find(1) if at_start else 0 : sounding.rfind(1) + 1 if at_end else None]


class PieceSelection:
    """Which pieces speak for a recording: its speech and what adjoins it, or without speech, every voice.

    Otherwise the doubtful seconds in minutes of barking would outvote a sentence.
    """

    def __init__(self) -> None:
        self.has_speech = False
        self._loudest_pause = 0.0
        self._previous: Piece | None = None
        self._previous_counts = False

    def add(self, piece: Piece) -> tuple[bool, list[Piece]]:
        """Whether all the pieces so far cease to count, and those that count from now on."""
        if piece.samples is None:
            self._previous, self._loudest_pause = None, max(self._loudest_pause, piece.energy)
            return False, []
        previous, restarts = self._previous, piece.is_speech and not self.has_speech
        self.has_speech |= piece.is_speech
        counts = piece.is_speech or not self.has_speech or bool(previous and previous.is_speech)
        late = [previous] if previous and piece.is_speech and (restarts or not self._previous_counts) else []
        self._previous, self._previous_counts = piece, counts
        return restarts, [*late, piece] if counts else []

    def stands_out(self, energy: float, rival: float = 0) -> bool:
        """Whether a voice of that energy is believed: always amid speech, and else if it is the loudest."""
        return self.has_speech or energy > max(rival, self._loudest_pause)


def voiced_audio(waveform: Waveform, sensitivity: float = 0) -> Waveform:
    """What a model is handed of a 16 kHz clip: its voice, without long pauses. It is empty if there is none.

    `sensitivity` is the `voice_sensitivity` of the model's config. Of a voice longer than 15 s, a model gets
    that much at once and the rest in pieces.
    """
    parts = [piece.samples for piece in voiced_pieces(waveform, sensitivity) if piece.samples is not None]
    return np.concatenate([np.zeros(0, np.float32), *parts])


def voiced_pieces(waveform: Waveform, sensitivity: float) -> list[Piece]:
    cutter, pieces = Cutter(sensitivity), []
    for start in range(0, len(waveform), WINDOW):
        pieces += cutter.feed(waveform[start : start + WINDOW], last=start + WINDOW >= len(waveform))
    selection, voiced = PieceSelection(), list[Piece]()
    for restarts, counted in map(selection.add, pieces):
        voiced[0 if restarts else len(voiced) :] = counted
    return voiced if any(selection.stands_out(piece.energy) for piece in voiced) else []
