"""The one error that users are meant to see, and the way a missing extra becomes it."""

from collections.abc import Iterator
from contextlib import contextmanager


class EmotoneError(Exception):
    """Bad input or a missing part. The message names the file, the cause and the cure."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a missing package names its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EmotoneError(
            f"{purpose} needs the package '{error.name}', which is not installed. "
            f'In a clone of emotone, run: pip install ".[{extra}]"'
        ) from error
