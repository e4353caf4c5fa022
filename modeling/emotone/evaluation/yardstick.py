"""How a model does on strangers' voices, everyday speech, poor channels and sounds with no voice."""

import hashlib
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.records import claim, read_json, write_json, write_text
from emotone.evaluation.sounds import SOUNDS
from emotone.evaluation.tables import escaped, markdown_table
from emotone.evaluation.yardstick_rows import BURST_ROWS, SPEECH_ROWS, Row
from emotone.evaluation.yardstick_sets import FOUR, Bench, Missing
from emotone.inference.checkpoints import CONFIG


def measure_yardstick(
    classifier: Classifier, root: Path, output: Path, limit: int | None = None, seed: int = 0
) -> dict[str, Any]:
    """Write yardstick.json and yardstick.md, and return the first. A second call resumes."""
    bench = Bench(classifier, root, output / "answers", limit, seed)
    if not bench.is_bursts and (lacking := [label for label in FOUR if label not in bench.names.values()]):
        raise EmotoneError(
            f"{classifier.name} cannot say {', '.join(lacking)}, which the yardstick is built on. "
            "Score it on its own labels with `emotone evaluate`."
        )
    if not root.is_dir():
        raise EmotoneError(
            f"{root} is not a folder. Give --data the one that holds a folder for each corpus."
        )
    job = {"checkpoint_sha256": checkpoint_hash(classifier.folder), "limit": limit, "seed": seed}
    claim(output / "job.json", job, "weights, --limit or --seed")
    is_hybrid = "hybrid" in read_json(classifier.folder / CONFIG)["model_type"]
    rows = {
        row.key: measured(row, bench, is_hybrid) for row in (BURST_ROWS if bench.is_bursts else SPEECH_ROWS)
    }
    if all(row["value"] is None for row in rows.values()):
        raise EmotoneError(
            f"Nothing could be measured in {root}: it has {next(iter(rows.values()))['missing']}."
        )
    if not bench.heard.complete:
        bench.caveats.append(
            "The model has no full record of its training clips, so some may be among these."
        )
    clips = {corpus: len(table) for corpus, table in bench.tables.items()}
    if rows["sounds_no_voice"]["value"] is not None:
        clips |= dict.fromkeys(SOUNDS, bench.generated_clips)
    result = {"model": classifier.name, **job, "rows": rows, "clips": clips, "caveats": bench.caveats}
    write_json(output / "yardstick.json", result)
    write_text(output / "yardstick.md", yardstick_markdown(result))
    return result


def checkpoint_hash(folder: Path) -> str:
    """Of the weights and the config, which holds the temperature."""
    digest = hashlib.sha256()
    for file in [folder / CONFIG, *sorted(folder.glob("*.safetensors"))]:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def measured(row: Row, bench: Bench, is_hybrid: bool) -> dict[str, Any]:
    target = row.targets[is_hybrid] if row.targets else None
    entry = {"title": row.title, "unit": row.unit, "bound": row.bound, "target": target}
    try:
        value, parts = row.measure(bench)
    except Missing as missing:
        return {**entry, "value": None, "met": None, "parts": {}, "missing": str(missing)}
    met = None if target is None else value >= target if row.bound == "at least" else value <= target
    return {**entry, "value": value, "met": met, "parts": parts}


def shown(value: float, unit: str) -> str:
    if unit in ("%", "points"):
        return f"{100 * value:.1f}" + "%" * (unit == "%")
    return f"{value:.3f}" if unit == "error" else f"{value:.1f}"


def yardstick_markdown(result: dict[str, Any]) -> str:
    """The table of a yardstick.json."""
    rows = []
    for row in result["rows"].values():
        unit = row["unit"]
        suffix = f" {unit}" if unit in ("points", "an hour") else ""
        rows.append(
            [
                row["title"],
                "not measured" if row["value"] is None else shown(row["value"], unit) + suffix,
                f"{row['bound']} {shown(row['target'], unit)}" if row["bound"] else "",
                {True: "yes", False: "no", None: ""}[row["met"]],
                row.get("missing")
                or ", ".join(f"{name} {shown(part, unit)}" for name, part in row["parts"].items()),
            ]
        )
    sample = f", sampled with --limit {result['limit']} --seed {result['seed']}" if result["limit"] else ""
    counts = ", ".join(f"{name} {count}" for name, count in result["clips"].items())
    notes = "\n".join(f"- {escaped(note)}" for note in [f"Clips{sample}: {counts}.", *result["caveats"]])
    return f"{markdown_table(['test', result['model'], 'target', 'met', 'parts'], rows)}\n\n{notes}\n"
