"""Writing and caching files so that nothing half-written is ever taken for whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
