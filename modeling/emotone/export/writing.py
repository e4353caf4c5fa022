"""The steps of an export: load, trace, quantise, batch, check, write."""

from pathlib import Path

import onnx

from emotone.errors import EmotoneError
from emotone.export.batching import loop_over_batch
from emotone.export.loading import load_folder
from emotone.export.metadata import checkpoint_metadata
from emotone.export.parity import largest_difference, torch_answers
from emotone.export.quantization import multiply_in_int8, store_in_float16, store_in_int8
from emotone.export.tracing import trace_clip
from emotone.files import atomic
from emotone.models import MelForAudioClassification
from emotone.models.log_mel import SAMPLING_RATE

LARGEST_FILE = 2_000_000_000
FLOAT_TOLERANCE = 1e-3
# Wide, because it only has to catch a broken graph: what int8 costs in accuracy is measured on speech.
INT8_TOLERANCE = 0.2


def write_onnx(folder: Path, output: Path, int8: bool) -> float:
    model, extractor = load_folder(folder)
    model.float()
    if 4 * model.num_parameters() > LARGEST_FILE:
        raise EmotoneError(
            f"{folder} is over 2 GB, the limit of one ONNX file. Read fewer layers, or use torch."
        )
    expected, embeddings = torch_answers(model, extractor)
    clip, fewest_samples = trace_clip(model, extractor)
    if int8:
        clip = store_in_int8(clip if isinstance(model, MelForAudioClassification) else multiply_in_int8(clip))
    exported = loop_over_batch(store_in_float16(clip), fewest_samples, expected.shape[1], embeddings.shape[1])
    about = {"sampling_rate": str(SAMPLING_RATE), "precision": "int8" if int8 else "float32"}
    onnx.helper.set_model_props(exported, checkpoint_metadata(folder) | about)
    serialized = exported.SerializeToString()
    difference = largest_difference(serialized, expected, embeddings)
    if not difference <= (INT8_TOLERANCE if int8 else FLOAT_TOLERANCE):
        cure = "Export it without int8." if int8 else "Check that its weights are finite, or run it on torch."
        raise EmotoneError(
            f"{folder}: the ONNX graph's outputs differ from torch's by {difference:.2g}, "
            f"so {output} was not written. {cure}"
        )
    with atomic(output) as draft:
        draft.write_bytes(serialized)
    return difference
