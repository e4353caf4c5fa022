"""Reading the lines of a transcript or the turns of a diariser, from the formats that their tools write."""

import json
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from emotone.annotations import cells
from emotone.annotations.columns import TIMES, find_columns, plain
from emotone.annotations.sheets import SUFFIXES, TEXT_SUFFIXES, Document, as_text, read_text
from emotone.annotations.tables import find_table, read_times, reading, records, time_units
from emotone.errors import EmotoneError, naming

ROLES = ("audio", "speaker", "text", "channel", *TIMES)
MOST_SPANS = 2**20
SPEAKER_PREFIX = re.compile(r"\[(SPEAKER_\w+|[^\]\n]{1,60}(?=\]:))\]:? *")  # as WhisperX writes it
SHORT_FRACTION = re.compile(r":\d\d[,.]\d\d?\b")
ALIGNED_TIERS = re.compile(r"(.* - )?(words?|phones?)", re.IGNORECASE)
AUDACITY_LABEL = re.compile(r"(\d+[.,]?\d*)\t(\d+[.,]?\d*)(?:\t(.*))?")
WHISPER_LINE = re.compile(r"(\d{1,10})\t(\d{1,10})(?:\t([^\t]*))?")
LARGEST_SLIP = 0.5  # seconds by which a recogniser's alignment may put a line's end before its start


class Span(NamedTuple):
    """Seconds, with no `end` for the recording's. `recording` is a file's name, where the spans give one."""

    start: float
    end: float | None
    speaker: str | None = None
    text: str | None = None
    channel: int | None = None
    recording: str | None = None


def load_spans(file: Document) -> list[Span]:
    """In the file's own order. Its extension says what it is."""
    if (suffix := file.suffix.lower()) not in READERS:
        raise EmotoneError(f"{file}: spans are read from files that end in {', '.join(READERS)}.")
    spans = list(READERS[suffix](file))
    if not spans:
        raise EmotoneError(f"{file} has no spans in it. Write it again, or score the recording without it.")
    if len(spans) > MOST_SPANS:
        raise EmotoneError(f"{file} has more than {MOST_SPANS:,} spans. Use a part of it.")
    return spans


def as_spans(items: Iterable[Any]) -> list[Span]:
    """From `(start, end)`, `(start, end, speaker)`, dictionaries, or objects with a `start` and an `end`.

    They may also be the `segments` of Whisper's result, or the `chunks` of that of transformers.
    """
    if isinstance(items, Mapping):
        items = items.get("segments", items.get("chunks", [items])) or []
    spans = []
    for number, item in enumerate(items, 1):
        with reading(f"span {number}"):
            spans.append(_checked(item))
    return spans


def _checked(item: Any) -> Span:
    if isinstance(item, list | tuple) and not hasattr(item, "start"):
        fields = dict(zip(Span._fields, item, strict=False))
    elif isinstance(item, Mapping):
        fields = dict(item)
    else:
        fields = {name: getattr(item, name) for name in Span._fields if hasattr(item, name)}
    if isinstance(times := fields.get("timestamp"), list | tuple):  # from transformers' speech recognition
        fields |= zip(("start", "end"), times, strict=False)
    if plain(as_text(fields.get("start"))) in cells.ABSENT or "end" not in fields:
        raise ValueError("it has no start and end. Give (start, end) in seconds, or a dictionary with those.")
    edges = fields["start"], fields["end"]
    if all(isinstance(time, Real) for time in edges) and 0 < edges[0] - edges[1] < LARGEST_SLIP:
        edges = edges[0], edges[0]
    start, end = (repr(round(float(time), 6)) if isinstance(time, Real) else as_text(time) for time in edges)
    values = {role: as_text(fields.get(role)) for role in ("speaker", "text", "channel")}
    recording = str(name) if (name := fields.get("recording")) else None
    return _span(values | {"start": start, "end": end}, {})._replace(recording=recording)


def _span(values: Mapping[str, str], units: Mapping[str, int]) -> Span:
    start, end = read_times(values, units, may_be_empty=True)
    speaker = values.get("speaker", "")
    return Span(
        round(start or 0.0, 6),
        end and round(end, 6),
        speaker if cells.speaker(speaker) else None,
        values.get("text") or None,
        cells.channel(values.get("channel", "")),
    )


def _json(file: Document) -> list[Span]:
    try:
        content = json.loads(read_text(file), parse_int=float)  # a huge integer would overflow later
    except (ValueError, RecursionError) as error:
        raise EmotoneError(f"{file} is not whole JSON ({error}). Write it again.") from error
    if not isinstance(content, list) and not (
        isinstance(content, dict)
        and isinstance(content.get("segments", content.get("chunks", 0)), list | None)
    ):
        raise EmotoneError(f"{file} has no list of segments. Give the JSON that Whisper or WhisperX writes.")
    with naming(file):
        return as_spans(content)


def _rttm(file: Document) -> Iterator[Span]:
    """Its channel is left unused, since diarisers write 1 for a mix of all."""
    for number, line in enumerate(read_text(file).splitlines(), 1):
        kind, *fields = line.split() or [";;"]
        if kind.startswith((";;", "#")) or (kind.isupper() and kind != "SPEAKER"):
            continue
        with reading(f"{file}, line {number}"):
            # A recording's name may hold spaces, so the times are found by the channel before them.
            times = re.fullmatch(
                r"(.+?) (?:\w+|<NA>) ([-\d.,e]+) ([-\d.,e]+) <NA> <NA> (.+?)(?: <NA>| [\d.]+){0,2}",
                " ".join(fields),
            )
            if kind != "SPEAKER" or not times:
                raise ValueError(
                    "this is not a turn. Write SPEAKER NAME 1 START DURATION <NA> <NA> WHO <NA> <NA>."
                )
            name, start, duration, speaker = times.groups()
            span = _span({"start": start, "duration": duration, "speaker": speaker.replace("<NA>", "")}, {})
        yield span._replace(recording=name)


def _subtitles(file: Document) -> list[Span]:
    import webvtt

    text, form = read_text(file), file.suffix.lower()[1:]
    if form == "srt":  # Whisper writes subtitles without words, which the parser takes for damaged
        text = "\n".join(f"{line}\n<i></i>" if "-->" in line else line for line in text.split("\n"))
    # It would also read 01,5 as 1.005 s.
    text = re.sub(
        r"^.*-->.*$", lambda line: SHORT_FRACTION.sub(lambda m: m[0].ljust(7, "0"), line[0]), text, flags=re.M
    )
    try:
        captions = webvtt.from_string(text, format=form) if text.strip() else webvtt.WebVTT()
    except webvtt.WebVTTError as error:
        raise EmotoneError(f"{file} cannot be read as {form.upper()} ({error}). Save it again.") from error
    if issues := [issue for issue in captions.parse_issues if "-->" in str(issue)]:
        raise EmotoneError(f"{file}: a subtitle cannot be read ({issues[0]}). Correct its times.")
    spans = []
    for caption in captions.captions:
        words, speaker = " ".join(caption.text.split()), caption.voice
        if not speaker and (prefix := SPEAKER_PREFIX.match(words)):
            words, speaker = words[prefix.end() :], prefix[1]
        spans.append(
            (caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000, speaker, words)
        )
    with naming(file):
        return as_spans(spans)


def _textgrid(file: Document) -> list[Span]:
    """Each interval with text is a span, and its tier is its speaker. Tiers of words and phones come last."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(file) + "\n"  # or the parser drops a short file's last interval
    try:
        tiers = [tier for tier in parseTextgridStr(text, False)["tiers"] if tier["class"] == "IntervalTier"]
    except Exception as error:  # its parser fails in whatever way the text leads it to
        raise EmotoneError(f"{file} is not a whole TextGrid. In Praat, choose Save as text file.") from error
    tiers = [tier for tier in tiers if not ALIGNED_TIERS.fullmatch(tier["name"])] or tiers
    with naming(file):
        spans = as_spans(
            (float(start), float(end), tier["name"], words)
            for tier in tiers
            for start, end, words in tier["entries"]
        )
    return sorted(spans, key=lambda span: span.start)


def _labels_or_table(file: Document) -> Iterable[Span]:
    """Audacity's labels have no header. A line that starts with a backslash gives a label's frequencies."""
    lines = [line for line in read_text(file).splitlines() if line.strip() and not line.startswith("\\")]
    if not all(labels := [AUDACITY_LABEL.fullmatch(line) for line in lines]):
        return read_table(file, "start")
    with naming(file):
        return as_spans((label[1], label[2], None, label[3]) for label in labels if label)


def _whisper_or_table(file: Document) -> list[Span]:
    """Whisper's TSV escapes nothing, so a line that opens a quotation would swallow those after it."""
    header, *lines = read_text(file).rstrip("\n").split("\n")
    if header == "start\tend\ttext" and all(found := [WHISPER_LINE.fullmatch(line) for line in lines]):
        rows = [dict(zip(("start", "end", "text"), line.groups(""), strict=True)) for line in found if line]
        if _are_milliseconds(rows):
            with naming(file):
                return as_spans(
                    (int(row["start"]) / 1000, int(row["end"]) / 1000, None, row["text"]) for row in rows
                )
    return read_table(file, "start")


def read_table(file: Document, required: str) -> list[Span]:
    """A table with at least the column of that role. Its paths are relative to its own folder."""
    header, rows = find_table(file, {}, [required])
    columns = find_columns(str(file), header, {}, [required], ROLES)
    found, units = list(records(str(file), header, rows, columns)), time_units(header, columns)
    if header == ["start", "end", "text"] and _are_milliseconds([values for _, values in found]):
        units = dict.fromkeys(units, 1000)
    find, spans = cells.Files(file.parent).find if isinstance(file, Path) else str, []
    for number, values in found:
        with reading(f"{file}, row {number}"):
            if plain(values.get(required, "")) in cells.ABSENT:
                raise ValueError(f"it has no {required}. Fill that cell, or delete the row.")
            recording = find(values["audio"]) if values.get("audio") else None
            spans.append(_span(values, units)._replace(recording=recording))
    return spans


def _are_milliseconds(rows: list[dict[str, str]]) -> bool:
    """Whisper's TSV counts them without saying so. No line of speech lasts 200 seconds."""
    times = [(row.get("start", ""), row.get("end", "")) for row in rows]
    whole = bool(times) and all(start.isdecimal() and end.isdecimal() for start, end in times)
    return whole and statistics.median(int(end) - int(start) for start, end in times) >= 200


# In the order of preference, where a recording has several: the earlier tell more.
READERS: dict[str, Callable[[Document], Iterable[Span]]] = {
    ".rttm": _rttm,
    ".json": _json,
    ".textgrid": _textgrid,
    ".vtt": _subtitles,
    ".srt": _subtitles,
    **dict.fromkeys(SUFFIXES, lambda file: read_table(file, "start")),
    ".tsv": _whisper_or_table,
    **dict.fromkeys(TEXT_SUFFIXES, _labels_or_table),
}
