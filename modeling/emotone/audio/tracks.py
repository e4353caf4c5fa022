"""Which of a container's tracks are the recording, and when their sound happens."""

from collections.abc import Iterator, Sequence

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from emotone.audio.samples import MAX_CHANNELS, SAMPLING_RATE, Block, Waveform, resampled
from emotone.errors import EmotoneError

ALTERNATIVES = (
    Disposition.dub
    | Disposition.comment
    | Disposition.karaoke
    | Disposition.descriptions
    | Disposition.visual_impaired
    | Disposition.hearing_impaired
)
TIMESTAMPED = ("mov", "matroska", "ogg", "asf", "avi", "flv", "mpeg")  # how the formats' names begin
JITTER_SECONDS = 0.1  # rounded timestamps and a codec's priming stay well under this
RESTART_SECONDS = 1  # a timestamp this far before the last one starts another recording
SPLICE_SECONDS = 600  # and so, in a broadcast, does one this far ahead
# A few bytes can claim years, so gaps may add up to this, and to so many times the sound.
FREE_GAP_SECONDS, GAP_RATIO = 3 * 3600, 100


def choose_tracks(container: InputContainer) -> list[AudioStream]:
    """The default track, then the other microphones and sides of a call: not translations or commentary."""
    if not (tracks := container.streams.audio):
        raise EmotoneError("the file has no audio track. Export it again with its sound.")
    main = next((track for track in tracks if track.disposition & Disposition.default), tracks[0])
    if main.codec_context is None:
        raise EmotoneError("the audio is in a codec that cannot be decoded. Convert it to wav.")
    chosen = [main]
    for track in tracks:
        if (
            track.index != main.index
            and track.codec_context is not None
            and track.codec_context.channels
            and not track.disposition & ALTERNATIVES
            and len({track.language, main.language} - {None, "und"}) < 2
            and sum(other.codec_context.channels for other in (*chosen, track)) <= MAX_CHANNELS
        ):
            chosen.append(track)
    return chosen


def side_by_side(tracks: Sequence[Iterator[Block]]) -> Iterator[Block]:
    """Several tracks as the channels of one recording. One that ends early is silent from then on."""
    sources = [(np.stack(block) for block in resampled(track, None) if len(block[0])) for track in tracks]
    firsts = [(source, first) for source in sources if (first := next(source, None)) is not None]
    sources = [source for source, _ in firsts]
    held: list[Waveform] = [first for _, first in firsts]
    while lengths := [samples.shape[1] for samples in held if samples.size]:
        count = min(lengths)
        parts = [part[:, :count] if part.size else np.zeros((len(part), count), np.float32) for part in held]
        yield Block(np.concatenate(parts), SAMPLING_RATE)
        rests = [samples[:, count:] for samples in held]
        held = [
            rest if rest.size else next(source, rest) for rest, source in zip(rests, sources, strict=True)
        ]


class Clock:
    """Holds a track to its container's time. Sound is never dropped, so only silence is ever added."""

    def __init__(self, container: InputContainer, track: AudioStream) -> None:
        self._container, self._track = container, track
        self._tick = float(track.time_base or 0)
        self._is_broadcast = container.format.name.startswith("mpeg")
        self._origin: float | None = None
        self._latest = self._sound = self._gaps = 0.0

    @classmethod
    def of(cls, container: InputContainer, track: AudioStream) -> "Clock | None":
        """None for a format that only counts samples."""
        return cls(container, track) if container.format.name.startswith(TIMESTAMPED) else None

    def gap_before(self, frame: av.AudioFrame) -> float:
        """The seconds of silence that belong before the track's next frame."""
        position = self._sound + self._gaps
        self._sound += frame.samples / (frame.sample_rate or 1)
        if frame.pts is None:
            return 0
        time = frame.pts * self._tick
        if self._origin is None:
            self._origin = min([time - position, *self._other_starts()])
            self._latest = time
        gap = time - self._origin - position
        if time < self._latest - RESTART_SECONDS or (self._is_broadcast and gap > SPLICE_SECONDS):
            self._origin, gap = time - position, 0
        self._latest = time
        if gap <= JITTER_SECONDS:
            return 0
        self._gaps += gap
        if self._gaps > FREE_GAP_SECONDS + GAP_RATIO * self._sound:
            raise EmotoneError(
                f"its timestamps leave {self._gaps / 3600:,.1f} hours without sound, so they are probably "
                "damaged. Convert it to wav, which closes the gaps."
            )
        return gap

    def _other_starts(self) -> list[float]:
        """When the picture and the other tracks begin. Time starts with the first of them, as in a player."""
        return [
            float(stream.start_time * stream.time_base)
            for stream in self._container.streams
            if stream.index != self._track.index
            and stream.type in ("audio", "video")
            and stream.start_time is not None
            and stream.time_base
            and not stream.disposition & Disposition.attached_pic
        ]
