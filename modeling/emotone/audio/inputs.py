"""Telling one recording from many, and finding the recordings in a folder."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from emotone.audio.recording import AudioInput
from emotone.errors import EmotoneError

ENDINGS = """
.3g2 .3ga .3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .asf .au .avi .awb .caf .flac .flv .gsm .m2ts .m4a .m4b
.m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .oga .ogg .ogv .opus .qta .rf64 .sph .spx .w64
.wav .wave .weba .webm .wma .wmv .wv
"""
EXTENSIONS = frozenset(ENDINGS.split())
# What often lies beside every recording. Looking into one can take longer than scoring a clip.
SIDECAR_ENDINGS = (
    ".csv .jpg .json .lab .npy .npz .pkl .png .pt .rttm .safetensors .srt .textgrid .txt .vtt .xml"
)
SIDECARS = frozenset(SIDECAR_ENDINGS.split())


def find_audio(folder: str | os.PathLike[str], list_unreadable: bool = False) -> list[Path]:
    """Every recording under a folder, sorted. Hidden files and `__MACOSX` are not audio.

    With `list_unreadable`, a folder that cannot be read is listed too, to fail alone when it is opened.
    """
    return search_folder(folder, list_unreadable)[0]


def search_folder(
    folder: str | os.PathLike[str], list_unreadable: bool = False
) -> tuple[list[Path], list[Path]]:
    """The recordings, as `find_audio` gives them, and the other files."""
    found: list[Path] = []
    others: list[Path] = []
    seen: set[str] = set()
    on_error = (lambda error: found.append(Path(error.filename))) if list_unreadable else _refuse
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            (found if _is_recording(path) else others).append(path)
    return sorted(found), sorted(others)


def _is_recording(path: Path) -> bool:
    """A usual extension is enough, so that a damaged recording is reported. Other files are looked into."""
    if (ending := path.suffix.lower()) in EXTENSIONS or ending in SIDECARS:
        return ending in EXTENSIONS
    from emotone.audio.decoding import has_audio  # PyAV takes a while to load

    return has_audio(path)


def _refuse(error: OSError) -> None:
    raise EmotoneError(f"{error.filename}: {error.strerror}. Check the folder and its permissions.")


def several(inputs: Any) -> Iterable[AudioInput] | None:
    """The recordings in a list, folder, column or generator; `None` if `inputs` is one recording."""
    if isinstance(inputs, str | os.PathLike):
        if not os.fspath(inputs) or not os.path.isdir(inputs):  # noqa: PTH112 (Path's raises on a bad name)
            return None
        if not (found := find_audio(inputs, list_unreadable=True)):
            raise EmotoneError(f"{Path(inputs)}: there are no recordings in this folder. Check the path.")
        return found
    if hasattr(inputs, "dtype"):
        return inputs if getattr(inputs.dtype, "kind", "f") in "OUST" else None
    if isinstance(inputs, bytes | bytearray | memoryview | Mapping) or hasattr(inputs, "read"):
        return None
    if isinstance(inputs, list | tuple) and any(isinstance(item, Real) for item in inputs[:2]):
        return None  # samples, or an array with its rate
    return inputs if isinstance(inputs, Iterable) or hasattr(inputs, "__len__") else None
