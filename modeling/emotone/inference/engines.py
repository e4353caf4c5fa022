"""Engines, which turn waveforms into scores, and the one on ONNX Runtime."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from emotone.audio import Waveform
from emotone.checkpoint import GRAPH, describes_checkpoint
from emotone.errors import EmotoneError
from emotone.results import Vector
from emotone.text import printable

LARGE_GRAPH_BYTES = 40_000_000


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

    Mixed lengths then cost no padding, no idle thread spins, and a forked process keeps working. Clips side
    by side use two cores better than one clip split between them.
    """

    def __init__(self, graph: Path) -> None:
        self._session = open_session(graph)
        self.is_large = graph.stat().st_size > LARGE_GRAPH_BYTES
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._outputs = ["probabilities", "embedding", *["ratings"] * ("ratings" in self.metadata)]

    def __call__(self, waveforms: Sequence[Waveform]) -> list[Scores]:
        runs = (self._session.run(self._outputs, {"waveform": clip[None]}) for clip in waveforms)
        return [Scores(*(output[0] for output in outputs)) for outputs in runs]


def open_onnx(folder: Path, name: str = GRAPH) -> OnnxEngine | None:
    """The checkpoint's graph, unless it has none or has changed since the graph was made."""
    if not (folder / name).exists():
        return None
    engine = OnnxEngine(folder / name)
    if describes_checkpoint(engine.metadata, folder):
        return engine
    logging.getLogger(__name__).warning(
        "%s does not match the checkpoint beside it, so torch is used instead. To renew it, run "
        "`emotone export FOLDER --output FOLDER/%s --overwrite`.",
        printable(str(folder / name)),
        name + " --int8" * (name != GRAPH),
    )
    return None
