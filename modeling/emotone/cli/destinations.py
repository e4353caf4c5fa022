"""Where `emotone predict` puts its results: the screen, an archive of rows, or a file of annotations."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emotone.annotations.rows import Rows
from emotone.annotations.writers import write_annotations
from emotone.errors import EmotoneError
from emotone.files import atomic
from emotone.results import Outcome

NAME = "{name}"


class Screen:
    def __init__(self, rows: Rows) -> None:
        self._rows, self._header = rows, rows.header()

    @contextmanager
    def resume(self, files: list[str]) -> Iterator[list[str]]:
        yield files

    def write(self, file: str, outcome: Outcome) -> None:
        self.show(self._rows.outcome(file, outcome))

    def show(self, text: str) -> None:
        if text:
            header, self._header = self._header, ""
            print(header + text, end="", flush=True)


class JsonArray:
    """The rows of JSON lines as one array, which exists only once it is whole."""

    def __init__(self, path: Path, rows: Rows) -> None:
        self._path, self._rows, self._separator = _new(path), rows, "\n"

    @contextmanager
    def resume(self, files: list[str]) -> Iterator[list[str]]:
        with atomic(self._path) as draft, draft.open("w", encoding="utf-8") as self._file:
            self._file.write("[")
            yield files
            self._file.write("\n]\n")

    def write(self, file: str, outcome: Outcome) -> None:
        for row in self._rows.outcome(file, outcome).splitlines():
            self._file.write(self._separator + row)
            self._separator = ",\n"


class AnnotationFiles:
    """A file for each recording. `{name}` in the path stands for the recording's, without its extension."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def resume(self, files: list[str]) -> Iterator[list[str]]:
        owners: dict[Path, str] = {}
        for file in files:
            if (owner := owners.setdefault(_new(self._of(file)), file)) != file:
                cure = (
                    "Rename one, or score them separately with another --output for each."
                    if NAME in str(self._path)
                    else f"For a file for each, write --output 'out/{NAME}{self._path.suffix}'."
                )
                raise EmotoneError(
                    f"{self._of(file)} holds one recording, and both {owner} and {file} would go there. "
                    + cure
                )
        yield files

    def write(self, file: str, outcome: Outcome) -> None:
        if not isinstance(outcome, EmotoneError):
            write_annotations(outcome, self._of(file))

    def _of(self, file: str) -> Path:
        return Path(str(self._path).replace(NAME, Path(file).stem))


def _new(path: Path) -> Path:
    """It may be the very transcript that was read."""
    if path.exists():
        raise EmotoneError(f"{path} already exists. Choose another --output, or delete it.")
    return path
