"""A user's table of clips, as people save it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from emotone.annotations import cells
from emotone.annotations.columns import CLIP_ROLES, Chosen, column_key, find_columns, is_header, plain
from emotone.annotations.sheets import Row
from emotone.annotations.tables import find_table, read_times, reading, records, time_units
from emotone.corpora.raters import RaterColumns, combined, vote_columns
from emotone.corpora.table import OWN, Clip
from emotone.errors import EmotoneError, notify, some


def read_manifest(file: Path, chosen: Chosen) -> list[Clip]:
    """The clips of a manifest. Its paths are relative to its own folder."""
    header, rows = find_table(file, chosen)
    if not is_header(header, chosen):  # votes or ratings may stand in for the label
        header, rows = find_table(file, chosen, ("audio",))
    return read_rows(str(file), header, rows, chosen, file.absolute().parent)


def read_rows(table: str, header: list[str], rows: Iterable[Row], chosen: Chosen, folder: Path) -> list[Clip]:
    """The clips of any table's rows. `table` is the name for messages."""
    rows = list(rows)
    columns = named_columns(table, header, chosen)
    raters = RaterColumns.find(table, header, rows, chosen, columns)
    if not (raters.votes or raters.ratings):
        find_columns(table, header, chosen)  # which says so if there is no label
    has_labels, columns = "label" in columns or bool(raters.votes), columns | raters.places
    notify(f"{table}: " + ", ".join(f"{role} from {header[place]!r}" for role, place in columns.items()))
    units, files = time_units(header, columns), cells.Files(folder)
    firsts: dict[str, Clip] = {}
    answers: dict[str, dict[object, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    unlabelled, repeated, open_ended = [], [], []
    for number, values in records(table, header, rows, columns):
        with reading(origin := f"{table}, row {number}"):
            clip = _clip(values, units, files, origin, raters)
            rater = None if raters.rater is None else cells.name(values.get("rater", "")) or number
        if clip is None:
            unlabelled.append(number)
            continue
        _check_same(first := firsts.setdefault(clip.id, clip), clip, has_raters=raters.rater is not None)
        if clip in (own := answers[clip.id][rater]):
            repeated.append(number)
            continue
        own.append(clip)
        if first is clip and "start" in columns and (clip.start is None) != (clip.end is None):
            open_ended.append(number)
    clips = []
    for by_rater in answers.values():
        said = [row for own in by_rater.values() for row in own]
        if has_labels and not any(row.label or row.votes for row in said):
            unlabelled += map(_row_number, said)
        else:
            clips.append(combined(by_rater.values()))
    if not clips:
        raise EmotoneError(f"{table} has no row with both audio and a label. Add a row for each clip.")
    if unlabelled:
        notify(f"{table}: rows without a label, left out: {some(sorted(unlabelled))}")
    nameless = [_row_number(clip) for clip in clips if clip.speaker is None]
    if 0 < len(nameless) < len(clips):
        notify(f"{table}: rows without a speaker (a merged cell names only its first): {some(nameless)}")
    if repeated:
        notify(f"{table}: rows that repeat an earlier one, left out: {some(repeated)}")
    if open_ended:
        notify(
            f"{table}: rows that lack a start or an end, taken to the recording's edge: {some(open_ended)}"
        )
    return clips


def named_columns(table: str, header: list[str], chosen: Chosen) -> dict[str, int]:
    """The roles' places, where there may be no label because votes or ratings stand in for it."""
    roles = [role for role in CLIP_ROLES if role != "label" or not vote_columns(header, chosen)]
    columns = find_columns(table, header, chosen, ("audio",), roles)
    rated = [column_key(name) for name in (chosen.get("ratings") or "").split(",")]
    return {
        role: place
        for role, place in columns.items()
        if role != "label" or column_key(header[place]) not in rated
    }


def _row_number(clip: Clip) -> int:
    return int(clip.origin.rpartition(" ")[2])


def _check_same(first: Clip, clip: Clip, has_raters: bool) -> None:
    """Without a column of raters, two labels for one file more often mean that its spans were forgotten."""
    where = f"{clip.origin}: row {_row_number(first)} has the same audio"
    if replace(clip, label=first.label, votes=first.votes, ratings=first.ratings) != first:
        raise EmotoneError(
            f"{where}, with another speaker or split. Keep one, or add columns start and end if they are "
            "parts of it."
        )
    if clip != first and not has_raters:
        raise EmotoneError(
            f"{where}, with another label or rating. Add a column rater if they are different people's, or "
            "columns start and end if they are parts of it. Otherwise keep one."
        )


def _clip(
    values: Mapping[str, str], units: Mapping[str, int], files: cells.Files, origin: str, raters: RaterColumns
) -> Clip | None:
    """One row, whose label is "" if it gives only votes or ratings."""
    label, (votes, ratings) = cells.name(values.get("label", "")) or "", raters.read(values)
    if not (label or votes or ratings):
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
        votes,
        ratings,
    )
