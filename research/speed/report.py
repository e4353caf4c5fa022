"""Results as Markdown."""

from typing import Any

HEADER = ("work", "cores", "ours", "against", "theirs", "ratio")


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = 1000 * value, "ms"
    return f"{number(value)} {unit}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cells(row: dict[str, Any], cores: int) -> list[str]:
    faster = row["kind"] == "faster"
    measure = "as fast" if faster else "the time" if row["unit"] == "s" else "the memory"
    ours, theirs = amount(row["ours"], row["unit"]), amount(row["theirs"], row["unit"])
    return [
        row["work"],
        str(cores),
        ours,
        row["against"],
        theirs,
        f"{number(row['ratio'])} times {measure}",
    ]


def markdown(results: list[dict[str, Any]]) -> str:
    blocks = []
    for result in results:
        rows = [HEADER, ["---"] * len(HEADER), *(cells(row, result["cores"]) for row in result["rows"])]
        caveat = " (a quick run: these are not figures)" if result["quick"] else ""
        blocks += [f"### {result['case']}{caveat}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks.append(f"Measured on: {', '.join(map(' '.join, result['machine'].items()))}.")
    return "\n\n".join(blocks) + "\n"
