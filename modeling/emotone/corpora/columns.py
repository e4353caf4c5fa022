"""Which column of a user's table holds what."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from emotone.corpora.notices import some
from emotone.errors import EmotoneError

# The role's own name comes first, and wins over the others.
NAMES = {
    "audio": "audio path file filename file_name filepath file_path audio_path audio_file audio_filepath wav "
    "recording speech",
    "label": "label emotion emo labels class category",
    "speaker": "speaker speaker_id speaker_name spk spk_id actor actor_id client_id participant",
    "sex": "sex gender",
    "start": "start start_time begin onset offset",
    "end": "end end_time stop",
    "duration": "duration",
    "channel": "channel",
    "split": "split",
}
REQUIRED = ("audio", "label")
OPTIONS = ("audio", "label", "speaker")  # the roles that --ROLE-column names

Chosen = Mapping[str, str | None]  # role -> the column that the user named for it


def plain(text: str) -> str:
    """Text without the differences that nobody means: case, spacing, and the encoding of letters."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def is_header(cells: Sequence[str], chosen: Chosen) -> bool:
    return all(_candidates(role, cells, chosen) for role in REQUIRED)


def find_columns(table: str, header: Sequence[str], chosen: Chosen) -> dict[str, int]:
    """Each role's place in the header. `table` is the name for messages."""
    columns = {}
    for role in NAMES:
        places = _candidates(role, header, chosen)
        cure = f"Name it with --{role}-column." if role in OPTIONS else f"Call only one of them {role}."
        if len(places) > 1:
            raise EmotoneError(f"{table}: the {role} could be in {some([header[p] for p in places])}. {cure}")
        if places:
            columns[role] = places[0]
        elif role in REQUIRED or chosen.get(role):
            wanted = repr(chosen[role]) if chosen.get(role) else f"for the {role}"
            found = some([repr(cell[:40]) for cell in header if cell], 20) or "none"
            raise EmotoneError(f"{table} has no column {wanted}. Its columns are: {found}. {cure}")
    _check_times(table, header, columns)
    return columns


def _check_times(table: str, header: Sequence[str], columns: dict[str, int]) -> None:
    """Overlooking a span would train on whole recordings, in silence."""
    if "start" not in columns or "end" in columns:
        columns.pop("duration", None)
    for place, cell in enumerate(header):
        if (
            "start" not in columns
            and place not in columns.values()
            and re.match(r"start_?(ms|milli|sample|frame)", _key(cell))
        ):
            raise EmotoneError(
                f"{table}: {cell!r} is not in seconds. Give spans in seconds, as start and end."
            )
    if "start" in columns and not {"end", "duration"} & set(columns):
        raise EmotoneError(
            f"{table} has {header[columns['start']]!r}, but no column end or duration. Add one, or rename it."
        )


def _candidates(role: str, header: Sequence[str], chosen: Chosen) -> list[int]:
    if name := chosen.get(role):
        exact = [place for place, cell in enumerate(header) if cell == name]
        return exact or [place for place, cell in enumerate(header) if _key(cell) == _key(name)]
    taken = {_key(name) for name in chosen.values() if name}
    keys = {place: key for place, key in enumerate(map(_key, header)) if key not in taken}
    own = [place for place, key in keys.items() if key == role]
    return own or [place for place, key in keys.items() if key in NAMES[role].split()]


def _key(cell: str) -> str:
    """`Start time (s)` and `StartTime` are both `start_time`."""
    words = re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell)))
    return "_".join(words[:-1] if words[1:] and words[-1] in ("s", "sec", "secs", "seconds") else words)
