"""Saving results, and making sure that a resumed job is the job that was started."""

import hashlib
import json
from pathlib import Path
from typing import Any

from datasets import Dataset

from emotone.corpora import column, label_names
from emotone.errors import EmotoneError
from emotone.files import atomic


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


def fingerprint(table: Dataset) -> str:
    """Changes with any clip's name, audio, label or place."""
    rows = [column(table, "id"), column(table, "digest"), label_names(table)]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


def claim(file: Path, job: Any, what: str) -> None:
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
