"""Markdown tables, with padded columns so that they also read well in a terminal."""

import re
from collections.abc import Sequence

from emotone.text import printable


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def escaped(text: str) -> str:
    """Keep users' names from becoming cell borders, tags or links."""
    return re.sub(r"([\\|<\[`*])", r"\\\1", printable(text))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [[escaped(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
