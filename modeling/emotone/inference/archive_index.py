"""What an archive's rows do not show: the model that made them, and the very files that they are about."""

import hashlib
import json
import os
import stat
import unicodedata
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(slots=True)
class Tally:
    """The count and checksum of one file's rows, whatever their order and line endings."""

    rows: int = 0
    checksum: int = 0

    def add(self, line: bytes) -> None:
        self.rows += 1
        self.checksum += zlib.crc32(line.rstrip(b"\r\n"))


@dataclass(slots=True)
class Entry:
    name: str  # as the rows give it
    path: str  # absolute, and the same for every spelling
    status: list[int] | None = None
    digest: str | None = None
    tally: Tally = field(default_factory=Tally)

    def describes(self, path: str, status: list[int] | None) -> bool:
        """Whether that file holds what was scored. It is read only if it has been touched or copied since."""
        if not (status and self.status and self.digest) or status[0] != self.status[0]:
            return False
        return status == self.status or file_digest(path, status) == self.digest


class Index:
    """A hidden file of JSON lines: the model, and then an entry for each file, written before its rows."""

    def __init__(self, archive: Path) -> None:
        self.file = archive.with_name(f".{archive.name}.index")
        self._home = os.path.realpath(archive.parent)

    def read(self) -> tuple[dict[str, Any] | None, list[Entry]]:
        """What is torn or damaged is left out, so the rows that it vouched for are not trusted."""
        model, entries = None, []
        with suppress(FileNotFoundError, ValueError), self.file.open("rb") as lines:
            model = json.loads(lines.readline())
            for line in lines:
                with suppress(ValueError, TypeError):
                    name, path, status, digest, *tally = json.loads(line)
                    path = os.path.normpath(Path(self._home, path))
                    entries.append(Entry(name, path, status, digest, Tally(*tally)))
        return (model if isinstance(model, dict) else None), entries

    def lines(self, model: dict[str, Any], entries: Iterable[Entry]) -> Iterable[bytes]:
        yield json.dumps(model).encode() + b"\n"
        yield from map(self.line, entries)

    def line(self, entry: Entry) -> bytes:
        path = entry.path
        if not Path(entry.name).is_absolute():  # then a folder can move with its archive and its recordings
            with suppress(ValueError):  # on another of Windows's drives
                path = os.path.relpath(path, self._home)
        cells = [entry.name, path, entry.status, entry.digest, entry.tally.rows, entry.tally.checksum]
        return json.dumps(cells).encode() + b"\n"


class Places:
    """Entries by where their files are, however a path is spelled."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._real_folder = cache(os.path.realpath)
        self._entries: dict[str, list[Entry]] = {}
        for entry in entries:
            self.add(entry)

    def real_path(self, file: str) -> str:
        """Links to folders are followed. A link to a file has a name of its own, which gets its own rows."""
        return os.path.normpath(Path(self._real_folder(Path(file).parent), Path(file).name))

    def add(self, entry: Entry) -> None:
        self._entries.setdefault(_folded(entry.path), []).append(entry)

    def find(self, path: str) -> Entry | None:
        for entry in self._entries.get(_folded(path), ()):
            with suppress(OSError):
                if entry.path == path or Path(path).samefile(entry.path):
                    return entry
        return None


def file_status(path: str) -> list[int] | None:
    """The size, then the times, of which a write always changes one. None for a pipe or a missing file."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns] if stat.S_ISREG(status.st_mode) else None


def file_digest(path: str, status: list[int] | None) -> str | None:
    """None if the file cannot be read, or no longer has that status, as when it is still being recorded."""
    if status is None:
        return None
    try:
        with Path(path).open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()[:32]
    except OSError:
        return None
    return digest if file_status(path) == status else None


def _folded(path: str) -> str:
    """Windows and macOS ignore case, and macOS also how an accent is encoded."""
    return unicodedata.normalize("NFC", path).casefold()
