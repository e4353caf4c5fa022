"""Finding the table in a user's file, and reading its rows by what each column is for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

from emotone.annotations import cells
from emotone.annotations.columns import REQUIRED, TIMES, Chosen, is_header, spare_columns, units_per_second
from emotone.annotations.sheets import Document, Row, Sheet, readings
from emotone.errors import EmotoneError

TITLE_ROWS = 50  # how far down the header may be
MIN_SPAN_SECONDS = 0.001


def records(
    table: str, header: list[str], rows: Iterable[Row], columns: Mapping[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number and its cells by role. Empty rows and repeats of the header are passed over."""
    spare = spare_columns(header, columns)
    for number, row in rows:
        if not any(row) or row[: len(header)] == header:
            continue
        if any(row[len(header) :]):
            raise EmotoneError(
                f"{table}, row {number} has more cells than the header. Quote text that has a separator."
            )
        with reading(f"{table}, row {number}"):
            _check_spare(header, row, spare)
        yield number, {role: row[place] for role, place in columns.items() if place < len(row)}


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Give a cell's `ValueError` its place."""
    try:
        yield
    except ValueError as error:
        raise EmotoneError(f"{origin}: {error}") from error


def time_units(header: list[str], columns: Mapping[str, int]) -> dict[str, int]:
    return {role: units_per_second(header[place]) for role, place in columns.items() if role in TIMES}


def find_table(
    file: Document, chosen: Chosen, required: Sequence[str] = REQUIRED
) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows below it."""
    tables: list[tuple[list[str], Sheet]] = []
    widest: list[str] = []
    errors = []
    for sheet in readings(file):
        try:
            for _, row in islice(sheet, TITLE_ROWS):
                if is_header(row, chosen, required):
                    tables.append((row, sheet))
                    break
                widest = max(widest, row, key=lambda cells: sum(map(bool, cells)))
        except EmotoneError as error:  # quotes that fit one separator are out of place for another
            errors.append(error)
    if len(tables) > 1:
        raise EmotoneError(
            f"{file} has clips on several sheets. Put them on one, or hide the sheets not to use."
        )
    if not tables and errors and len(widest) < 2:
        raise errors[0]
    # Without a header, the widest row is the likeliest, and `find_columns` says what it lacks.
    return tables[0] if tables else (widest, iter(()))


def _check_spare(header: list[str], row: list[str], spare: Mapping[int, bool]) -> None:
    """Refuse times that would be passed over: under a header that says so, or a pair in a clock's form."""
    timed = [
        place
        for place, is_named in spare.items()
        if place < len(row) and (is_named or ":" in row[place]) and cells.looks_like_time(row[place])
    ]
    if len(timed) > 1 or (timed and spare[timed[0]]):
        raise ValueError(
            f"{header[timed[0]][:40]!r} looks like a time ({row[timed[0]][:40]}), and would not be used. "
            "Give a span in seconds, as columns start and end; if the column means something else, remove it."
        )


def read_times(
    values: Mapping[str, str], units: Mapping[str, int], may_be_empty: bool = False
) -> tuple[float | None, float | None]:
    start, end, duration, in_file = (
        cells.seconds(values.get(role, ""), units.get(role, 1)) for role in TIMES
    )
    if duration is not None:
        end = (start or 0) + duration
    if end is not None and end <= (start or 0) and not (may_be_empty and end == (start or 0)):
        raise ValueError(
            f"the span from {start or 0:g} to {end:g} s ends before it starts. Correct the times."
        )
    if end is not None and 0 < round(end - (start or 0), 9) < MIN_SPAN_SECONDS:
        raise ValueError(
            f"the span from {start or 0:g} to {end:g} s is too short to hear. If these are days, as pandas "
            "writes a duration in xlsx, write seconds instead."
        )
    if in_file is None:
        return start, end
    return in_file, end and round(in_file + end - (start or 0), 9)
