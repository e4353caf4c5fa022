import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from emotone.checkpoint import assemble, checkpoint_path, load_model, strip
from emotone.errors import EmotoneError
from tests.tiny_hybrid import save_tiny_hybrid


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path / "cache"))
    folder = save_tiny_hybrid(tmp_path, trainable_layers=1)
    (folder / "run.json").write_text("{}")
    (folder / "clips.csv").write_text("private")
    return folder


@pytest.fixture
def bundled(run):
    return strip(run, run.parent / "bundled")


def logits(folder):
    model, extractor = load_model(folder)
    clip = np.random.default_rng(0).normal(size=8_000).astype(np.float32)
    return model(**extractor(clip, return_tensors="pt")).logits


def test_a_stripped_model_holds_what_was_trained_and_answers_as_before(run, bundled):
    files = {"config.json", "preprocessor_config.json", "run.json", "trained.safetensors"}
    assert {file.name for file in bundled.iterdir()} == {*files, "installed_emotone.py"}
    kept = [name for name in load_file(bundled / "trained.safetensors") if "backbone" in name]
    assert kept and all(name.startswith("acoustic.backbone.encoder.layers.3.") for name in kept)
    torch.testing.assert_close(logits(bundled), logits(run), atol=0, rtol=0)


def test_later_uses_need_no_backbones_and_a_broken_copy_is_made_again(run, bundled):
    whole = assemble(bundled)
    (whole / "model.safetensors").unlink()
    assert (assemble(bundled) / "model.safetensors").exists()
    shutil.rmtree(run.parent / "whisper")
    assert checkpoint_path(bundled) == str(whole)


def test_new_trained_weights_are_not_answered_from_the_old_assembly(run, bundled):
    before = logits(bundled)
    model, _ = load_model(run)
    torch.nn.init.zeros_(model.head.emotion.weight)
    model.save_pretrained(run)
    shutil.rmtree(bundled)
    assert not torch.allclose(logits(strip(run, bundled)), before)


def test_new_records_are_not_answered_from_the_old_assembly(bundled):
    assemble(bundled)
    (bundled / "metrics.json").write_text("{}")
    assert (assemble(bundled) / "metrics.json").exists()


def test_the_weights_are_as_readable_as_the_files_beside_them(bundled):
    for folder in (bundled, assemble(bundled)):
        assert len({file.stat().st_mode for file in folder.iterdir()}) == 1


def test_many_first_uses_at_once_make_one_copy(run, bundled):
    with ThreadPoolExecutor(4) as pool:
        (whole,) = set(pool.map(assemble, [bundled] * 4))
    assert [folder for folder in whole.parent.iterdir() if folder.is_dir()] == [whole]
    torch.testing.assert_close(logits(whole), logits(run))


def test_changed_backbones_are_refused(run, bundled):
    file = run.parent / "whisper" / "model.safetensors"
    save_file({name: tensor + 1 for name, tensor in load_file(file).items()}, file)
    with pytest.raises(EmotoneError, match="trained on other weights"):
        assemble(bundled)


def test_missing_backbones_and_damage_are_explained(run, bundled):
    shutil.rmtree(run.parent / "w2v2")
    with pytest.raises(EmotoneError, match="could not be loaded"):
        assemble(bundled)
    (bundled / "trained.safetensors").write_bytes(b"cut")
    with pytest.raises(EmotoneError, match="is damaged"):
        assemble(bundled)


def test_strip_overwrites_nothing(run, bundled):
    with pytest.raises(EmotoneError, match="already exists"):
        strip(run, bundled)


@pytest.mark.slow
def test_first_use_offline_says_what_to_do(run, bundled, tmp_path):
    config = bundled / "config.json"
    config.write_text(config.read_text().replace(str(run.parent / "whisper"), "openai/whisper-small"))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    code = "import sys, emotone; emotone.checkpoint_path(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", code, bundled], env=offline, capture_output=True, text=True)
    assert "Run it once with a connection to the Hugging Face Hub" in done.stderr
