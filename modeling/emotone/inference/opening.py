"""From a model's name to an engine: its ONNX graph where that serves, and torch otherwise."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from emotone.checkpoint import (
    INT8_GRAPH,
    WEIGHTS,
    ModelName,
    bundled_names,
    checkpoint_hash,
    checkpoint_path,
    graph_metadata,
    is_foreign,
    load_model,
    locate,
    network_kind,
    read_config,
)
from emotone.errors import EmotoneError, notify
from emotone.export import export_onnx
from emotone.files import cache_folder
from emotone.inference.engines import Engine, OnnxEngine, open_onnx
from emotone.inference.foreign_engine import ForeignEngine, check_foreign_precision, foreign_outputs
from emotone.inference.threads import available_cores

MAX_DEFAULT_THREADS = 4  # decoding holds Python's lock for part of its time, so more gain little
CPU_BATCH_SIZE, GPU_BATCH_SIZE = 16, 256
INT8_VERSION = 3  # for the cache's keys. Raise it when quantisation changes


class OpenModel(NamedTuple):
    folder: Path
    engine: Engine
    config: Mapping[str, Any]  # at least its `labels`
    identify: Callable[[], dict[str, str]]  # it may have to read all the weights
    precision: str = "float32"
    callers: int = 1  # how many threads should feed it. It is 1 if the engine has threads of its own
    batch_size: int = 1


def open_model(model: ModelName, threads: int | None, device: str, int8: bool, bfloat16: bool) -> OpenModel:
    if int8 and bfloat16:
        raise EmotoneError("int8 and bfloat16 are two precisions. Choose one.")
    if int8 and device != "cpu":
        raise EmotoneError(f"int8 runs on the CPU alone. On {device!r}, choose bfloat16 instead.")
    cores = available_cores()
    most = min(threads or MAX_DEFAULT_THREADS, cores)
    if (file := Path(model).expanduser()).suffix.lower() == ".onnx" and not file.is_dir():
        if device != "cpu":
            raise EmotoneError(
                f"{file}: an ONNX file runs on the CPU here. For {device!r}, give its checkpoint."
            )
        return _of_graph(file, most)
    takes_int8 = device == "cpu" and (int8 or find_spec("torch") is None)
    folder = locate(model, graph_suffices=takes_int8).absolute()
    if is_foreign(folder):
        check_foreign_precision(model, int8, bfloat16)
        outputs = foreign_outputs(folder)
        engine = ForeignEngine(model, folder, device, threads and min(threads, cores))
        labels = {"labels": json.dumps(outputs["labels"])}
        return OpenModel(
            folder, engine, outputs, lambda: labels | {"weights_sha256": checkpoint_hash(folder)}
        )
    if takes_int8 and (folder / INT8_GRAPH).exists() and not (folder / WEIGHTS).exists():
        return _of_graph(folder / INT8_GRAPH, most)._replace(folder=folder)
    folder = Path(checkpoint_path(model if model in bundled_names() else folder)).absolute()
    config, identify = read_config(folder), partial(graph_metadata, folder)
    graph = open_onnx(folder, INT8_GRAPH) if takes_int8 else None
    if int8 and not graph and network_kind(config) != "mel":  # SETEAB's layers are too narrow to gain
        graph = _quantised(folder)
    if graph := graph or (open_onnx(folder) if device == "cpu" else None):
        return OpenModel(folder, graph, config, identify, graph.metadata["precision"], most)
    torch_engine = _open_torch(folder, device, bfloat16, threads, cores)
    feeding = (1, CPU_BATCH_SIZE) if device == "cpu" else (most, GPU_BATCH_SIZE)
    return OpenModel(folder, torch_engine, config, identify, torch_engine.precision, *feeding)


def _of_graph(file: Path, threads: int) -> OpenModel:
    """An exported file says all that is needed of its model."""
    if not file.is_file():
        raise EmotoneError(f"{file}: there is no such file. Make it with `emotone export`.")
    engine = OnnxEngine(file)
    about = engine.metadata
    try:
        listed = {
            name: json.loads(about[name])
            for name in ("labels", "ratings", "voice_sensitivity")
            if name in about
        }
        config = json.loads(about["settings"]) | listed | {"labels": listed["labels"]}
        identity = {name: about[name] for name in ("labels", "weights_sha256", "settings")}
    except (KeyError, ValueError) as error:
        raise EmotoneError(f"{file} was not written by `emotone export`. Give one that was.") from error
    return OpenModel(file.absolute().parent, engine, config, identity.copy, about["precision"], threads)


def _quantised(folder: Path) -> OnnxEngine | None:
    """The checkpoint in int8, which is exported to the cache when it is first asked for."""
    key = json.dumps([INT8_VERSION, graph_metadata(folder)]).encode()
    if not (file := cache_folder("graphs") / f"{hashlib.sha256(key).hexdigest()[:24]}.onnx").exists():
        if find_spec("torch") is None:
            notify('Converting a model to int8 needs torch: pip install ".[torch]". It stays in float32.')
            return None
        notify(f"Converting {folder.name} to int8, in {file.parent}. This is done once.")
        export_onnx(folder, file, int8=True)
    return OnnxEngine(file)


def _open_torch(folder: Path, device: str, bfloat16: bool, threads: int | None, cores: int) -> Any:
    model, extractor = load_model(folder)
    import torch

    from emotone.inference.torch_engine import TorchEngine, move_to

    move_to(model, device)
    return TorchEngine(
        model.accelerate(), extractor, bfloat16, min(cores, threads or torch.get_num_threads())
    )
