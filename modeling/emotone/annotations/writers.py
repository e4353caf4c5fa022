"""One recording's segments as subtitles, a TextGrid or Audacity's labels."""

import html
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from emotone.errors import EmotoneError
from emotone.files import atomic
from emotone.labels import NO_VOICE
from emotone.results import Prediction, Segment, ratings_in_words
from emotone.text import printable

# SRT has no escapes, so what a player would take for a tag or a time gets a character of no width inside.
SRT_BREAKS = (("-->", "--\u2060>"), ("<", "<\u2060"), ("{", "{\u2060"), ("\\", "\\\u2060"))


class Cue(NamedTuple):
    segment: Segment
    speaker: str
    text: str

    @property
    def verdict(self) -> str:
        return ", ".join(filter(None, (self.segment.label, ratings_in_words(self.segment.ratings))))

    @property
    def caption(self) -> str:
        return f"({self.verdict}) {self.text}".strip()

    @property
    def line(self) -> str:
        return f"[{self.speaker}]: {self.caption}" if self.speaker else self.caption


def cues(predictions: Sequence[Prediction]) -> list[Cue]:
    """In the order of time, each on one line. A pause has none, unless it was given as a span with words."""
    found = [
        Cue(
            segment,
            _one_line(segment.speaker or (f"channel {prediction.channel}" if prediction.channel else "")),
            _one_line(segment.text or ""),
        )
        for prediction in predictions
        for segment in prediction.segments
        if segment.label != NO_VOICE or segment.text or segment.speaker
    ]
    return sorted(found, key=lambda cue: cue.segment.start)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _times(segment: Segment, point: str) -> str:
    def stamp(milliseconds: int) -> str:
        seconds = milliseconds // 1000
        return (
            f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds % 1000:03}"
        )

    start, end = round(1000 * segment.start), round(1000 * segment.end)
    return f"{stamp(start)} --> {stamp(max(end, start + 1))}"


def _srt(predictions: Sequence[Prediction], file: Path) -> None:
    blocks = []
    for number, cue in enumerate(cues(predictions), 1):
        line = cue.line
        for markup, broken in SRT_BREAKS:
            line = line.replace(markup, broken)
        blocks.append(f"{number}\n{_times(cue.segment, ',')}\n{line}\n\n")
    file.write_text("".join(blocks), encoding="utf-8")


def _vtt(predictions: Sequence[Prediction], file: Path) -> None:
    blocks = ["WEBVTT\n\n"]
    for cue in cues(predictions):
        voice = f"<v {html.escape(cue.speaker, quote=False)}>" if cue.speaker else ""
        blocks.append(f"{_times(cue.segment, '.')}\n{voice}{html.escape(cue.caption, quote=False)}\n\n")
    file.write_text("".join(blocks), encoding="utf-8")


def _audacity(predictions: Sequence[Prediction], file: Path) -> None:
    lines = (f"{cue.segment.start:.6f}\t{cue.segment.end:.6f}\t{cue.line}\n" for cue in cues(predictions))
    file.write_text("".join(lines), encoding="utf-8")


def _textgrid(predictions: Sequence[Prediction], file: Path) -> None:
    """A tier of emotions for each speaker, one of their words, and one for each rating."""
    from praatio.textgrid import IntervalTier, Textgrid
    from praatio.utilities.constants import Interval

    lasting = [cue for cue in cues(predictions) if cue.segment.end > cue.segment.start]
    end = max([*(each.duration for each in predictions), *(cue.segment.end for cue in lasting)])
    grid = Textgrid(0, end)
    for name, lane in dict(_lanes(lasting)).items() or [("", [])]:
        tiers = {"emotion": [cue.segment.label for cue in lane], "text": [cue.text for cue in lane]}
        for rating in predictions[0].ratings:
            values = (cue.segment.ratings[rating] for cue in lane)
            tiers[rating] = ["" if value is None else f"{value:.2f}" for value in values]
        for kind, marks in tiers.items():
            if kind == "emotion" or any(marks):
                entries = [
                    Interval(cue.segment.start, cue.segment.end, mark)
                    for cue, mark in zip(lane, marks, strict=True)
                ]
                grid.addTier(IntervalTier(f"{name} {kind}".strip(), entries, 0, end))
    grid.save(str(file), "long_textgrid", includeBlankSpaces=True)


def _lanes(lasting: list[Cue]) -> Iterator[tuple[str, list[Cue]]]:
    """A tier's intervals cannot overlap, so a speaker's overlapping spans go to further ones."""
    by_speaker: dict[str, list[list[Cue]]] = defaultdict(list)
    for cue in lasting:
        lanes = by_speaker[cue.speaker]
        if free := next((lane for lane in lanes if lane[-1].segment.end <= cue.segment.start), None):
            free.append(cue)
        else:
            lanes.append([cue])
    for speaker, lanes in by_speaker.items():
        for number, lane in enumerate(lanes, 1):
            yield f"{speaker} (overlap {number})" if number > 1 else speaker, lane


WRITERS: dict[str, Callable[[Sequence[Prediction], Path], None]] = {
    ".srt": _srt,
    ".vtt": _vtt,
    ".textgrid": _textgrid,
    ".txt": _audacity,
}


def write_annotations(predictions: Sequence[Prediction], file: str | os.PathLike[str]) -> None:
    """Write one recording's prediction, or that of each of its channels, as the file's extension says."""
    if (suffix := Path(file).suffix.lower()) not in WRITERS:
        raise EmotoneError(f"{file}: end the name in .srt, .vtt, .TextGrid, or .txt for Audacity's labels.")
    with atomic(Path(file)) as draft:
        WRITERS[suffix](predictions, draft)
