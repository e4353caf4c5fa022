"""Running a checkpoint's ONNX graph, log-Mel included, with no torch."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from emotone.audio import Waveform
from emotone.errors import EmotoneError
from emotone.inference.scoring import Scored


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

    def __call__(self, waveforms: Sequence[Waveform]) -> list[Scored]:
        runs = (
            self._session.run(["probabilities", "embedding"], {"waveform": clip[None]}) for clip in waveforms
        )
        return [Scored(probabilities[0], embedding[0]) for probabilities, embedding in runs]
