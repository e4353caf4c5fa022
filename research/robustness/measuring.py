"""How a model does on unseen corpora, ordinary speech, poor channels and sounds with no voice."""

from pathlib import Path
from typing import Any

from emotone.checkpoint import ROBUSTNESS, checkpoint_hash
from emotone.errors import EmotoneError
from emotone.evaluation.classifier import Classifier
from emotone.files import claim_folder, write_json, write_text
from emotone.publishing.card_results import robustness_markdown
from emotone.training.synthesis import SOUNDS
from research.robustness.bench import FOUR, GENERATED_CLIPS, PAIRED_CLIPS, READ_CLIPS, Bench, Missing, Split
from research.robustness.measurements import BURST_ROWS, SPEECH_ROWS, Measurement


def measure_robustness(
    classifier: Classifier,
    root: Path,
    output: Path,
    limit: int | None = None,
    seed: int = 0,
    split: Split = "test",
) -> dict[str, Any]:
    """Write yardstick.json and robustness.md, and return the first. A second call resumes.

    With `split="validation"`, no test clip is read, so the result may choose between models.
    """
    bench = Bench(classifier, root, output / "answers", limit, seed, split)
    if not bench.is_bursts and (lacking := [label for label in FOUR if label not in bench.names.values()]):
        raise EmotoneError(
            f"{classifier.name} cannot say {', '.join(lacking)}, which the robustness benchmark is built on. "
            "Score it on its own labels with `emotone evaluate`."
        )
    if not root.is_dir():
        raise EmotoneError(
            f"{root} is not a folder. Give --data the one that holds a folder for each corpus."
        )
    job = {"checkpoint_sha256": checkpoint_hash(classifier.folder), "limit": limit, "seed": seed}
    switches = {"int8": classifier.int8, "bfloat16": classifier.bfloat16, "validation": split == "validation"}
    options = {name: True for name, chosen in switches.items() if chosen}
    claim_folder(output / "job.json", job | options, "weights or options")
    wanted = [row for row in (BURST_ROWS if bench.is_bursts else SPEECH_ROWS) if row.only in (None, split)]
    rows = {row.key: measured(row, bench) for row in wanted}
    if all(row["value"] is None for row in rows.values()):
        raise EmotoneError(
            f"Nothing could be measured in {root}: it has {next(iter(rows.values()))['missing']}."
        )
    if split == "validation":
        bench.caveats.append("These are validation clips, which may have chosen the model. They are no test.")
    if not bench.trained_on.complete:
        bench.caveats.append(
            "The model has no full record of its training clips, so some may be among these."
        )
    clips = {corpus: len(table) for corpus, table in bench.tables.items()}
    if rows["sounds_no_voice"]["value"] is not None:
        clips |= dict.fromkeys(SOUNDS, bench.limited(GENERATED_CLIPS))
    samples = {"paired": bench.limited(PAIRED_CLIPS), "read": bench.limited(READ_CLIPS)}
    result: dict[str, Any] = {"model": classifier.name, **job, **switches}
    result |= {"rows": rows, "clips": clips, "samples": samples, "caveats": bench.caveats}
    write_json(output / ROBUSTNESS, result)
    write_text(output / "robustness.md", robustness_markdown(result))
    return result


def measured(row: Measurement, bench: Bench) -> dict[str, Any]:
    entry = {"title": row.title, "unit": row.unit}
    try:
        value, parts = row.measure(bench)
    except Missing as missing:
        return {**entry, "value": None, "parts": {}, "missing": str(missing)}
    return {**entry, "value": value, "parts": parts}
