"""`org/name@revision`, wherever a model is named."""

import json

import pytest
from huggingface_hub import ModelCard, constants
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForSequenceClassification
from typer.testing import CliRunner

from emotone import EmotoneError, Recognizer, checkpoint_path
from emotone.cli import app
from emotone.evaluation.classifier import Classifier
from emotone.publishing import publish_model
from emotone.publishing.card import model_card
from emotone.training import load_recipe
from emotone.training.building import build_model
from tests.audio.recordings import SPEECH_FILE
from tests.export.tiny import edit_json
from tests.publishing.conftest import add_records
from tests.publishing.stand_in import Repository
from tests.tiny_hybrid import tiny_wav2vec2

NAME = "org/model"


def test_a_pinned_model_stays_what_it_was(hub, run, monkeypatch):
    first = pytest.approx(Recognizer(run).predict(SPEECH_FILE).scores, abs=1e-3)
    said = CliRunner().invoke(app, ["publish", str(run), NAME]).stderr
    pinned = said.split()[-1]
    hub.repositories[NAME].tags["v1.0"] = pinned.removeprefix(f"{NAME}@")
    edit_json(run / "config.json", calibration_temperature=5.0)
    publish_model(add_records(run, corpora=["emodb"]), NAME)

    assert Recognizer(NAME).predict(SPEECH_FILE).scores != first
    assert Recognizer(f"{NAME}@v1.0").predict(SPEECH_FILE).scores == first
    row = CliRunner().invoke(app, ["predict", str(SPEECH_FILE), "--model", pinned, "--format", "jsonl"])
    assert json.loads(row.stdout)["scores"] == first
    recipe = load_recipe("adapt-seteab", [f"base={pinned}"]).with_whole_paths()
    assert build_model(recipe, ["angry", "sad"])[0].name_or_path == checkpoint_path(pinned)

    add_records(run, corpora=["own"], base=pinned, distillation={"teacher": f"{NAME}@v1.0"})
    card = model_card(run, "org/adapted")
    assert ModelCard(card).data.base_model == [NAME] and pinned in card and f"{NAME}@v1.0" in card
    assert "CREMA-D" in card and "EmoDB" not in card

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Recognizer(pinned).predict(SPEECH_FILE).scores == first


def test_another_library_s_model_is_pinned_too(hub, tmp_path):
    repository = hub.repositories[NAME] = Repository(private=True)
    for tag, labels in (("old", ["angry", "sad"]), ("new", ["happy", "neutral"])):
        config = tiny_wav2vec2(8, 1, 8, 4, id2label=dict(enumerate(labels)))
        for part in (Wav2Vec2ForSequenceClassification(config), Wav2Vec2FeatureExtractor()):
            part.save_pretrained(tmp_path / tag)
        repository.files = {file.name: file.read_bytes() for file in (tmp_path / tag).iterdir()}
        repository.tags[tag], repository.history[repository.sha] = repository.sha, repository.files
    assert Classifier(f"{NAME}@old").labels == ["angry", "sad"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{NAME}@v9", "no such revision"),
        (f"{NAME}@refs/pr/9", "no such revision"),
        (f"{NAME}@", "names no revision"),
        ("seteab-r4@v1", "no such model"),
        ("org/absent", "HTTP 404.*hf auth login"),
    ],
)
def test_a_wrong_pin_never_means_the_latest(hub, name, message):
    hub.repositories[NAME] = Repository(private=True)
    with pytest.raises(EmotoneError, match=message):
        checkpoint_path(name)


def test_a_refused_download_gives_the_hub_s_reason(hub):
    hub.faults["info"], hub.reason = 429, "Too many downloads"
    with pytest.raises(EmotoneError, match=r"HTTP 429: Too many downloads\. Try again later"):
        checkpoint_path(NAME)


def test_a_folder_may_have_an_at_sign_in_its_name(run):
    assert checkpoint_path(str(folder := run.rename(run.with_name("run@2")))) == str(folder)
