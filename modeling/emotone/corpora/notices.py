"""Messages about the data, on standard error, so that nothing is left out in silence."""

import sys
from collections.abc import Sequence

from emotone.text import printable


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr)


def some(names: Sequence[object], shown: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest
