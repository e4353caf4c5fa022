"""Which spans belong to which recording."""

import hashlib
import operator
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

from emotone.annotations.spans import READERS, Span, as_spans, load_spans
from emotone.audio.inputs import EXTENSIONS
from emotone.errors import EmotoneError, some


class SpanSource:
    """A list or a file of spans, or a folder of files. `several` says that several recordings will ask."""

    def __init__(self, spans: "str | os.PathLike[str] | Iterable[Any]", several: bool) -> None:
        self._several, self._name = several, "the list of spans"
        self._files: dict[str, list[Path]] | None = None
        self._named: dict[str | None, list[Span]] = defaultdict(list)
        if isinstance(spans, str | os.PathLike):
            path = Path(spans).expanduser()
            self._name = str(path)
            if path.is_dir():
                self._files = _by_stem(
                    file for file in sorted(path.rglob("[!.]*")) if file.suffix.lower() in READERS
                )
                return
            listed = load_spans(path)
        elif isinstance(spans, Iterable):
            listed = as_spans(spans)
        else:
            raise EmotoneError(
                f"spans is a {type(spans).__name__}. Give a file, a folder, or a list of (start, end)."
            )
        for span in listed:
            self._named[span.recording].append(span)
        self._recordings = _by_stem(Path(name) for name in self._named if name)
        if several and not self._recordings:
            raise EmotoneError(
                f"{self._name} does not say which recording it is for, and several were given. Give one, or "
                "give a folder in which each recording has a file of spans with its own name."
            )

    def of(self, recording: str | None) -> list[Span]:
        if self._files is None and len(self._named) <= 1 and not self._several:
            return next(iter(self._named.values()), [])
        if recording is None:
            raise EmotoneError(
                f"{self._name} has spans for several recordings. Give the recording as a path."
            )
        if self._files is None:
            if recording in self._named:
                return self._named[recording]
            return self._named[str(self._closest(recording, self._recordings)[0])]
        preference = list(READERS)
        file = min(
            self._closest(recording, self._files), key=lambda file: preference.index(file.suffix.lower())
        )
        return SpanSource(file, several=False).of(recording)

    def digest(self, recording: str) -> str:
        """It changes when the recording's spans do."""
        try:
            spans = [span._replace(recording=None) for span in self.of(recording)]
        except EmotoneError:
            return ""
        return hashlib.sha256(repr(spans).encode(errors="backslashreplace")).hexdigest()[:16]

    def _closest(self, recording: str, by_stem: dict[str, list[Path]]) -> list[Path]:
        """Those of the recording's name whose folders' names agree with its own for longest."""
        path = Path(recording)
        if not (namesakes := by_stem.get(_stem(path), []) + by_stem.get(_folded(path.name), [])):
            raise EmotoneError(
                f"{recording}: {self._name} has no spans under the name {path.stem}. Add them."
            )

        def agreement(other: Path) -> int:
            ours, theirs = (each.absolute().parent.parts[::-1] for each in (path, other))
            return sum(1 for _ in takewhile(bool, map(operator.eq, ours, theirs)))

        best = max(map(agreement, namesakes))
        closest = [each for each in namesakes if agreement(each) == best]
        if len({each.parent for each in closest}) > 1:
            raise EmotoneError(
                f"{recording}: its spans could be those of {some(closest)}. Keep them in folders that are "
                "named as the recordings' are."
            )
        return closest


Spans = str | os.PathLike[str] | Iterable[Any] | SpanSource


def _by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in paths:
        found[_stem(path)].append(path)
    return found


def _stem(path: Path) -> str:
    """An RTTM names a recording without its extension, and that name may hold a point of its own."""
    return _folded(path.stem if path.suffix.lower() in {*EXTENSIONS, *READERS} else path.name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name)
