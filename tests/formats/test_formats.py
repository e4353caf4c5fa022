"""Files that a release once saved still open, and give the answers that they gave then."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.checkpoint import describes_checkpoint, load_model
from emotone.evaluation.overlap import TrainingData
from emotone.models.configuration_emotone import FORMAT_VERSION
from emotone.publishing.record import Record
from emotone.training import load_adapter, load_recipe


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def saved(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(str(request.param)), tmp_path / "saved")


def answer(saved, name):
    return pytest.approx(json.loads((saved / "answers.json").read_text())[name], abs=1e-3)


def on_torch(saved, model, extractor):
    batch = extractor([read_audio(saved / "tone.wav")], sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        return dict(zip(model.config.labels, model(**batch).logits[0].exp().tolist(), strict=True))


def test_the_checkpoints(saved):
    names = [config.parent.name for config in saved.glob("*/config.json")]
    assert {"seteab", "hybrid"} <= set(names)
    for name in names:
        assert Recognizer(saved / name).predict(saved / "tone.wav").scores == answer(saved, name)
        assert on_torch(saved, *load_model(saved / name)) == answer(saved, name)


def test_the_onnx_file_is_still_taken_for_its_checkpoints(saved):
    from onnxruntime import InferenceSession

    metadata = InferenceSession(saved / "seteab/model.onnx").get_modelmeta().custom_metadata_map
    assert describes_checkpoint(metadata, saved / "seteab")


def test_an_adapter(saved):
    assert on_torch(saved, *load_adapter(saved / "hybrid", saved / "adapter")) == answer(saved, "adapted")


def test_a_runs_records(saved):
    run = saved / "seteab"
    written = yaml.safe_load((run / "recipe.yaml").read_bytes())
    assert load_recipe(run / "recipe.yaml").model_dump(mode="json", exclude_unset=True) == written
    record, heard = Record.of(run).run, TrainingData.of(run)
    assert (record["recipe"], record["epochs"], heard.complete) == ("seteab-r4", 4, True)
    assert len(heard.clips) == record["data"]["train"]["clips"] + record["data"]["validation"]["clips"]
