"""Keeping users' text, such as file names and labels, as text: in terminals, spreadsheets and tables."""

import re
import unicodedata
from collections.abc import Sequence

JOINERS = "\u200c\u200d"  # part of ordinary Persian and Indic spelling


def printable(text: str, keep_lines: bool = False) -> str:
    """Spell out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    kept = JOINERS + ("\n" if keep_lines else "")
    return "".join(
        c if c.isprintable() or c in kept or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )


def spreadsheet_text(text: str) -> str:
    """Quote a CSV cell that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def folder_name(*words: str) -> str:
    """A model's name, or a recipe's with its overrides, as one safe part of a path."""
    return re.sub(r"^\.|[^\w.=-]", "_", " ".join(words))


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
