"""Reading, writing and caching files, so that nothing half-written is ever taken for whole."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again: under `EMOTONE_CACHE`, or the user's cache."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EMOTONE_CACHE") or home / "emotone") / name


@contextmanager
def atomic(destination: Path) -> Iterator[Path]:
    """Give a hidden sibling path to fill, as a file or a folder, and move it into place on success."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".{uuid.uuid4().hex[:8]}.{destination.name}")
    try:
        yield draft
        draft.replace(destination)
    except OSError as error:
        if error.errno and error.filename is None:  # a failed write does not say which file it was
            error.filename = str(destination)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    with atomic(file) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(file: Path, content: Any) -> None:
    write_text(file, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise EmotoneError(f"{file} is damaged ({error}). Restore it, or delete it and run again.") from error


def claim_folder(file: Path, job: Any, what: str) -> None:
    """Record `job` in a new output folder, or check that the folder was started for the same one."""
    folder = file.parent
    if file.exists():
        if read_json(file) != job:
            raise EmotoneError(
                f"{folder} was started with other {what} (see {file.name}). "
                "Repeat the first command to resume it, or choose another --output."
            )
    elif folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise EmotoneError(f"{folder} already holds other files. Choose a new or empty --output.")
    else:
        write_json(file, job)


def file_sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
