"""What one cell of a user's table means. Each function raises `ValueError` with the cause and the cure."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from emotone.annotations.columns import plain
from emotone.audio.inputs import EXTENSIONS

FORMULA_ERRORS = ("#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#spill!")
ABSENT = frozenset({"", "-", "?", "n/a", "#n/a", "na", "nan", "null"})
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SEXES = {"f": "female", "female": "female", "woman": "female", "m": "male", "male": "male", "man": "male"}
NUMBER = r"(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d\d?)?"
GROUPED = re.compile(r"\d{1,3}([ .,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,200.5 and 1.200,5 and 1 200,5
BARE_TIME = re.compile(rf"({NUMBER}) ?(s|ms)?")
# Days, hours, minutes and seconds: on a clock, which pandas and Python put days before, or by ISO 8601.
CLOCK_TIME = re.compile(rf"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):({NUMBER}) ?s?")
ISO_TIME = re.compile(rf"p(?:(\d+)d)?t(?=\d)(?:(\d+)h)?(?:(\d+)m)?(?:({NUMBER})s)?")
# Also what `seconds` cannot read: frames after a third colon, counts of samples, and two times in one cell.
ROUGH_TIME = r"\d{1,9}(?:[:.,]\d+){0,4} ?(?:s|ms)?"
ROUGH_SPAN = re.compile(rf"[\[(]?{ROUGH_TIME}(?: ?(?:-|\u2013|-->|to|,|;) ?{ROUGH_TIME})?[\])]?")
MAX_TIME_LENGTH = 64
MAX_SECONDS = 1e7
MAX_NAME_LENGTH = 200


def name(cell: str) -> str | None:
    """A label or a speaker."""
    text = plain(cell).rstrip(". ")
    if len(text) > MAX_NAME_LENGTH or not text.replace("\u200c", "").replace("\u200d", "").isprintable():
        raise ValueError(f"{cell[:40]!r} is too long for a name, or has hidden characters. Type it again.")
    return None if text in ABSENT or text in FORMULA_ERRORS else text


def label(text: str) -> str:
    """`no voice` would otherwise become an emotion, beside the model's own `no_voice`."""
    return "no_voice" if re.fullmatch("no[ -]?voice", text) else text


def speaker(cell: str) -> str | None:
    return None if plain(cell) in ("unknown", "none") else name(cell)


class Files:
    """Finds the file that a cell names. Paths start from `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._recordings: dict[Path, dict[str, list[str]]] = {}

    def find(self, cell: str) -> str:
        """A file that is not there keeps its path as written, and is reported when it is read."""
        paths = _spellings(cell, self.folder)
        if len(paths) == 1 and Path(paths[0]).suffix.lower() in EXTENSIONS:
            return paths[0]
        if found := next(filter(os.path.isfile, paths), None):
            return found
        for path in map(Path, paths):
            names = self._by_stem(path.parent).get(path.name, [])
            if len(names) > 1:
                raise ValueError(f"{cell[:80]!r} could be {' or '.join(names)}. Write its extension.")
            if names:
                return str(path.parent / names[0])
        return paths[0]

    def _by_stem(self, folder: Path) -> dict[str, list[str]]:
        """A folder's recordings by their names without an extension. Each folder is listed once."""
        if folder not in self._recordings:
            self._recordings[folder] = defaultdict(list)
            for name in sorted(next(os.walk(folder), ("", [], []))[2]):
                if (file := Path(name)).suffix.lower() in EXTENSIONS:
                    self._recordings[folder][file.stem].append(name)
        return self._recordings[folder]


def _spellings(cell: str, folder: Path) -> list[str]:
    if "://" in cell:
        raise ValueError(
            f"{cell[:80]!r} is an address, and those are never fetched. Download it, and give its path."
        )
    if re.search(r"[\0\n\ud800-\udfff]", cell):
        raise ValueError(f"{cell[:80]!r} is not a path. Give one file in each row.")
    # Windows' "Copy as path" adds the quotes.
    written = re.sub(r'^"(.+)"$', r"\1", cell).replace("\\", "/")
    if written.startswith("~/"):
        folder, written = Path.home(), written[2:]
    # A Mac stores an accent apart from its letter, and Linux takes that for another name.
    spellings = (written, unicodedata.normalize("NFD", written), unicodedata.normalize("NFC", written))
    return [os.path.normpath(folder / spelling) for spelling in dict.fromkeys(spellings)]


def seconds(cell: str, per_second: int = 1) -> float | None:
    """From 83.5, 83,5, 1:23.5, 0 days 00:01:23.5 or PT1M23.5S. `per_second` is for a bare number."""
    text = plain(cell)
    if text in ABSENT:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"{cell!r} could have a decimal comma or a thousands comma. Write times with a point."
        )
    if match := GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    total = math.inf
    if match := BARE_TIME.fullmatch(text):
        total = float(match[1].replace(",", ".")) / {"s": 1, "ms": 1000}.get(match[2], per_second)
    elif match := CLOCK_TIME.fullmatch(text) or ISO_TIME.fullmatch(text):
        days, hours, minutes, rest = (float(part.replace(",", ".")) for part in match.groups("0"))
        total = (days * 24 + hours) * 3600 + minutes * 60 + rest
    if total < MAX_SECONDS:
        return total
    raise ValueError(
        f"{cell[:40]!r} is not a time in a recording. Write seconds from its start, as 83.5 or 1:23.5; "
        "if the column means something else, rename it."
    )


def looks_like_time(cell: str) -> bool:
    """Whether a cell could be a place in a recording, in any unit. Dates and words could not."""
    forms = (BARE_TIME, CLOCK_TIME, ISO_TIME, ROUGH_SPAN)
    text = plain(cell[:MAX_TIME_LENGTH])
    return not re.match(r"\d{10}|\d\d?\.\d\d?\.\d{4}$", text) and any(form.fullmatch(text) for form in forms)


def channel(cell: str) -> int | None:
    text = {"left": "1", "right": "2"}.get(plain(cell), plain(cell))
    if text in ABSENT:
        return None
    if not (match := re.fullmatch(r"0*([1-9]\d?)([.,]0*)?", text)):
        raise ValueError(
            f"{cell[:40]!r} is not an audio channel. They count from 1; "
            "if the column means something else, rename it."
        )
    return int(match[1])


def split(cell: str) -> str:
    if (text := plain(cell)) in ABSENT:
        return "train"
    if text not in SPLIT_NAMES:
        raise ValueError(f"{cell[:40]!r} is not a split. Write train, validation or test.")
    return SPLIT_NAMES[text]
