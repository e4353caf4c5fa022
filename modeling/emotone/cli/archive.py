"""A results file that grows as recordings are scored, and that a later run takes up where it stopped.

A hidden index beside it holds what the rows do not show: the model, and the very files that they are about.
"""

import csv
import json
import os
import shutil
import stat
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emotone.annotations.rows import CsvRows, Rows, csv_cell
from emotone.annotations.span_sources import SpanSource
from emotone.errors import EmotoneError
from emotone.files import atomic, file_sha256
from emotone.results import Outcome

JSON_START = b'{"file": '


@dataclass(slots=True)
class Checksum:
    """The count and checksum of one file's rows, whatever their order and line endings."""

    rows: int = 0
    crc: int = 0

    def add(self, line: bytes) -> None:
        self.rows += 1
        self.crc += zlib.crc32(line.rstrip(b"\r\n"))


@dataclass(slots=True)
class Entry:
    name: str  # as the rows give it
    path: str  # absolute, and the same for every spelling
    status: list[int] | None = None
    digest: str | None = None
    checksum: Checksum = field(default_factory=Checksum)
    spans: str = ""  # their digest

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
                    name, path, status, digest, rows, crc, spans = json.loads(line)
                    path = os.path.normpath(Path(self._home, path))
                    entries.append(Entry(name, path, status, digest, Checksum(rows, crc), spans))
        return (model if isinstance(model, dict) else None), entries

    def lines(self, model: dict[str, Any], entries: Iterable[Entry]) -> Iterable[bytes]:
        yield json.dumps(model).encode() + b"\n"
        yield from map(self.line, entries)

    def line(self, entry: Entry) -> bytes:
        path = entry.path
        if not Path(entry.name).is_absolute():  # then a folder can move with its archive and its recordings
            with suppress(ValueError):  # on another of Windows's drives
                path = os.path.relpath(path, self._home)
        cells = [entry.name, path, entry.status, entry.digest, entry.checksum.rows, entry.checksum.crc]
        return json.dumps([*cells, entry.spans]).encode() + b"\n"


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
        digest = file_sha256(Path(path))[:32]
    except OSError:
        return None
    return digest if file_status(path) == status else None


def _folded(path: str) -> str:
    """Windows and macOS ignore case, and macOS also how an accent is encoded."""
    return unicodedata.normalize("NFC", path).casefold()


class Archive:
    """Holds one model's rows, once for each file, as that file was when it was last given.

    `model` has the model's `name`, for messages, and its `identity`: whatever can change an answer.
    """

    def __init__(
        self, path: Path, rows: Rows, model: dict[str, Any], spans: SpanSource | None = None
    ) -> None:
        if path.exists() and not path.is_file():
            raise EmotoneError(f"{path} is a folder, a pipe or a device. Give --output a file's name.")
        path = path.resolve() if path.is_symlink() else path  # or a repair would replace the link
        self._path, self._rows, self._model, self._spans = path, rows, model, spans
        self._index, self._is_csv = Index(path), isinstance(rows, CsvRows)
        self._waiting: dict[str, Entry] = {}
        self.replaced_rows = path.with_name(f"{path.name}.replaced")
        self.done = self.replaced = 0  # counts of files

    @contextmanager
    def resume(self, files: list[str]) -> Iterator[list[str]]:
        """Keep other runs out, make the file ready for more rows, and give the files that need theirs."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._path.with_name(f".{self._path.name}.lock")).acquire(blocking=False)
        except Timeout:
            raise EmotoneError(
                f"{self._path} is being written by another run. Wait for it, or choose another --output."
            ) from None
        with held:
            self._prepare(files)
            yield list(self._waiting)

    def write(self, file: str, outcome: Outcome) -> None:
        entry = self._waiting.pop(file)
        text = self._rows.outcome(entry.name, outcome).encode()
        for line in text.splitlines():
            entry.checksum.add(line)
        if not isinstance(outcome, EmotoneError):
            entry.digest = file_digest(entry.path, entry.status)
        self._append(self._index.file, [self._index.line(entry)])
        self._append(self._path, [text])

    def _prepare(self, files: list[str]) -> None:
        """Nothing is written until it is known that the archive can be resumed."""
        found, failed, is_whole = self._survey()
        finished = found.keys() - failed
        model, listed = self._index.read()
        if finished:
            self._check_model(model)
        entries = {key: entry for entry in listed if (key := self._key(entry.name)) in found}
        foreign = {key for key in finished if not _wrote(entries.get(key), found[key])}
        outdated = set[str]()
        for key, (file, entry) in _match(files, entries, self._key).items():
            status, earlier = file_status(entry.path), entries.get(key)
            is_current = earlier is not None and key not in foreign and earlier.describes(entry.path, status)
            spans = self._spans.digest(file) if self._spans else ""
            is_current = is_current and earlier is not None and earlier.spans == spans
            has_gone = not os.access(entry.path, os.R_OK)
            if key in finished and (has_gone or (is_current and entry.checksum == found[key])):
                entries[key] = entry
                entry.status = status if is_current else entry.status
                self.done += 1
                continue
            if key in finished and not is_current:
                outdated.add(key)
            self._waiting[file] = Entry(entry.name, entry.path, status, spans=spans)
        if unexplained := foreign - outdated:
            raise EmotoneError(
                f"{self._path}: the rows for {min(unexplained)} were edited or come from elsewhere, so their "
                "model is not known. Delete them, or choose another --output."
            )
        # A folder that could not be listed has an error of its own, which no file's rows would replace.
        mended = {key for key in failed if key in entries and Path(entries[key].path).is_dir()}
        dropped = found.keys() & {*mended, *(self._key(entry.name) for entry in self._waiting.values())}
        if outdated:
            self._append(self.replaced_rows, self._lines_of(outdated, not self.replaced_rows.exists()))
            self.replaced = len(outdated)
        if dropped or not is_whole:
            self._rewrite(self._path, self._lines_of(found.keys() - dropped))
        if not self._path.exists() or not self._path.stat().st_size:
            self._append(self._path, [self._rows.header().encode()])
        kept = (entry for key, entry in entries.items() if key not in dropped)
        self._rewrite(self._index.file, self._index.lines(self._model, kept))

    def _survey(self) -> tuple[dict[str, Checksum], set[str], bool]:
        """Each file's rows, the files that failed, and whether the last line is whole."""
        found: dict[str, Checksum] = defaultdict(Checksum)
        succeeded, whole_bytes = set[str](), 0
        if not self._path.exists():
            return {}, set(), True
        for line, row in self._read():
            whole_bytes += len(line)
            if row is not None:
                found[row["file"]].add(line)
                if not row.get("error"):
                    succeeded.add(row["file"])
        return dict(found), found.keys() - succeeded, whole_bytes == self._path.stat().st_size

    def _check_model(self, model: dict[str, Any] | None) -> None:
        if model is None:
            raise EmotoneError(
                f"{self._path} has rows, but there is no {self._index.file.name} beside it to say which "
                "model and recordings they are from. It was moved without that file, or written by an "
                "earlier emotone. It is left as it is. Choose another --output."
            )
        if model.get("identity") != self._model["identity"]:
            raise EmotoneError(
                f"{self._path} holds the results of other weights, another precision or other options: "
                f"those of {model.get('name')} when it was written. Choose another --output, or give that "
                "model, with the same --baseline and --min-score."
            )

    def _lines_of(self, files: set[str], with_header: bool = True) -> Iterator[bytes]:
        return (line for line, row in self._read() if (with_header if row is None else row["file"] in files))

    def _append(self, path: Path, lines: Iterable[bytes]) -> None:
        try:
            if not path.exists():
                self._rewrite(path, [])
            with path.open("ab") as file:
                file.writelines(lines)
        except OSError as error:
            raise EmotoneError(
                f"{path}: {error.strerror}. The rows so far are kept: mend that, and run the same "
                "command to go on."
            ) from error

    def _rewrite(self, path: Path, lines: Iterable[bytes]) -> None:
        with atomic(path) as draft, draft.open("wb") as file:
            if self._path.exists():  # the files beside an archive are as private as it is
                shutil.copymode(self._path, draft)
            file.writelines(lines)

    def _read(self) -> Iterator[tuple[bytes, dict[str, Any] | None]]:
        """Each whole line with its row. Anything that this run would not have written is refused."""
        header = self._rows.header().encode()
        with self._path.open("rb") as lines:
            for number, line in enumerate(lines):
                is_header = self._is_csv and number == 0
                try:
                    if not line.endswith(b"\n"):
                        start = header if is_header else b"" if self._is_csv else JSON_START
                        _require(
                            start.startswith(line[: len(start)])
                            and not (is_header and len(line) > len(start))
                        )
                    elif is_header:
                        _require(line == header)
                        yield line, None
                    else:
                        yield line, self._parse(line)
                except (ValueError, KeyError, TypeError, IndexError, csv.Error) as error:
                    raise EmotoneError(
                        f"{self._path} exists, and its line {number + 1} is not a result of this model and "
                        "these options. Choose another --output."
                    ) from error

    def _parse(self, line: bytes) -> dict[str, Any]:
        if isinstance(self._rows, CsvRows):
            cells = next(csv.reader([line.decode()], delimiter=self._rows.separator))
            return {"file": cells[0], "error": cells[-1]}
        _require(line.startswith(JSON_START))
        row: dict[str, Any] = json.loads(line)
        _require(isinstance(row["file"], str))
        if "error" not in row:
            _require(list(row["scores"]) == self._rows.labels)
            _require(("segments" in row, "channel" in row) == (self._rows.timeline, self._rows.split))
        return row

    def _key(self, file: str) -> str:
        return csv_cell(file) if self._is_csv else file


def _match(
    files: list[str], entries: Mapping[str, Entry], key: Callable[[str], str]
) -> dict[str, tuple[str, Entry]]:
    """Each distinct file with its entry, old or new, by the name that its rows have."""
    places, named = Places(entries.values()), dict(entries)
    matches: dict[str, tuple[str, Entry]] = {}
    for file in files:
        path = places.real_path(file)
        if (entry := places.find(path)) is None:
            name = file
            if (namesake := named.get(key(file))) and not _has_moved(namesake, path):
                name = path  # the same name in another folder
            entry = named.setdefault(key(name), Entry(name, path))
            entry.path = path
            places.add(entry)
        matches.setdefault(key(entry.name), (file, entry))
    return matches


def _has_moved(entry: Entry, path: str) -> bool:
    return not os.path.lexists(entry.path) and entry.describes(path, file_status(path))


def _wrote(entry: Entry | None, found: Checksum) -> bool:
    """Whether these are the rows that the entry was made for, or what a kill left of them."""
    return entry is not None and (found == entry.checksum or found.rows < entry.checksum.rows)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
