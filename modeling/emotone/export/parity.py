"""The comparison with torch that every exported file must pass."""

from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from emotone.models.log_mel import SAMPLING_RATE

# All differ from the traced length, and the first is shorter than any model's window.
PROBE_SAMPLES = (200, 5_003, 37_777)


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


def torch_answers(model: Any, extractor: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The probabilities and embeddings of the probe clips."""
    with torch.no_grad():
        output = model(**extractor(probe_clips(), sampling_rate=SAMPLING_RATE, return_tensors="pt"))
    return output.logits.softmax(-1).numpy(), output.embedding.numpy()


def largest_difference(
    serialized: bytes, probabilities: NDArray[np.float32], embeddings: NDArray[np.float32]
) -> float:
    """Over a padded batch with `lengths`, and the longest clip alone without.

    Embeddings count too, relative to their size: a model that is sure of `no_voice` hides every other fault.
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
    return float(np.max([np.abs(difference).max() for difference in differences]))
