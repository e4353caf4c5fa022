"""A user's table of clips, as people save it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from emotone.annotations import cells
from emotone.annotations.columns import Chosen, find_columns, plain
from emotone.annotations.sheets import Row
from emotone.annotations.tables import find_table, read_times, reading, records, time_units
from emotone.corpora.table import OWN, Clip
from emotone.errors import EmotoneError, notify, some


def read_manifest(file: Path, chosen: Chosen) -> list[Clip]:
    """The clips of a manifest. Its paths are relative to its own folder."""
    header, rows = find_table(file, chosen)
    return read_rows(str(file), header, rows, chosen, file.absolute().parent)


def read_rows(table: str, header: list[str], rows: Iterable[Row], chosen: Chosen, folder: Path) -> list[Clip]:
    """The clips of any table's rows. `table` is the name for messages."""
    columns = find_columns(table, header, chosen)
    notify(f"{table}: " + ", ".join(f"{role} from {header[place]!r}" for role, place in columns.items()))
    units, files = time_units(header, columns), cells.Files(folder)
    clips: dict[str, Clip] = {}
    unlabelled, repeated, open_ended = [], [], []
    for number, values in records(table, header, rows, columns):
        with reading(origin := f"{table}, row {number}"):
            clip = _clip(values, units, files, origin)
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


def _clip(
    values: Mapping[str, str], units: Mapping[str, int], files: cells.Files, origin: str
) -> Clip | None:
    if not (label := cells.name(values.get("label", ""))):
        return None
    if plain(values.get("audio", "")) in cells.ABSENT:
        raise ValueError("it has a label but no audio. Give the file in every row, or delete the row.")
    path = files.find(values["audio"])
    start, end = read_times(values, units)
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
