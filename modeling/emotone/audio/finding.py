"""The recordings in a folder."""

import os
from pathlib import Path

from emotone.errors import EmotoneError

ENDINGS = """
.3g2 .3ga .3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .asf .au .avi .awb .caf .flac .flv .gsm .m2ts .m4a .m4b
.m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .oga .ogg .ogv .opus .qta .rf64 .sph .spx .w64
.wav .wave .weba .webm .wma .wmv .wv
"""
EXTENSIONS = frozenset(ENDINGS.split())


def find_audio(folder: str | os.PathLike[str], list_unreadable: bool = False) -> list[Path]:
    """Every recording under a folder, sorted. Hidden files and `__MACOSX` are not audio.

    With `list_unreadable`, a folder that cannot be read is listed too, to fail alone when it is opened.
    """
    found: list[Path] = []
    seen: set[str] = set()
    on_error = (lambda error: found.append(Path(error.filename))) if list_unreadable else _refuse
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in EXTENSIONS)
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise EmotoneError(f"{error.filename}: {error.strerror}. Check the folder and its permissions.")
