"""How a model does on unseen corpora, ordinary speech, poor channels and sounds with no voice."""

import hashlib
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.records import claim, write_json, write_text
from emotone.evaluation.sounds import SOUNDS
from emotone.evaluation.tables import escaped, markdown_table
from emotone.evaluation.yardstick_rows import BURST_ROWS, SPEECH_ROWS, Row
from emotone.evaluation.yardstick_sets import (
    FOUR,
    GENERATED_CLIPS,
    PAIRED_CLIPS,
    READ_CLIPS,
    Bench,
    Missing,
    Split,
)
from emotone.inference.checkpoints import CONFIG


def measure_yardstick(
    classifier: Classifier,
    root: Path,
    output: Path,
    limit: int | None = None,
    seed: int = 0,
    split: Split = "test",
) -> dict[str, Any]:
    """Write yardstick.json and yardstick.md, and return the first. A second call resumes.

    With `split="validation"`, no test clip is read, so the result may choose between models.
    """
    bench = Bench(classifier, root, output / "answers", limit, seed, split)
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
    switches = {"int8": classifier.int8, "bfloat16": classifier.bfloat16, "validation": split == "validation"}
    options = {name: True for name, chosen in switches.items() if chosen}
    claim(output / "job.json", job | options, "weights or options")
    wanted = [row for row in (BURST_ROWS if bench.is_bursts else SPEECH_ROWS) if row.only in (None, split)]
    rows = {row.key: measured(row, bench) for row in wanted}
    if all(row["value"] is None for row in rows.values()):
        raise EmotoneError(
            f"Nothing could be measured in {root}: it has {next(iter(rows.values()))['missing']}."
        )
    if split == "validation":
        bench.caveats.append("These are validation clips, which may have chosen the model. They are no test.")
    if not bench.heard.complete:
        bench.caveats.append(
            "The model has no full record of its training clips, so some may be among these."
        )
    clips = {corpus: len(table) for corpus, table in bench.tables.items()}
    if rows["sounds_no_voice"]["value"] is not None:
        clips |= dict.fromkeys(SOUNDS, bench.limited(GENERATED_CLIPS))
    samples = {"paired": bench.limited(PAIRED_CLIPS), "read": bench.limited(READ_CLIPS)}
    result: dict[str, Any] = {"model": classifier.name, **job, **switches}
    result |= {"rows": rows, "clips": clips, "samples": samples, "caveats": bench.caveats}
    write_json(output / "yardstick.json", result)
    write_text(output / "yardstick.md", yardstick_markdown(result))
    return result


def checkpoint_hash(folder: Path) -> str:
    """Of the weights and the config, which holds the temperature."""
    config = (folder / CONFIG).read_text(encoding="utf-8")  # as text, since git may change its line endings
    digest = hashlib.sha256(hashlib.sha256(config.encode()).digest())
    for file in sorted(folder.glob("*.safetensors")):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def measured(row: Row, bench: Bench) -> dict[str, Any]:
    entry = {"title": row.title, "unit": row.unit}
    try:
        value, parts = row.measure(bench)
    except Missing as missing:
        return {**entry, "value": None, "parts": {}, "missing": str(missing)}
    return {**entry, "value": value, "parts": parts}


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
                row.get("missing")
                or ", ".join(f"{name} {shown(part, unit)}" for name, part in row["parts"].items()),
            ]
        )
    notes = "\n".join(f"- {escaped(note)}" for note in [*how_measured(result), *result["caveats"]])
    return f"{markdown_table(['test', result['model'], 'parts'], rows)}\n\n{notes}\n"


def how_measured(result: dict[str, Any]) -> list[str]:
    """Older results record no samples and no precision."""
    limited = f", sampled with --limit {result['limit']} --seed {result['seed']}" if result["limit"] else ""
    notes = [f"Clips{limited}: {', '.join(f'{name} {count}' for name, count in result['clips'].items())}."]
    if samples := result.get("samples"):
        notes.append(
            f"Figures on altered audio come from one seeded sample of at most {samples['paired']} clips of "
            "each corpus, and are compared with the same clips as recorded."
        )
        if "everyday_neutral" in result["rows"]:
            notes[-1] += (
                " Those on UA and on changed labels use RAVDESS, EMOVO and URDU. "
                f"Read speech is a sample of at most {samples['read']} clips of each corpus."
            )
    return notes + [f"Scored with --{name}." for name in ("int8", "bfloat16") if result.get(name)]
