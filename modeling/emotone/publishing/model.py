"""Publishing a checkpoint, or the LoRA adapter that a run kept beside it."""

import inspect
import shutil
from pathlib import Path

import yaml
from transformers.dynamic_module_utils import get_relative_import_files

from emotone.checkpoint import (
    CONFIG,
    GRAPH,
    INT8_GRAPH,
    PREPROCESSOR,
    RECIPE,
    RUN,
    WEIGHTS,
    ModelName,
    bundled_names,
    checkpoint_path,
    describes_checkpoint,
    load_model,
    read_record,
    split_revision,
)
from emotone.errors import EmotoneError, notify
from emotone.export import export_onnx
from emotone.files import read_json, write_json, write_text
from emotone.inference.engines import OnnxEngine
from emotone.models import FAMILIES, SeteabModel
from emotone.publishing.card import BUNDLED_LICENCE, adapter_card, model_card
from emotone.publishing.hub import CARD, Published, staging, upload
from emotone.publishing.record import LOCAL, Record

# Out of `Recognizer`'s sight, which runs large backbones faster on torch and need not download them twice.
SPARE_GRAPH = f"onnx/{GRAPH}"
MODEL_FILES = (GRAPH, SPARE_GRAPH, INT8_GRAPH, RUN, RECIPE)
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "emotone_config.json")


AUTO_CLASSES = ("AutoConfig", "AutoFeatureExtractor", "AutoModelForAudioClassification")


def publish_model(
    model: ModelName, repo_id: str, *, public: bool = False, dry_run: bool = False, licence: str | None = None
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
        write_json(folder / PREPROCESSOR, read_record(checkpoint, PREPROCESSOR) | {"auto_map": extractor})
        graph = _add_graph(checkpoint, record, folder)
        if record.run:  # `emotone evaluate` reads it, to keep off the clips that trained the model
            write_json(folder / RUN, record.run | {"sources": record.sources})
        if record.recipe:
            write_text(folder / RECIPE, yaml.safe_dump(record.recipe, sort_keys=False))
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
        try:
            export_onnx(folder, folder / INT8_GRAPH, int8=True)
        except EmotoneError as error:
            notify(f"The published model will need torch. {str(error).replace(str(folder), str(checkpoint))}")
        return SPARE_GRAPH
    return GRAPH


def publish_adapter(
    model: ModelName, repo_id: str, *, public: bool = False, dry_run: bool = False, licence: str | None = None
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


def auto_map(model_type: str) -> dict[str, str]:
    classes = list(zip(AUTO_CLASSES, FAMILIES[model_type], strict=True))
    if model_type == SeteabModel.config_class.model_type:
        classes.append(("AutoModel", SeteabModel))
    return {auto: f"{Path(inspect.getfile(ours)).stem}.{ours.__name__}" for auto, ours in classes}


def source_files(model_type: str) -> set[Path]:
    """The family's modules and the siblings that they import, found as transformers will find them."""
    entries = {inspect.getfile(ours) for ours in FAMILIES[model_type]}
    return set(map(Path, entries.union(*map(get_relative_import_files, entries))))
