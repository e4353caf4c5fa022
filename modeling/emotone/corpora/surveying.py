"""The audio behind a clip table. A recording is decoded once, however many clips it holds."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from emotone.audio import SAMPLING_RATE, read_spans
from emotone.corpora.table import Span, column, take
from emotone.errors import EmotoneError
from emotone.files import cache_folder

Surveyed = tuple[float, str]  # duration, digest
CLIPS_PER_COMMIT = 500
DECODING = 2  # raised when some files begin to give other samples, so that none is remembered wrongly


def waveforms(table: Dataset) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Each row's index and 16 kHz waveform, recording by recording."""
    for path, spans in _recordings(table).items():
        yield from zip(spans, read_spans(Path(path), list(spans.values())), strict=True)


def survey(table: Dataset) -> tuple[Dataset, list[str]]:
    """The readable clips, with a `duration` and a `digest` of their samples; and messages about the rest."""
    if "digest" in table.column_names:
        return table, []
    found: dict[int, Surveyed] = {}
    problems: list[str] = []
    console = Console(stderr=True)
    recordings = _recordings(table).items()
    with _memory() as memory:
        for path, spans in track(
            recordings, "Reading audio", console=console, transient=True, disable=not console.is_terminal
        ):
            try:
                found.update(zip(spans, memory.measure(Path(path), list(spans.values())), strict=True))
            except EmotoneError as error:
                problems.append(str(error))
    rows = sorted(found)
    table = take(table, rows).add_column("duration", np.array([found[row][0] for row in rows], np.float64))
    return table.add_column("digest", np.array([found[row][1] for row in rows], str)), problems


def _recordings(table: Dataset) -> dict[str, dict[int, Span]]:
    spans = zip(column(table, "start"), column(table, "end"), column(table, "channel"), strict=True)
    recordings: dict[str, dict[int, Span]] = defaultdict(dict)
    for row, (audio, span) in enumerate(zip(column(table, "audio"), spans, strict=True)):
        recordings[audio["path"]][row] = span
    return recordings


class _Memory:
    """Measurements on disk, by the file's path, size and time of change."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.execute(
            "CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, duration REAL, digest TEXT)"
        )
        self.database = database
        self.unsaved: list[tuple[str, float, str]] = []

    def measure(self, path: Path, spans: list[Span]) -> list[Surveyed]:
        try:
            status = path.stat()
        except OSError as error:
            raise EmotoneError(f"{path}: {error.strerror}. Restore the file, or correct its name.") from error
        keys = [
            json.dumps([DECODING, str(path), status.st_size, status.st_mtime_ns, *span]) for span in spans
        ]
        query = "SELECT duration, digest FROM clips WHERE key = ?"
        measurements: list[Surveyed] = [self.database.execute(query, (key,)).fetchone() for key in keys]
        if not all(measurements):
            measurements = [
                (len(waveform) / SAMPLING_RATE, hashlib.sha256(waveform.tobytes()).hexdigest()[:32])
                for waveform in read_spans(path, spans)
            ]
            self.unsaved += [(key, *measured) for key, measured in zip(keys, measurements, strict=True)]
        if len(self.unsaved) >= CLIPS_PER_COMMIT:
            self.save()
        return measurements

    def save(self) -> None:
        # In short transactions, so that runs side by side do not lock each other out.
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO clips VALUES (?, ?, ?)", self.unsaved)
        self.unsaved.clear()


@contextmanager
def _memory() -> Iterator[_Memory]:
    file = cache_folder("survey") / "clips.sqlite"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=60)) as database:
            memory = _Memory(database)
            yield memory
            memory.save()
    except (OSError, sqlite3.Error) as error:
        raise EmotoneError(
            f"{file}: the cache cannot be used ({error}). Check the free space, delete it, "
            "or set EMOTONE_CACHE to another folder."
        ) from error
