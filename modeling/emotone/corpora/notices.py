"""Messages about the data, on standard error, so that nothing is left out in silence."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from emotone.text import printable

_unreadable: ContextVar[set[str]] = ContextVar("unreadable")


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
