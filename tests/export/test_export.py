import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save_file

from emotone.audio import read_audio
from emotone.checkpoint import describes_checkpoint, load_model
from emotone.errors import EmotoneError
from emotone.export import export_onnx, seteab_graph
from emotone.export.spectrum import factor_dft
from emotone.export.writing import probe_clips
from emotone.models.log_mel import MIN_SAMPLES, LogMel
from tests.export.tiny import (
    EMOTIONS,
    SMALL_SETEAB,
    edit_json,
    hybrid_checkpoint,
    mel_checkpoint,
    save_shaken,
    with_onnx,
)
from tests.tiny_hybrid import COMPACT, save_backbones, tiny_hybrid

VOICE = probe_clips()[-1]


def open_session(file, threads=1, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.graph_optimization_level = level
    return onnxruntime.InferenceSession(file, options)


def torch_probabilities(folder, clips):
    model, extractor = load_model(folder)
    with torch.no_grad():
        return np.concatenate(
            [model(**extractor(clip, return_tensors="pt")).logits.softmax(-1) for clip in clips]
        )


def onnx_probabilities(session, clips):
    return np.concatenate([session.run(None, {"waveform": clip[None]})[0] for clip in clips])


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return with_onnx(mel_checkpoint(tmp_path_factory.mktemp("seteab"), calibration_temperature=3.0))


@pytest.fixture(scope="module")
def session(checkpoint):
    return open_session(checkpoint / "model.onnx")


@pytest.mark.parametrize("samples", [MIN_SAMPLES, 1_599, 1_600, 1_679, 1_680, 1_681, 30_011])
def test_the_factored_dft_gives_the_fft_s_log_mel(samples):
    clip = torch.from_numpy(VOICE[None, :samples])
    torch.testing.assert_close(factor_dft(LogMel())(clip), LogMel()(clip), atol=2e-3, rtol=0)


def test_the_waveform_is_the_only_required_input_and_labels_are_in_the_metadata(session, checkpoint):
    assert [(entry.name, entry.shape) for entry in session.get_inputs()] == [
        ("waveform", ["batch", "samples"])
    ]
    assert [entry.name for entry in session.get_outputs()] == ["probabilities", "embedding"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == [*EMOTIONS, "no_voice"]
    onnx.checker.check_model(checkpoint / "model.onnx")


def test_every_length_matches_torch(session, checkpoint):
    rng = np.random.default_rng(0)
    clips = [VOICE[:samples] for samples in (1, 399, MIN_SAMPLES, *rng.integers(1, len(VOICE), 12))]
    clips.append(np.tile(VOICE, 14))  # long enough for the widest dilation to reach back
    expected = torch_probabilities(checkpoint, clips)
    assert np.ptp(expected, axis=0).max() > 0.05
    np.testing.assert_allclose(onnx_probabilities(session, clips), expected, atol=2e-4)


def test_real_speech_matches_torch(session, checkpoint, sample_data):
    clips = [read_audio(file) for file in sorted((sample_data / "cremad").rglob("*.wav"))]
    np.testing.assert_allclose(
        onnx_probabilities(session, clips), torch_probabilities(checkpoint, clips), atol=2e-4
    )


def test_what_lies_past_a_clip_s_length_changes_nothing(session):
    lengths = np.array([700, len(VOICE), 9_001])
    together = session.run(None, {"waveform": np.stack([VOICE] * 3), "lengths": lengths})[0]
    np.testing.assert_array_equal(together, onnx_probabilities(session, [VOICE[:end] for end in lengths]))


def test_a_batch_without_lengths_is_whole_rows(session):
    rows = np.stack([VOICE, VOICE[::-1]])
    np.testing.assert_array_equal(session.run(None, {"waveform": rows})[0], onnx_probabilities(session, rows))


@pytest.mark.parametrize("threads", [1, 3])
def test_digital_silence_is_no_voice(checkpoint, threads):
    clips = [np.zeros(samples, np.float32) for samples in (1, 5_003, 80_000, 240_321)]
    assert onnx_probabilities(open_session(checkpoint / "model.onnx", threads), clips)[:, -1].min() > 0.999


def test_the_graph_needs_no_processor_s_special_layout(checkpoint, session):
    plain = open_session(checkpoint / "model.onnx", level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
    np.testing.assert_allclose(
        onnx_probabilities(plain, [VOICE]), onnx_probabilities(session, [VOICE]), atol=1e-4
    )


def test_the_file_holds_no_local_path(checkpoint):
    contents = (checkpoint / "model.onnx").read_bytes()
    assert str(checkpoint).encode() not in contents
    assert b".py" + b"(" not in contents and b"site-packages" not in contents


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (
            "seteab",
            SMALL_SETEAB | {"subsampling": 2, "subsample_each_direction": True, "detects_voice": True},
        ),
        ("seteab", SMALL_SETEAB | {"subsampling": 1, "se_res2": False, "expansion": 3}),
        ("seteab", SMALL_SETEAB | {"normalization": "robust"}),
        ("timnet", {"num_levels": 3}),
        ("timnet", {"multi_scale": True, "num_levels": 2}),
    ],
)
def test_ablations_and_baselines_match_torch(tmp_path, family, options):
    folder = with_onnx(mel_checkpoint(tmp_path, family, **options))
    clips = [VOICE[:3_000], VOICE[::-1].copy()]
    actual = onnx_probabilities(open_session(folder / "model.onnx"), clips)
    np.testing.assert_allclose(actual, torch_probabilities(folder, clips), atol=2e-4)


@pytest.mark.parametrize(
    "options", [{}, {"fusion": "concatenation", "trainable_layers": 1, "frame_pooling": 4}]
)
def test_the_hybrid_matches_torch(tmp_path, options):
    folder = with_onnx(hybrid_checkpoint(tmp_path, **options))
    clips = [VOICE[:samples] for samples in (1, 401, 719, 720, 3_333, 16_000, 20_170)]
    actual = onnx_probabilities(open_session(folder / "model.onnx"), clips)
    np.testing.assert_allclose(actual, torch_probabilities(folder, clips), atol=2e-4)


def test_int8_makes_seteab_small_and_keeps_it_close(checkpoint, session, tmp_path):
    export_onnx(checkpoint, tmp_path / "int8.onnx", int8=True)
    assert (tmp_path / "int8.onnx").stat().st_size < 0.4 * (checkpoint / "model.onnx").stat().st_size
    actual = onnx_probabilities(open_session(tmp_path / "int8.onnx"), [VOICE])
    np.testing.assert_allclose(actual, onnx_probabilities(session, [VOICE]), atol=0.03)


def test_the_int8_hybrid_multiplies_integers_and_ignores_its_batch(tmp_path):
    export_onnx(hybrid_checkpoint(tmp_path), tmp_path / "int8.onnx", int8=True)
    assert b"MatMulInteger" in (tmp_path / "int8.onnx").read_bytes()
    session, rows = open_session(tmp_path / "int8.onnx"), np.stack([VOICE, VOICE[::-1]])
    together = session.run(None, {"waveform": rows})[0]
    np.testing.assert_array_equal(together, onnx_probabilities(session, rows))
    np.testing.assert_allclose(together, torch_probabilities(tmp_path, list(rows)), atol=0.05)


def test_a_wrong_graph_is_not_written(tmp_path, monkeypatch):
    folder = mel_checkpoint(tmp_path, **SMALL_SETEAB)
    (folder / "model.onnx").write_bytes(b"earlier")
    monkeypatch.setattr(seteab_graph, "RES2_DILATION", 1)
    with pytest.raises(EmotoneError, match="differ from torch"):
        export_onnx(folder, folder / "model.onnx")
    assert (folder / "model.onnx").read_bytes() == b"earlier"


def test_a_file_is_stale_once_the_weights_or_a_setting_change(tmp_path):
    folder = with_onnx(mel_checkpoint(tmp_path, **SMALL_SETEAB))
    metadata = open_session(folder / "model.onnx").get_modelmeta().custom_metadata_map
    assert describes_checkpoint(metadata, folder)
    edit_json(folder / "config.json", calibration_temperature=2.0)
    assert not describes_checkpoint(metadata, folder)
    edit_json(folder / "config.json", calibration_temperature=1.0)
    edit_json(folder / "preprocessor_config.json", aligns_frames=False)
    assert not describes_checkpoint(metadata, folder)
    edit_json(folder / "preprocessor_config.json", aligns_frames=True)
    assert describes_checkpoint(metadata, folder)
    weights = load_file(folder / "model.safetensors")
    save_file(weights | {"head.voice.bias": torch.ones(1)}, folder / "model.safetensors")
    assert not describes_checkpoint(metadata, folder)


def test_a_folder_that_is_no_checkpoint_is_named(tmp_path):
    with pytest.raises(EmotoneError, match=f"{tmp_path}: there is no config.json"):
        export_onnx(tmp_path, tmp_path / "model.onnx")


def test_cut_weights_are_refused(tmp_path):
    weights = mel_checkpoint(tmp_path, **SMALL_SETEAB) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-200])
    with pytest.raises(EmotoneError, match="cannot be loaded"):
        export_onnx(tmp_path, tmp_path / "model.onnx")


def test_the_staleness_check_imports_no_torch():
    code = "import sys, emotone.export; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("kind", ["wav2vec2-bert", "wavlm", "compact"])
def test_every_backbone_exports_for_any_length(tmp_path, kind):
    backbones = save_backbones(tmp_path, **({} if kind == "compact" else {"kind": kind}))
    parts = tiny_hybrid(backbones, **(COMPACT if kind == "compact" else {}))
    folder = with_onnx(save_shaken(*parts, tmp_path / "model"))
    clips = [VOICE[:samples] for samples in (1, 560, 719, 720, 881, 20_001)]
    graph = onnx_probabilities(open_session(folder / "model.onnx"), clips)
    np.testing.assert_allclose(graph, torch_probabilities(folder, clips), atol=1e-3)
