"""A model's answer for one unpadded clip, traced into an ONNX graph."""

import copy
import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from emotone.export.seteab import ExportedSeteab
from emotone.export.spectrum import ExportedLogMel
from emotone.models import MelForAudioClassification, SeteabForAudioClassification
from emotone.models.log_mel import MIN_SAMPLES, SAMPLING_RATE

OPSET = 17


class MelClip(nn.Module):
    def __init__(self, model: MelForAudioClassification) -> None:
        super().__init__()
        self.log_mel = ExportedLogMel()
        self.model: Any = copy.deepcopy(model)
        if isinstance(model, SeteabForAudioClassification):
            self.model.seteab = ExportedSeteab(self.model.seteab)

    def forward(self, clip: Tensor) -> tuple[Tensor, Tensor]:
        output = self.model.score(self.log_mel(clip), None)
        return output.logits.exp()[0], output.embedding[0]


def trace_clip(model: Any, extractor: Any) -> tuple[onnx.ModelProto, int]:
    """A graph from `clip` `(1, samples)` to probabilities and embedding, and the fewest samples it takes."""
    serialized = io.BytesIO()
    # The TorchScript exporter takes a second where torch.export takes many, and every training run ends here.
    # What it warns of, a branch frozen by tracing, is what the comparison with torch would catch.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            MelClip(model.requires_grad_(False)).eval(),
            (torch.zeros(1, SAMPLING_RATE),),
            serialized,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["clip"],
            output_names=["clip_probabilities", "clip_embedding"],
            dynamic_axes={"clip": {1: "clip_samples"}},
        )
    return lift_constants(onnx.load_from_string(serialized.getvalue())), MIN_SAMPLES


def lift_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make every constant an initializer, which is where quantisation looks for weights."""
    graph = model.graph
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Constant":
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]
    return model
