"""Refusing, by its row, a span that its recording cannot hold."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from emotone.audio import SAMPLING_RATE, Recording
from emotone.audio.excerpts import ROUNDING_SECONDS
from emotone.corpora.clips import Clip
from emotone.corpora.decoding import survey
from emotone.corpora.table import column, combine, to_tables
from emotone.errors import EmotoneError


def check_spans(clips: Sequence[Clip]) -> None:
    """The survey's decoding is remembered, so sound spans cost nothing more. Only suspects are read again."""
    if not (spans := [clip for clip in clips if clip.start or clip.end or clip.channel]):
        return
    surveyed, _ = survey(combine(to_tables(spans).values()))
    durations = dict(zip(column(surveyed, "id"), column(surveyed, "duration"), strict=True))
    extent = cache(_extent)
    for clip in spans:
        start = clip.start or 0
        if clip.id in durations and start + durations[clip.id] + ROUNDING_SECONDS >= (clip.end or 0):
            continue
        if (found := extent(clip.path)) is None:
            continue  # an unreadable file costs its own clips alone
        seconds, channels = found
        name = Path(clip.path).name
        if (clip.channel or 1) > channels:
            raise EmotoneError(
                f"{clip.origin}: {name} has no channel {clip.channel}. Choose from 1 to {channels}."
            )
        end = clip.end or seconds
        if (
            round(min(end, seconds) * SAMPLING_RATE) <= round(start * SAMPLING_RATE)
            or end > seconds + ROUNDING_SECONDS
        ):
            raise EmotoneError(
                f"{clip.origin}: {name} lasts {seconds:.2f} s, and has no span from {start:g} to {end:g} s. "
                "Give start and end in seconds."
            )


def _extent(path: str) -> tuple[float, int] | None:
    """A recording's seconds and channels."""
    try:
        sizes = [(len(block[0]), len(block)) for block in Recording(Path(path)).blocks(None)]
    except EmotoneError:
        return None
    return sum(length for length, _ in sizes) / SAMPLING_RATE, sizes[0][1]
