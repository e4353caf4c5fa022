"""What users are told when something is wrong: the one error, and notices about what was left out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from emotone.text import printable

_unreadable: ContextVar[set[str]] = ContextVar("unreadable")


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


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put a file's name before the message of an error within."""
    try:
        yield
    except EmotoneError as error:
        raise EmotoneError(f"{source}: {error}") from error.__cause__


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr)


def notify_unreadable(problem: str) -> None:
    notify(f"Left out: {problem}")
    _unreadable.get(set()).add(problem)


@contextmanager
def unreadable_files() -> Iterator[set[str]]:
    """Collects the messages about files that the work inside could not read, and went on without."""
    token = _unreadable.set(set())
    try:
        yield _unreadable.get()
    finally:
        _unreadable.reset(token)


def some(names: Sequence[object], shown: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest
