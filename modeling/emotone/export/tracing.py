"""A model's answer for one unpadded clip, traced into an ONNX graph, and wrapped in a loop over the batch.

Each clip is cut to its own length first. So padding can neither change an answer nor cost time, int8's
scales never see another clip, and the working set stays in the processor's cache however large the batch.
"""

import copy
import io
import warnings
from typing import Any

import onnx
import onnx.parser
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from emotone.checkpoint import network_kind
from emotone.export.kernels import GraphKernels
from emotone.export.seteab_graph import ExportedSeteab
from emotone.export.spectrum import factor_dft
from emotone.models import MelForAudioClassification, SeteabForAudioClassification
from emotone.models import feature_extraction_hybrid as hybrid_features
from emotone.models.alignment import align_frames
from emotone.models.hybrid_streams import WHISPER_UNIT
from emotone.models.log_mel import MIN_SAMPLES, SAMPLING_RATE, LogMel
from emotone.models.long_pauses import shorten_pauses

OPSET = 17


# An input with a default is optional. A clip that `lengths` does not reach takes the whole row.
LOOP = """
batch (float[batch, samples] waveform, int64[given] lengths)
    => (float[batch, {labels}] probabilities, float[batch, {width}] embedding{ratings})
    <int64[0] lengths = {{}}, int64[1] axis_zero = {{0}}, int64[1] axis_one = {{1}},
     int64[3] no_padding = {{0, 0, 0}}, int64[1] fewest_samples = {{{fewest_samples}}}>
{{
    row_count = Shape <end = 1> (waveform)
    row_width = Shape <start = 1> (waveform)
    whole_rows = Expand (row_width, row_count)
    row_lengths = Concat <axis = 0> (lengths, whole_rows)
    trips = Squeeze (row_count)
    probabilities, embedding{looped_ratings} = Loop (trips, "") <body = one_clip (int64 row, bool go_on)
        => (bool going_on, float[{labels}] clip_probabilities, float[{width}] clip_embedding{clip_ratings})
    {{
        going_on = Identity (go_on)
        row_start = Unsqueeze (row, axis_zero)
        row_end = Add (row_start, axis_one)
        row_length = Gather (row_lengths, row_start)
        cut_start = Concat <axis = 0> (row_start, axis_zero)
        cut_end = Concat <axis = 0> (row_end, row_length)
        cut = Slice (waveform, cut_start, cut_end)
        cut_length = Shape <start = 1> (cut)
        shortfall = Sub (fewest_samples, cut_length)
        missing = Max (shortfall, axis_zero)
        padding = Concat <axis = 0> (no_padding, missing)
        clip = Pad (cut, padding)
    }}>
}}
"""


def answers(output: Any) -> tuple[Tensor, ...]:
    """For a batch of one: its probabilities, its embedding, and its ratings if the model gives any."""
    found = output.log_probabilities.exp(), output.embedding, output.ratings
    return tuple(each[0] for each in found if each is not None)


def prepared(clip: Tensor, samples: Tensor, extractor: Any) -> Tensor:
    """As the extractor's own method, for a clip that is padded beyond its `samples`."""
    if extractor.aligns_frames:
        clip = torch.cat([align_frames(clip[:, : samples[0]]), clip[:, samples[0] :]], dim=1)
    return shorten_pauses(clip) if extractor.shortens_pauses else clip


class MelClip(nn.Module):
    fewest_samples = MIN_SAMPLES

    def __init__(self, model: MelForAudioClassification, extractor: Any) -> None:
        super().__init__()
        self.extractor = extractor
        self.log_mel = factor_dft(LogMel())
        self.model: Any = copy.deepcopy(model)
        if isinstance(model, SeteabForAudioClassification):
            self.model.seteab = ExportedSeteab(model.seteab)

    def forward(self, clip: Tensor, samples: Tensor) -> tuple[Tensor, ...]:
        features = self.log_mel(
            prepared(clip, samples, self.extractor), None, self.model.config.normalization
        )
        output = self.model.score(features, None)
        return answers(output)


class HybridClip(nn.Module):
    fewest_samples = hybrid_features.MIN_SAMPLES

    def __init__(self, model: Any, extractor: Any) -> None:
        super().__init__()
        self.front_end = hybrid_features.HybridFrontEnd(extractor.feature_size)
        factor_dft(self.front_end.log_mel)
        self.model, self.extractor = model, extractor
        model.kernels = GraphKernels()

    def forward(self, clip: Tensor, samples: Tensor) -> tuple[Tensor, ...]:
        shortened = prepared(clip, samples, self.extractor)
        with SpelledOutTransposes():
            output = self.model(**self.front_end(shortened, samples - clip.shape[1] + shortened.shape[1]))
        return answers(output)


class CompactClip(HybridClip):
    """Without masks over the samples, which would be a tenth of so small a model's time."""

    def forward(self, clip: Tensor, samples: Tensor) -> tuple[Tensor, ...]:
        clip = prepared(clip, samples, self.extractor)
        levelled = self.front_end.normalise_peak(clip[:, : samples[0]], None)
        levelled = F.pad(levelled, (0, clip.shape[1] - levelled.shape[1]))
        log_mel = self.front_end.log_mel(levelled, None) * WHISPER_UNIT
        frames = torch.zeros_like(samples) + log_mel.shape[1]
        with SpelledOutTransposes():
            stream = self.model.semantic.finish(log_mel, frames, self.model.kernels)
            output = self.model.fuse({"semantic": stream}, log_mel)
        return answers(output)


class SpelledOutTransposes(TorchFunctionMode):
    """The exporter does not know `Tensor.mT`."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function == Tensor.mT.__get__:  # type: ignore[attr-defined]
            return args[0].transpose(-2, -1)
        return function(*args, **kwargs or {})


def trace_clip(model: Any, extractor: Any) -> tuple[onnx.ModelProto, int]:
    """The graph, and the fewest samples that it takes.

    Its inputs are `clip` `(1, samples)`, padded to that many, and `cut_length` `(1,)`, the length before.
    """
    serialized = io.BytesIO()
    # The TorchScript exporter takes a second where torch.export takes many, and every training run ends here.
    # What it warns of, a branch frozen by tracing, is what the comparison with torch would catch.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        model.requires_grad_(False)
        wrappers: dict[str, Any] = {"mel": MelClip, "compact": CompactClip, "hybrid": HybridClip}
        clip = wrappers[network_kind(model.config)](model, extractor)
        torch.onnx.export(
            clip.eval(),
            (torch.zeros(1, SAMPLING_RATE), torch.tensor([SAMPLING_RATE])),
            serialized,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["clip", "cut_length"],
            output_names=[
                "clip_probabilities",
                "clip_embedding",
                *["clip_ratings"] * bool(model.config.ratings),
            ],
            dynamic_axes={"clip": {1: "clip_samples"}},
        )
    return lift_constants(onnx.load_from_string(serialized.getvalue())), clip.fewest_samples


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


def loop_over_batch(
    clip: onnx.ModelProto, fewest_samples: int, labels: int, width: int, ratings: int = 0
) -> onnx.ModelProto:
    third_output = {
        "ratings": f", float[batch, {ratings}] ratings",
        "looped_ratings": ", ratings",
        "clip_ratings": f", float[{ratings}] clip_ratings",
    }
    optional = third_output if ratings else dict.fromkeys(third_output, "")
    graph = onnx.parser.parse_graph(
        LOOP.format(fewest_samples=fewest_samples, labels=labels, width=width, **optional)
    )
    body = graph.node[-1].attribute[0].g
    body.node.extend(clip.graph.node)
    for weight in clip.graph.initializer:
        # ONNX Runtime keeps a spare copy of what a loop's body holds, and these are most of a hybrid.
        (graph if weight.data_type == onnx.TensorProto.INT8 else body).initializer.append(weight)
    return onnx.helper.make_model(
        graph, opset_imports=clip.opset_import, ir_version=clip.ir_version, producer_name="emotone"
    )
