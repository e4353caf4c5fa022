"""What emotone is compared with. Weights are random, which changes no time and spares the downloads."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import emotone  # noqa: F401  # first: it turns ONNX Runtime's telemetry off

# isort: split
import numpy as np
import onnx.parser
import onnxruntime
import scipy.fft
import torch
import transformers
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.models.log_mel import HOP, STFT_WINDOW
from research.speed.material import LABELS
from research.speed.measuring import Work

WHISPER_SMALL = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072}
MATRIX = 512
PRODUCT = f"""<ir_version: 8, opset_import: ["" : 17]>
product (float[{MATRIX}, {MATRIX}] x) => (float[{MATRIX}, {MATRIX}] y) {{ y = MatMul (x, w) }}"""


def stock_pipeline(device: str = "cpu") -> Any:
    model = transformers.Wav2Vec2ForSequenceClassification(
        transformers.Wav2Vec2Config(num_labels=len(LABELS))
    )
    extractor = transformers.Wav2Vec2FeatureExtractor()
    return transformers.pipeline(
        "audio-classification", model.eval(), feature_extractor=extractor, device=device
    )


def stock_backbones() -> Callable[[Waveform], None]:
    """The hybrid as its paper runs it, less the head: all of Wav2Vec2-base, and Whisper-small on 30 s."""
    wav2vec2 = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config()).eval()
    whisper = WhisperEncoder(transformers.WhisperConfig(**WHISPER_SMALL)).eval()
    extractors = transformers.Wav2Vec2FeatureExtractor(), transformers.WhisperFeatureExtractor()

    @torch.inference_mode()
    def run(waveform: Waveform) -> None:
        for model, extractor in zip((wav2vec2, whisper), extractors, strict=True):
            model(**extractor(waveform, sampling_rate=SAMPLING_RATE, return_tensors="pt"))

    return run


def egemaps(waveform: Waveform) -> dict[str, Work]:
    """Nothing if openSMILE is absent: its licence keeps it out of emotone's requirements."""
    try:
        import opensmile
    except ModuleNotFoundError:
        print("Leaving out eGeMAPS. To include it, run: pip install opensmile", file=sys.stderr)
        return {}
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    return {"egemaps": partial(smile.process_signal, waveform, SAMPLING_RATE)}


def matrix_products() -> dict[str, Work]:
    """One float32 product of `MATRIX ** 3` multiply-accumulates, in each library at hand."""
    matrix = np.random.default_rng(0).random((MATRIX, MATRIX), np.float32)
    graph = onnx.parser.parse_model(PRODUCT)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "w"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return {
        "onnxruntime product": partial(session.run, None, {"x": matrix}),
        "numpy product": partial(np.matmul, matrix, matrix),
        "torch product": partial(torch.mm, torch.from_numpy(matrix), torch.from_numpy(matrix)),
    }


def bare_ffts(waveform: Waveform) -> dict[str, Work]:
    """Of frames that are already cut and windowed."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform, STFT_WINDOW)[::HOP].copy()
    return {
        "numpy fft": partial(np.fft.rfft, frames),
        "scipy fft": partial(scipy.fft.rfft, frames),
        "torch fft": partial(torch.fft.rfft, torch.from_numpy(frames)),
    }
