"""The steps of an export: load, trace, quantise, batch, compare with torch, and write."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray

from emotone.checkpoint import graph_metadata, load_model, network_kind
from emotone.errors import EmotoneError
from emotone.export.quantization import multiply_in_int8, store_in_float16, store_in_int8
from emotone.export.tracing import loop_over_batch, trace_clip
from emotone.files import atomic
from emotone.models.log_mel import SAMPLING_RATE

LARGEST_FILE = 2_000_000_000
FLOAT_TOLERANCE = 1e-3
# Wide, because it only has to catch a broken graph: what int8 costs in accuracy is measured on speech.
INT8_TOLERANCE = 0.2


# All differ from the traced length, and the first is shorter than any model's window.
PROBE_SAMPLES = (200, 5_003, 37_777)


def write_onnx(folder: Path, output: Path, int8: bool) -> float:
    model, extractor = load_model(folder)
    model.float()
    if 4 * model.num_parameters() > LARGEST_FILE:
        raise EmotoneError(
            f"{folder} is over 2 GB, the limit of one ONNX file. Read fewer layers, or use torch."
        )
    expected = torch_answers(model, extractor)
    clip, fewest_samples = trace_clip(model, extractor)
    if int8:
        clip = store_in_int8(clip if network_kind(model.config) == "mel" else multiply_in_int8(clip))
    exported = loop_over_batch(store_in_float16(clip), fewest_samples, *(each.shape[1] for each in expected))
    about = {
        "sampling_rate": str(SAMPLING_RATE),
        "precision": "int8" if int8 else "float32",
        "voice_sensitivity": str(model.config.voice_sensitivity),
    }
    onnx.helper.set_model_props(exported, graph_metadata(folder) | about)
    serialized = exported.SerializeToString()
    difference = largest_difference(serialized, *expected)
    if not difference <= (INT8_TOLERANCE if int8 else FLOAT_TOLERANCE):
        cure = "Export it without int8." if int8 else "Check that its weights are finite, or run it on torch."
        raise EmotoneError(
            f"{folder}: the ONNX graph's outputs differ from torch's by {difference:.2g}, "
            f"so {output} was not written. {cure}"
        )
    with atomic(output) as draft:
        draft.write_bytes(serialized)
    return difference


def probe_clips() -> list[NDArray[np.float32]]:
    """Digital silence, and syllables of a gliding, breathy buzz: enough like a voice to wake every layer."""
    clips = [np.zeros(8_000, np.float32)]
    for samples in PROBE_SAMPLES:
        time = np.arange(samples) / SAMPLING_RATE
        phase = 2 * np.pi * (130 * time + 6 * np.sin(5 * time))
        buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 30))
        breath = np.random.default_rng(samples).normal(0, 0.003, samples)
        clips.append((0.1 * buzz * np.cos(9 * time) ** 2 + breath).astype(np.float32))
    # Last, because it is the longest: a clip with a pause that gets shortened.
    return [*clips, np.concatenate([clips[-2], np.zeros(SAMPLING_RATE * 2, np.float32), clips[-2]])]


def torch_answers(model: Any, extractor: Any) -> list[NDArray[np.float32]]:
    """The probabilities, embeddings and any ratings of the probe clips."""
    with torch.no_grad():
        output = model(**extractor(probe_clips(), sampling_rate=SAMPLING_RATE, return_tensors="pt"))
    found = output.log_probabilities.exp(), output.embedding, output.ratings
    return [each.numpy() for each in found if each is not None]


def largest_difference(
    serialized: bytes,
    probabilities: NDArray[np.float32],
    embeddings: NDArray[np.float32],
    *ratings: NDArray[np.float32],
) -> float:
    """Over a padded batch with `lengths`, and the longest clip alone without.

    Embeddings and ratings count relative to their size. A model that is sure of `no_voice` would otherwise
    hide every other fault.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
    clips = probe_clips()
    padded = np.stack([np.pad(clip, (0, len(clips[-1]) - len(clip))) for clip in clips])
    lengths = np.array([len(clip) for clip in clips], np.int64)
    together = session.run(None, {"waveform": padded, "lengths": lengths})
    alone = session.run(None, {"waveform": clips[-1][None]})
    differences = [
        together[0] - probabilities,
        alone[0] - probabilities[-1],
        (together[1] - embeddings) / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-6),
    ]
    differences += [(together[2] - each) / max(np.abs(each).max(), 1) for each in ratings]
    return float(np.max([np.abs(difference).max() for difference in differences]))
