"""Publishing a checkpoint, or the LoRA adapter that a run kept beside it."""

import shutil
from pathlib import Path

import yaml

from emotone.corpora.notices import notify
from emotone.errors import EmotoneError
from emotone.evaluation.records import read_json, write_json, write_text
from emotone.export import describes_checkpoint, export_onnx
from emotone.inference import bundled_names, checkpoint_path, load_model
from emotone.inference.checkpoints import CONFIG, GRAPH, PREPROCESSOR, WEIGHTS, Model, split_revision
from emotone.inference.onnx_engine import OnnxEngine
from emotone.publishing.card import BUNDLED_LICENCE, adapter_card, model_card
from emotone.publishing.hub import CARD, Published, staging, upload
from emotone.publishing.record import LOCAL, Record
from emotone.publishing.remote_code import auto_map, source_files

# Out of `Recognizer`'s sight, which runs large backbones faster on torch and need not download them twice.
SPARE_GRAPH = f"onnx/{GRAPH}"
MODEL_FILES = (GRAPH, SPARE_GRAPH, "run.json", "recipe.yaml")
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "emotone_config.json")


def publish_model(
    model: Model, repo_id: str, *, public: bool = False, dry_run: bool = False, licence: str | None = None
) -> Published:
    """Upload weights, config, extractor, remote code, ONNX and a card, in one commit."""
    with staging(repo_id, "model", public, dry_run, licence) as folder:
        checkpoint = Path(checkpoint_path(model))
        network, _ = load_model(checkpoint)  # refuses one that is not whole
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise EmotoneError(f"{model} has weights that are not finite. Train it again, at a lower rate.")
        record = Record.of(checkpoint)
        record.say_what_is_missing(checkpoint)
        family = record.config["model_type"]
        for file in (checkpoint / WEIGHTS, *source_files(family)):
            shutil.copyfile(file, folder / file.name)
        write_json(folder / CONFIG, record.config | {"auto_map": auto_map(family)})
        extractor = {"AutoFeatureExtractor": auto_map(family)["AutoFeatureExtractor"]}
        write_json(folder / PREPROCESSOR, read_json(checkpoint / PREPROCESSOR) | {"auto_map": extractor})
        graph = _add_graph(checkpoint, record, folder)
        if record.run:  # `emotone evaluate` reads it, to keep off the clips that trained the model
            write_json(folder / "run.json", record.run | {"sources": record.sources})
        if record.recipe:
            write_text(folder / "recipe.yaml", yaml.safe_dump(record.recipe, sort_keys=False))
        licence = licence or (BUNDLED_LICENCE if model in bundled_names() else None)
        write_text(folder / CARD, model_card(checkpoint, repo_id, licence, graph))
        return upload(
            folder, repo_id, "model", public, dry_run, supersedes=MODEL_FILES, clashes_with=ADAPTER_CONFIG
        )


def _add_graph(checkpoint: Path, record: Record, folder: Path) -> str | None:
    """Give `folder` an ONNX file, and name it. What runs without torch here does so from the Hub too."""
    if record.has_graph and describes_checkpoint(OnnxEngine(checkpoint / GRAPH).metadata, folder):
        shutil.copyfile(checkpoint / GRAPH, folder / GRAPH)
    elif record.has_graph or not record.backbones:
        export_onnx(folder, folder / GRAPH)
    else:
        try:
            export_onnx(folder, folder / SPARE_GRAPH)
        except EmotoneError as error:
            notify(f"No ONNX file is published. {str(error).replace(str(folder), str(checkpoint))}")
            return None
        return SPARE_GRAPH
    return GRAPH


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
        base, revision = split_revision(record.base or LOCAL)
        origin = {"base_model_name_or_path": base, "revision": revision}
        write_json(folder / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | origin)
        write_text(folder / CARD, adapter_card(run, folder / ADAPTER_WEIGHTS, repo_id, licence))
        return upload(folder, repo_id, "model", public, dry_run, supersedes=[], clashes_with=CONFIG)
