"""A results file that grows as recordings are scored, and that a later run takes up where it stopped."""

import csv
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError
from emotone.files import atomic
from emotone.inference.rows import CsvRows, Rows, csv_cell

JSON_START = b'{"file": '


class Archive:
    """The rows are the only record of progress, so the file can be moved, or edited by whole lines.

    `model` identifies the weights and their settings. The rows do not show it, so a hidden file keeps it.
    """

    def __init__(self, path: Path, rows: Rows, model: str) -> None:
        if path.exists() and not path.is_file():
            raise EmotoneError(f"{path} is a folder, a pipe or a device. Give --output a file's name.")
        path = path.resolve() if path.is_symlink() else path  # or a repair would replace the link
        self._path, self._rows, self._model = path, rows, model
        self._stamp = path.with_name(f".{path.name}.model")
        self._is_csv = isinstance(rows, CsvRows)

    def resume(self, files: list[str]) -> list[str]:
        """Make the file ready for more rows, and return the files that lack theirs. Failures are retried."""
        finished: set[str] = set()
        if self._path.exists() and self._path.stat().st_size:
            finished = self._repair({self._key(file) for file in files})
        if not self._path.exists() or not self._path.stat().st_size:
            with atomic(self._stamp) as draft:
                draft.write_text(self._model, encoding="utf-8")
            self.append(self._rows.header())
        return [file for file in files if self._key(file) not in finished]

    def append(self, text: str) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(text.encode())
        except OSError as error:
            raise EmotoneError(
                f"{self._path}: {error.strerror}. The rows so far are kept: mend that, and run the same "
                "command to go on."
            ) from error

    def _repair(self, wanted: set[str]) -> set[str]:
        """Drop the torn last line, and the rows of files that will be scored again."""
        finished, failed, last, whole_bytes = set[str](), set[str](), None, 0
        for line, row in self._read():
            whole_bytes += len(line)
            if row is not None:
                (failed if row.get("error") else finished).add(row["file"])
                last = row["file"]
        if finished and self._stamp.exists() and self._stamp.read_text(encoding="utf-8") != self._model:
            raise EmotoneError(f"{self._path} holds another model's results. Choose another --output.")
        # With several rows to a file, nothing shows whether the last file's were all written.
        if last is not None and (self._rows.split or (self._is_csv and self._rows.timeline)):
            failed.add(last)
        again = failed & wanted
        if again or whole_bytes < self._path.stat().st_size:
            with atomic(self._path) as draft, draft.open("wb") as kept:
                shutil.copymode(self._path, draft)
                kept.writelines(line for line, row in self._read() if row is None or row["file"] not in again)
        return finished - again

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
        if self._is_csv:
            cells = next(csv.reader([line.decode()]))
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


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
