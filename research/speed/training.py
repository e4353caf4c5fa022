"""Training, and the other commands that work on labelled data."""

import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

from emotone.audio import SAMPLING_RATE
from research.speed.material import utterances, write_manifest
from research.speed.measuring import EMOTONE, Cost, Setting, Timing, run_process, scaling_rows, seconds

EPOCHS = 4
LOAD = """
import sys
from emotone.corpora import DataSource, load_data, make_splits
make_splits(load_data(DataSource(sys.argv[1])))
"""


def epoch(setting: Setting) -> Iterator[Timing]:
    from emotone.corpora import DataSource, column, load_data, make_splits
    from emotone.training import load_recipe, train
    from research.speed.textbook import textbook_epoch

    os.environ["EMOTONE_CACHE"] = str(setting.scratch / "cache")
    made = make_splits(
        load_data(DataSource(write_manifest(setting.scratch / "clips", setting.size(1_600, 60))))
    )
    splits = {name: made[name] for name in ("train", "validation")}
    # Cropping would give our epoch less audio than the textbook's.
    recipe = load_recipe("seteab-r4", [f"epochs={EPOCHS}", "augmentation.crop=0"])
    files = [audio["path"] for audio in column(splits["train"], "audio")]
    clips = list(zip(files, column(splits["train"], "label"), strict=True))
    textbook = textbook_epoch(clips, recipe.batch_size, setting.scratch / "textbook")
    whole = seconds(partial(train, recipe, splits, setting.scratch / "run"))
    history = json.loads((setting.scratch / "run" / "run.json").read_bytes())["history"]
    work = f"a SETEAB epoch of {len(clips):,} clips, with augmentation and validation"
    against = "the textbook version in a stock Trainer, with neither"
    yield Timing(work, median(row["seconds"] for row in history[1:]), against, textbook)
    yield Timing(
        f"a whole run of {EPOCHS}, from an empty cache to ONNX", whole, f"{EPOCHS} such", EPOCHS * textbook
    )


def cache(setting: Setting) -> Iterator[Timing]:
    """The frozen hybrid's epoch, against the same with the backbones run on each batch."""
    from emotone.checkpoint import load_model
    from emotone.corpora import DataSource, load_data, make_splits
    from emotone.training import load_recipe, train
    from emotone.training.cache import FeatureCache
    from emotone.training.clips import CachedClips
    from emotone.training.trainer import uses_bfloat16

    os.environ["EMOTONE_CACHE"] = str(setting.scratch / "cache")
    made = make_splits(
        load_data(DataSource(write_manifest(setting.scratch / "clips", setting.size(300, 30))))
    )
    splits = {name: made[name] for name in ("train", "validation")}
    model, extractor = load_model(setting.hybrid)
    features = FeatureCache(model, extractor, uses_bfloat16("auto", model.device), sensitivity=0)
    backbones = seconds(lambda: [CachedClips(table, ["any"], features) for table in splits.values()])
    recipe = load_recipe("hybrid", ["model={}", f"epochs={EPOCHS}", "augmentation.crop=0"])
    run = train(recipe.model_copy(update={"base": setting.hybrid}), splits, setting.scratch / "run")
    cached = median(row["seconds"] for row in json.loads((run / "run.json").read_bytes())["history"][1:])
    work = f"an epoch of the hybrid on {len(splits['train'])} clips, from the cache"
    yield Timing(work, cached, "the same plus one pass of the backbones", cached + backbones)


def adapt(setting: Setting) -> Iterator[Timing]:
    """With the defaults, and an empty feature cache."""
    from emotone import checkpoint_path

    count, shorter = setting.size(200, 30), ["epochs=1"] * setting.quick
    manifest = write_manifest(setting.scratch / "clips", count)
    played = sum(map(len, utterances(count))) / SAMPLING_RATE
    models = {"compact": "compact", "SETEAB": setting.model, "the hybrid": checkpoint_path(setting.hybrid)}
    os.environ["EMOTONE_CACHE"] = str(setting.scratch / "cache")
    for name, model in models.items():
        cost = run_process(
            *EMOTONE, "adapt", model, "--data", manifest, "--output", setting.scratch / name, *shorter
        )
        yield Timing(
            f"`emotone adapt`, {name}, {count} clips", cost.seconds, "playing them", played, "within"
        )


def commands(setting: Setting) -> Iterator[Timing]:
    """Each as a process of its own with an empty cache, on some clips and on ten times as many."""
    counts = setting.size(300, 30), setting.size(3_000, 300)
    manifests = [write_manifest(setting.scratch / f"clips-{count}", count) for count in counts]
    works = {
        "loading and splitting a corpus": [sys.executable, "-c", LOAD],
        "`emotone train`, 2 epochs": [*EMOTONE, "train", "seteab-r4", "epochs=2"],
        "`emotone adapt`, 2 epochs": [*EMOTONE, "adapt", setting.model, "epochs=2"],
        "`emotone evaluate`": [*EMOTONE, "evaluate", setting.model],
    }
    for number, (work, command) in enumerate(works.items()):
        costs: list[Cost] = []
        for manifest in manifests:
            place = setting.scratch / f"{number}-{manifest.stem}"
            os.environ["EMOTONE_CACHE"] = str(place / "cache")
            data = [manifest] if LOAD in command else ["--data", manifest, "--output", place / "output"]
            costs.append(run_process(*command, *data))
        yield from scaling_rows(f"{work}, {counts[1]:,} clips", costs[1], f"{counts[0]} clips", costs[0])
    export = run_process(*EMOTONE, "export", setting.model, "--output", setting.scratch / "model.onnx")
    imports = run_process(sys.executable, "-c", "import emotone.models")
    yield Timing(
        "`emotone export`, SETEAB",
        export.seconds,
        "importing torch and transformers",
        imports.seconds,
        "within",
    )
