"""A user's table of clips, as people save it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from emotone.annotations import cells
from emotone.annotations.columns import (
    TIMES,
    Chosen,
    find_columns,
    is_header,
    plain,
    spare_columns,
    units_per_second,
)
from emotone.annotations.sheets import Row, Sheet, readings
from emotone.corpora.table import OWN, Clip
from emotone.errors import EmotoneError, notify, some

TITLE_ROWS = 50  # how far down the header may be
MIN_SPAN_SECONDS = 0.001


def read_manifest(file: Path, chosen: Chosen) -> list[Clip]:
    """The clips of a manifest. Its paths are relative to its own folder."""
    header, rows = _find_table(file, chosen)
    return read_rows(str(file), header, rows, chosen, file.absolute().parent)


def read_rows(table: str, header: list[str], rows: Iterable[Row], chosen: Chosen, folder: Path) -> list[Clip]:
    """The clips of any table's rows. `table` is the name for messages."""
    columns = find_columns(table, header, chosen)
    notify(f"{table}: " + ", ".join(f"{role} from {header[place]!r}" for role, place in columns.items()))
    units = {role: units_per_second(header[place]) for role, place in columns.items() if role in TIMES}
    spare, files = spare_columns(header, columns), cells.Files(folder)
    clips: dict[str, Clip] = {}
    unlabelled, repeated, open_ended = [], [], []
    for number, row in rows:
        if not any(row) or row[: len(header)] == header:
            continue
        origin = f"{table}, row {number}"
        if any(row[len(header) :]):
            raise EmotoneError(f"{origin} has more cells than the header. Quote text that has a separator.")
        values = {role: row[place] for role, place in columns.items() if place < len(row)}
        try:
            _check_spare(header, row, spare)
            clip = _clip(values, units, files, origin)
        except ValueError as error:
            raise EmotoneError(f"{origin}: {error}") from error
        if clip is None:
            unlabelled.append(number)
        elif (first := clips.setdefault(clip.id, clip)) != clip:
            raise EmotoneError(
                f"{origin}: {first.origin.rpartition(', ')[2]} has the same audio, with another label, "
                "speaker or split. Keep one, or add columns start and end if they are parts of it."
            )
        elif first is not clip:
            repeated.append(number)
        elif "start" in columns and (clip.start is None) != (clip.end is None):
            open_ended.append(number)
    if not clips:
        raise EmotoneError(f"{table} has no row with both audio and a label. Add a row for each clip.")
    if unlabelled:
        notify(f"{table}: rows without a label, left out: {some(unlabelled)}")
    nameless = [clip.origin.rpartition(" ")[2] for clip in clips.values() if clip.speaker is None]
    if 0 < len(nameless) < len(clips):
        notify(f"{table}: rows without a speaker (a merged cell names only its first): {some(nameless)}")
    if repeated:
        notify(f"{table}: rows that repeat an earlier one, left out: {some(repeated)}")
    if open_ended:
        notify(
            f"{table}: rows that lack a start or an end, taken to the recording's edge: {some(open_ended)}"
        )
    return list(clips.values())


def _find_table(file: Path, chosen: Chosen) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows below it."""
    tables: list[tuple[list[str], Sheet]] = []
    widest: list[str] = []
    errors = []
    for sheet in readings(file):
        try:
            for _, row in islice(sheet, TITLE_ROWS):
                if is_header(row, chosen):
                    tables.append((row, sheet))
                    break
                widest = max(widest, row, key=lambda cells: sum(map(bool, cells)))
        except EmotoneError as error:  # quotes that fit one separator are out of place for another
            errors.append(error)
    if len(tables) > 1:
        raise EmotoneError(
            f"{file} has clips on several sheets. Put them on one, or hide the sheets not to use."
        )
    if not tables and errors and len(widest) < 2:
        raise errors[0]
    # Without a header, the widest row is the likeliest, and `find_columns` says what it lacks.
    return tables[0] if tables else (widest, iter(()))


def _check_spare(header: list[str], row: list[str], spare: Mapping[int, bool]) -> None:
    """Refuse times that would be passed over: under a header that says so, or a pair in a clock's form."""
    timed = [
        place
        for place, is_named in spare.items()
        if place < len(row) and (is_named or ":" in row[place]) and cells.looks_like_time(row[place])
    ]
    if len(timed) > 1 or (timed and spare[timed[0]]):
        raise ValueError(
            f"{header[timed[0]][:40]!r} looks like a time ({row[timed[0]][:40]}), and would not be used. "
            "Give a span in seconds, as columns start and end; if the column means something else, remove it."
        )


def _span(values: Mapping[str, str], units: Mapping[str, int]) -> tuple[float | None, float | None]:
    start, end, duration, in_file = (
        cells.seconds(values.get(role, ""), units.get(role, 1)) for role in TIMES
    )
    if duration is not None:
        end = (start or 0) + duration
    if end is not None and end <= (start or 0):
        raise ValueError(
            f"the span from {start or 0:g} to {end:g} s ends before it starts. Correct the times."
        )
    if end is not None and end - (start or 0) < MIN_SPAN_SECONDS:
        raise ValueError(
            f"the span from {start or 0:g} to {end:g} s is too short to hear. If these are days, as pandas "
            "writes a duration in xlsx, write seconds instead."
        )
    if in_file is None:
        return start, end
    return in_file, end and round(in_file + end - (start or 0), 9)


def _clip(
    values: Mapping[str, str], units: Mapping[str, int], files: cells.Files, origin: str
) -> Clip | None:
    if not (label := cells.name(values.get("label", ""))):
        return None
    if plain(values.get("audio", "")) in cells.ABSENT:
        raise ValueError("it has a label but no audio. Give the file in every row, or delete the row.")
    path = files.find(values["audio"])
    start, end = _span(values, units)
    channel = cells.channel(values.get("channel", ""))
    name = Path(os.path.relpath(path, files.folder)).as_posix()
    if start or end:
        name += f"#{start or 0.0}-{end or ''}"
    if channel:
        name += f"@{channel}"
    speaker, sex = cells.speaker(values.get("speaker", "")), cells.SEXES.get(plain(values.get("sex", "")))
    return Clip(
        name,
        OWN,
        path,
        cells.label(label),
        speaker,
        sex,
        start,
        end,
        channel,
        cells.split(values.get("split", "")),
        origin,
    )
