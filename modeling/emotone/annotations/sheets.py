"""The cells of a CSV, TSV, JSONL or xlsx file, as text, with the row numbers that its owner sees."""

import csv
import io
import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from emotone.errors import EmotoneError, needs_extra, notify

Row = tuple[int, list[str]]
Sheet = Iterator[Row]

SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")
TEXT_SUFFIXES = (".txt", ".table")  # what Excel, ELAN, Raven and Praat call tables with tabs
# A few accents cannot tell code pages apart, so there is one: Excel's for Western languages.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
SEPARATORS = ",;\t"
MAX_BYTES = 256 * 2**20  # for a workbook, once unpacked
MAX_ROWS = 2**20  # as many as Excel allows
MAX_COLUMNS = 1024
MAX_LINE_LENGTH = 2**20
MAX_UPLOADED_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Upload:
    """A file that came from someone else and is held in memory. No name in it leads to the disk."""

    name: str
    content: bytes = field(repr=False)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def __str__(self) -> str:
        return self.name


Document = Path | Upload


def readings(file: Document) -> Iterator[Sheet]:
    """The ways to read a file: once for each separator, or for each visible sheet. The header decides."""
    suffix = file.suffix.lower()
    if suffix == ".xlsx":
        yield from _workbook(file)
        return
    text = read_text(file)
    _check_rows(file, text.count("\n"))
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise EmotoneError(
            f"{file} has a line of over {MAX_LINE_LENGTH:,} characters. Write one clip on each line."
        )
    if suffix == ".jsonl":
        yield _json_lines(file, lines)
    else:
        yield from (_separated(file, lines, separator) for separator in SEPARATORS)


def read_text(file: Document) -> str:
    import chardet  # most commands read no text, and need not wait for it

    content = _read_bytes(file)
    encoding = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=ENCODINGS)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8-sig").read()
    except UnicodeError as error:
        raise EmotoneError(f"{file} is not text in a known encoding. Save it as UTF-8.") from error
    if encoding and not (encoding.lower().startswith("utf") or text.isascii()):
        notify(f"{file}: the text is read as {encoding}. If names look wrong, save it as UTF-8.")
    return text


def _read_bytes(file: Document) -> bytes:
    if isinstance(file, Upload):
        _check_size(file, len(file.content))
        return file.content
    try:
        _check_size(file, file.stat().st_size)
        return file.read_bytes()
    except OSError as error:
        raise EmotoneError(f"{file}: {error.strerror}. Check the path and its permissions.") from error


def as_text(value: object) -> str:
    """A cell as it would be typed: a spreadsheet's 7.0 is 7, and an absent value is empty."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _separated(file: Document, lines: list[str], separator: str) -> Sheet:
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield _row(file, number, cells)
    except csv.Error as error:
        raise EmotoneError(
            f"{file}, row {number + 1}: a quote is unclosed or out of place, or a cell is huge ({error}). "
            "Mend the row, or save the table again from a spreadsheet."
        ) from error


def _json_lines(file: Document, lines: list[str]) -> Sheet:
    records = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            records[number] = record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise EmotoneError(
                f"{file}, row {number}: this is not a JSON object. Write one whole object on each line."
            )
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    if len(names) > MAX_COLUMNS:
        raise EmotoneError(
            f"{file} has more than {MAX_COLUMNS:,} different keys. Keep those that describe the clips."
        )
    yield 0, names
    for number, record in records.items():
        yield number, [as_text(record.get(name)) for name in names]


def _workbook(file: Document) -> Iterator[Sheet]:
    with needs_extra("train", f"Reading {file}"):
        from openpyxl import load_workbook

    content = _read_bytes(file)
    with _unless_damaged(file):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(file, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs record a wrong size
            yield _cells(file, sheet.iter_rows(values_only=True))


def _cells(file: Document, rows: Iterable[tuple[object, ...]]) -> Sheet:
    with _unless_damaged(file):
        for number, values in enumerate(rows, 1):
            _check_rows(file, number)
            yield _row(file, number, values)


def _row(file: Document, number: int, values: Sequence[object]) -> Row:
    if any(values[MAX_COLUMNS:]):
        raise EmotoneError(
            f"{file}, row {number}: more than {MAX_COLUMNS:,} columns. Remove those not needed."
        )
    return number, [as_text(value) for value in values[:MAX_COLUMNS]]


@contextmanager
def _unless_damaged(file: Document) -> Iterator[None]:
    try:
        yield
    except EmotoneError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise EmotoneError(
            f"{file} is not a whole xlsx workbook ({error}). Save it again, or as CSV."
        ) from error


def _check_size(file: Document, size: int) -> None:
    if size > (limit := MAX_UPLOADED_BYTES if isinstance(file, Upload) else MAX_BYTES):
        raise EmotoneError(
            f"{file} holds more than {limit >> 20} MiB. Remove the columns that are not needed."
        )


def _check_rows(file: Document, count: int) -> None:
    if count > MAX_ROWS:
        raise EmotoneError(f"{file} has more than {MAX_ROWS:,} rows. Use a part of it.")
