"""Which column of a user's table holds what."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from emotone.errors import EmotoneError, some

# The role's own name comes first, and wins over the others.
NAMES = {
    "audio": "audio path file filename file_name filepath file_path audio_path audio_file audio_filepath wav "
    "recording speech",
    "label": "label emotion emo labels class category",
    "speaker": "speaker speaker_id speaker_name spk spk_id actor actor_id client_id participant",
    "sex": "sex gender",
    "start": "start start_time starttime time_start begin begin_time begintime onset onset_time offset "
    "offset_time tmin t_min xmin tstart t_start",
    "end": "end end_time endtime time_end stop stop_time tmax t_max xmax tend t_end",
    "duration": "duration",
    "file_offset": "file_offset",  # Raven counts its other times through a whole sequence of files
    "channel": "channel",
    "split": "split",
    "text": "text transcript transcription sentence utterance content words line",
}
# These can mean other things, so they count only where no name above is there. The earlier wins.
LAST_RESORTS = {
    "audio": "begin_path begin_file",
    "label": "annotation",
    "text": "annotation",
    "start": "from",
    "end": "to",
    "duration": "dur delta_time",
}
TIMES = ("start", "end", "duration", "file_offset")
# ELAN's `ss.msec` and `hh:mm:ss.ms` are seconds, and its `msec` is not.
PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "seconds", "ss_msec", "hh_mm_ss_ms", "hh_mm_ss", "mm_ss"), 1),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1000),
}
WITH_UNIT = re.compile(rf"(.+?)_(?:in_)?({'|'.join(PER_SECOND)})")
EDGE = re.compile(
    r"(^|_)(start|beg|begin|beginning|onset|offset|end|stop|finish|anfang|beginn|ende|d[ée]but|fin|inicio)"
    r"(s|ms|sec|time|sample|frame)?\d?(_|$)|^(from|to)(_|$)|_(from|to)$"
    r"|^(t|time|times|timestamps?|time_stamp|timecode|tc|position|span|interval)(_?(\d|in|out|range))?$"
)
NO_EDGE = re.compile(r"(^|_)(dur|duration|length|len|date|day|year|id|freq|frequency|hz|f0|pitch)(_|$)")
CLIP_ROLES = tuple(role for role in NAMES if role != "text")
REQUIRED = ("audio", "label")
OPTIONS = ("audio", "label", "speaker")  # the roles that --ROLE-column names

Chosen = Mapping[str, str | None]  # role -> the column that the user named for it


def plain(text: str) -> str:
    """Text without the differences that nobody means: case, spacing, and the encoding of letters."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def is_header(cells: Sequence[str], chosen: Chosen, required: Sequence[str] = REQUIRED) -> bool:
    return all(_candidates(role, cells, chosen) for role in required)


def find_columns(
    table: str,
    header: Sequence[str],
    chosen: Chosen,
    required: Sequence[str] = REQUIRED,
    roles: Sequence[str] = CLIP_ROLES,
) -> dict[str, int]:
    """Each role's place in the header. `table` is the name for messages."""
    columns: dict[str, int] = {}
    for role in roles:
        places = _candidates(role, header, chosen)
        if role == "start" and (pair := _onset_and_offset(header, places, chosen)):
            columns |= pair
            continue
        cure = (
            f"Name it with --{role}-column."
            if role in OPTIONS and "label" in roles
            else f"Call only one of them {role}."
        )
        if len(places) > 1:
            raise EmotoneError(f"{table}: the {role} could be in {some([header[p] for p in places])}. {cure}")
        if places:
            columns[role] = places[0]
        elif role in required or chosen.get(role):
            cure = cure.replace("only one", "one")
            wanted = repr(chosen[role]) if chosen.get(role) else f"for the {role}"
            found = some([repr(cell[:40]) for cell in header if cell], 20) or "none"
            raise EmotoneError(f"{table} has no column {wanted}. Its columns are: {found}. {cure}")
    _check_times(table, header, columns)
    return columns


def units_per_second(cell: str) -> int:
    """How many of a column's bare numbers make a second, by the unit in its header."""
    return PER_SECOND.get(_name_and_unit(cell)[1], 1)


def spare_columns(header: Sequence[str], columns: Mapping[str, int]) -> dict[int, bool]:
    """The unused columns that could hold a missing start or end, and whether the header says that they do."""
    if "start" in columns:
        return {}
    spare = {
        place: _name_and_unit(cell)
        for place, cell in enumerate(header)
        if place not in columns.values() and not NO_EDGE.search(_name_and_unit(cell)[0])
    }
    is_pair = sum(bool(unit) for _, unit in spare.values()) > 1  # one alone is likelier a length
    return {place: bool(EDGE.search(name) or (unit and is_pair)) for place, (name, unit) in spare.items()}


def _onset_and_offset(header: Sequence[str], places: list[int], chosen: Chosen) -> dict[str, int]:
    """An offset is where a clip starts, but beside an onset it is where it ends."""
    found = {_name_and_unit(header[place])[0].removesuffix("_time"): place for place in places}
    if len(places) == 2 and found.keys() == {"onset", "offset"} and not _candidates("end", header, chosen):
        return {"start": found["onset"], "end": found["offset"]}
    return {}


def _check_times(table: str, header: Sequence[str], columns: dict[str, int]) -> None:
    """Overlooking a span would train on whole recordings, in silence."""
    if "file_offset" in columns and "start" not in columns:
        columns["start"] = columns.pop("file_offset")
    for role, other in (("start", "end"), ("end", "start")):  # one alone says who called, or was called
        if role in columns and column_key(header[columns[role]]) in ("from", "to") and other not in columns:
            del columns[role]
    if "start" not in columns and {"end", "duration"} <= set(columns):
        raise EmotoneError(f"{table} has an end and a duration, but no column start. Add one.")
    if "start" not in columns or "end" in columns:
        columns.pop("duration", None)
    if "start" in columns and not {"end", "duration"} & set(columns):
        raise EmotoneError(
            f"{table} has {header[columns['start']]!r}, but no column end or duration. Add one, or rename it."
        )


def _candidates(role: str, header: Sequence[str], chosen: Chosen) -> list[int]:
    if name := chosen.get(role):
        exact = [place for place, cell in enumerate(header) if cell == name]
        return exact or [place for place, cell in enumerate(header) if column_key(cell) == column_key(name)]
    taken = {column_key(name) for name in chosen.values() if name}
    keys = {
        place: _name_and_unit(cell)[0] if role in TIMES else column_key(cell)
        for place, cell in enumerate(header)
        if column_key(cell) not in taken
    }
    for names in ([role], NAMES[role].split(), *([name] for name in LAST_RESORTS.get(role, "").split())):
        if places := [place for place, key in keys.items() if key in names]:
            # ELAN writes one time in as many units as were ticked.
            spelled = {_name_and_unit(header[place]) for place in places}
            same = role in TIMES and len(spelled) == len(places) and len({name for name, _ in spelled}) == 1
            return places[:1] if same else places
    return []


def column_key(cell: str) -> str:
    """`File Name`, `FileName` and `File name(s)` are all `file_name`."""
    name, unit = _name_and_unit(cell)
    return name if unit in ("", "s") else f"{name}_{unit}"


def _name_and_unit(cell: str) -> tuple[str, str]:
    """`Start time (ms)` and `startTimeMs` are both `start_time`, in `ms`."""
    words = "_".join(re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell))))
    return (match[1], match[2]) if (match := WITH_UNIT.fullmatch(words)) else (words, "")
