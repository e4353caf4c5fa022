import shutil
import sys

import pytest
from safetensors.torch import load_file, save_file

from emotone import EmotoneError, Recognizer, checkpoint, checkpoint_path, models
from emotone.checkpoint import load_model
from emotone.labels import NO_VOICE
from tests.audio.recordings import SPEECH_FILE
from tests.export.tiny import edit_json


@pytest.fixture
def copy(seteab, tmp_path):
    return shutil.copytree(seteab, tmp_path / "copy")


def edit_weights(folder, change):
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def test_the_torch_free_constants_are_the_models():
    assert (checkpoint.FORMAT_VERSION, NO_VOICE) == (models.FORMAT_VERSION, models.NO_VOICE)


@pytest.mark.parametrize("load", [Recognizer, load_model])
@pytest.mark.parametrize("part", ["config.json", "preprocessor_config.json", "model.safetensors"])
def test_a_missing_part(copy, load, part):
    (copy / part).unlink()
    with pytest.raises(EmotoneError, match=part):
        load(copy)


@pytest.mark.parametrize("part", ["config.json", "model.safetensors", "model.onnx"])
def test_a_cut_part(copy, part):
    (copy / part).write_bytes((copy / part).read_bytes()[:-200])
    with pytest.raises(EmotoneError, match=f"{copy}.*again"):
        Recognizer(copy)


def test_a_missing_tensor_is_not_started_at_random(copy):
    edit_weights(copy, lambda weights: weights.pop("head.emotion.weight"))
    with pytest.raises(EmotoneError, match=r"head\.emotion\.weight"):
        Recognizer(copy)


def test_a_newer_format(copy):
    edit_json(copy / "config.json", format_version=99)
    with pytest.raises(EmotoneError, match=r"format 99.*Upgrade"):
        Recognizer(copy)


def test_a_config_that_disagrees_with_its_extractor(copy):
    edit_json(copy / "config.json", normalization="robust")
    with pytest.raises(EmotoneError, match="normalization is robust, and its extractor's plain"):
        Recognizer(copy)


def test_weights_that_give_nan(copy):
    edit_weights(copy, lambda weights: weights["head.emotion.bias"].fill_(float("nan")))
    with pytest.raises(EmotoneError, match="model gave NaN"):
        Recognizer(copy).predict(SPEECH_FILE)


def test_a_stale_graph_is_never_used(copy, caplog):
    edit_weights(copy, lambda weights: weights["head.emotion.bias"][3].fill_(100))
    assert Recognizer(copy).predict(SPEECH_FILE).scores["sad"] == pytest.approx(1)
    assert "does not match" in caplog.text


@pytest.mark.parametrize("name", ["seteab-r5", "runs/frist", "./gone", "a/b/c", ""])
def test_a_mistyped_name_is_not_sent_to_the_hub(tmp_path, monkeypatch, name):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(EmotoneError, match=r"no such model|not a checkpoint"):
        checkpoint_path(name)


def test_a_model_that_needs_torch_names_the_extra(hybrid, monkeypatch):
    monkeypatch.delitem(sys.modules, "emotone.models")
    monkeypatch.delitem(sys.modules, "emotone.models.configuration_emotone")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(EmotoneError, match=r'pip install "\.\[torch\]"'):
        Recognizer(hybrid)


def test_a_hub_id_that_a_folder_hides_has_a_cure(tmp_path, monkeypatch):
    (tmp_path / "acme").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(EmotoneError, match="hf download acme/calls"):
        checkpoint_path("acme/calls")


def test_another_librarys_model_is_not_called_damaged(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "wav2vec2"}')
    with pytest.raises(EmotoneError, match=r"not an emotone model.*only in `emotone predict`"):
        checkpoint_path(tmp_path)
