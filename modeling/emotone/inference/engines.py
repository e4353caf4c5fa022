"""Engines, which turn waveforms into scores: the one on ONNX Runtime, and the choice between it and torch."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from emotone.audio import Waveform
from emotone.checkpoint import GRAPH, describes_checkpoint, load_model
from emotone.errors import EmotoneError
from emotone.results import Vector
from emotone.text import printable


class Scores(NamedTuple):
    """A model's output for one waveform."""

    probabilities: Vector
    embedding: Vector
    ratings: Vector = np.zeros(0)


Engine = Callable[[Sequence[Waveform]], list[Scores]]


def open_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every length it ever saw
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise EmotoneError(
            f"{graph}: the file is damaged or is not an ONNX model. Copy or export it again."
        ) from error


class OnnxEngine:
    """One clip at a time, on the calling thread.

    The networks are too small to gain from a batch or from a pool of threads inside one call. Without them,
    mixed lengths cost no padding, callers scale across cores, and a forked process keeps working.
    """

    def __init__(self, graph: Path) -> None:
        self._session = open_session(graph)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._outputs = ["probabilities", "embedding", *["ratings"] * ("ratings" in self.metadata)]

    def __call__(self, waveforms: Sequence[Waveform]) -> list[Scores]:
        runs = (self._session.run(self._outputs, {"waveform": clip[None]}) for clip in waveforms)
        return [Scores(*(output[0] for output in outputs)) for outputs in runs]


def open_onnx(folder: Path) -> Engine | None:
    """The checkpoint's graph, unless it has none or has changed since the graph was made."""
    if not (folder / GRAPH).exists():
        return None
    engine = OnnxEngine(folder / GRAPH)
    if describes_checkpoint(engine.metadata, folder):
        return engine
    logging.getLogger(__name__).warning(
        "%s does not match the checkpoint beside it, so torch is used instead. To renew it, run "
        "`emotone export FOLDER --output FOLDER/model.onnx --overwrite`.",
        printable(str(folder / GRAPH)),
    )
    return None


def open_torch(
    folder: Path, device: str, int8: bool, bfloat16: bool, threads: int | None, cores: int
) -> Engine:
    if int8 and device != "cpu":
        raise EmotoneError(f"int8 runs on the CPU alone. On {device!r}, choose bfloat16 instead.")
    model, extractor = load_model(folder)
    import torch

    from emotone.inference.torch_engine import TorchEngine, move_to

    move_to(model, device)
    model.accelerate(int8)
    # int8 scales its inputs by the whole batch, so a clip's neighbours would change its score.
    return TorchEngine(
        model,
        extractor,
        batched=not int8,
        bfloat16=bfloat16,
        threads=min(cores, threads or torch.get_num_threads()),
    )
