"""Publishing a checkpoint, or the LoRA adapter that a run kept beside it."""

import shutil
from pathlib import Path

import yaml

from emotone.errors import EmotoneError
from emotone.evaluation.records import read_json, write_json, write_text
from emotone.export import export_onnx
from emotone.inference import bundled_names, checkpoint_path, load_model
from emotone.inference.checkpoints import CONFIG, GRAPH, PREPROCESSOR, WEIGHTS, Model
from emotone.publishing.card import BUNDLED_LICENCE, adapter_card, model_card
from emotone.publishing.hub import CARD, Published, staging, upload
from emotone.publishing.record import LOCAL, Record
from emotone.publishing.remote_code import auto_map, source_files

# Out of `Recognizer`'s sight, which runs the hybrid faster on torch and need not download it twice.
HYBRID_GRAPH = f"onnx/{GRAPH}"
MODEL_FILES = (GRAPH, HYBRID_GRAPH, "run.json", "recipe.yaml")
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "emotone_config.json")


def publish_model(
    model: Model, repo_id: str, *, public: bool = False, dry_run: bool = False, licence: str | None = None
) -> Published:
    """Upload weights, config, extractor, remote code, ONNX and a card, in one commit."""
    with staging(repo_id, "model", public, dry_run, licence) as folder:
        checkpoint = Path(checkpoint_path(model))
        load_model(checkpoint)  # refuses one that is not whole
        record = Record.of(checkpoint)
        record.say_what_is_missing(checkpoint)
        family = record.config["model_type"]
        graph = HYBRID_GRAPH if record.backbones else GRAPH
        for file in (checkpoint / WEIGHTS, *source_files(family)):
            shutil.copyfile(file, folder / file.name)
        write_json(folder / CONFIG, record.config | {"auto_map": auto_map(family)})
        extractor = {"AutoFeatureExtractor": auto_map(family)["AutoFeatureExtractor"]}
        write_json(folder / PREPROCESSOR, read_json(checkpoint / PREPROCESSOR) | {"auto_map": extractor})
        export_onnx(folder, folder / graph)
        if record.run:  # `emotone evaluate` reads it, to keep off the clips that trained the model
            write_json(folder / "run.json", record.run | {"sources": record.sources})
        if record.recipe:
            write_text(folder / "recipe.yaml", yaml.safe_dump(record.recipe, sort_keys=False))
        licence = licence or (BUNDLED_LICENCE if model in bundled_names() else None)
        write_text(folder / CARD, model_card(checkpoint, repo_id, licence, graph))
        return upload(
            folder, repo_id, "model", public, dry_run, supersedes=MODEL_FILES, clashes_with=ADAPTER_CONFIG
        )


def publish_adapter(
    model: Model, repo_id: str, *, public: bool = False, dry_run: bool = False, licence: str | None = None
) -> Published:
    """Upload only what adaptation changed. It is a few megabytes, and needs its base model to run."""
    with staging(repo_id, "model", public, dry_run, licence) as folder:
        run = Path(checkpoint_path(model))
        for name in ADAPTER_FILES:
            if not (run / "adapter" / name).is_file():
                raise EmotoneError(
                    f"{run} has no adapter/{name}. Only `emotone adapt` on a hybrid, with LoRA, leaves an "
                    "adapter. To publish the whole model, leave out --adapter."
                )
            shutil.copyfile(run / "adapter" / name, folder / name)
        record = Record.of(run)
        record.say_what_is_missing(run)
        base = record.recipe.get("base") or LOCAL
        write_json(
            folder / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | {"base_model_name_or_path": base}
        )
        write_text(folder / CARD, adapter_card(run, folder / ADAPTER_WEIGHTS, repo_id, licence))
        return upload(folder, repo_id, "model", public, dry_run, supersedes=[], clashes_with=CONFIG)
