"""Keeping users' text, such as file names and labels, as text."""

import unicodedata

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
