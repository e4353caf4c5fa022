"""Options as people type them."""

import json
from pathlib import Path

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from emotone import Recognizer
from emotone.cli import app
from emotone.errors import EmotoneError
from tests.evaluation.pitches import write_manifest
from tests.export.tiny import SMALL_SETEAB, hybrid_checkpoint, mel_checkpoint, with_onnx
from tests.manual import run_command, words


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = {"Très Fâché": "angry", "Sad": "sad", "Happy": "happy"}
    write_manifest(tmp_path, [(who, label, sound) for who in "ab" for label, sound in labels.items()])


@pytest.mark.parametrize("command", ["predict", "train", "adapt", "evaluate", "compare", "export"])
def test_a_tilde_that_the_shell_left_is_the_home_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    arguments = ["seteab-r4", "--output=~/out"]
    context = typer.main.get_command(app).commands[command].make_context(command, arguments)
    assert context.params["output"] == tmp_path / "out"


def test_labels_may_be_typed_as_the_spreadsheet_has_them():
    with_onnx(mel_checkpoint(Path("model"), emotions=["Cross", "sad", "happy"], **SMALL_SETEAB))
    options = "--rename 'cross = Très Fâché' --labels 'Très Fâché, SAD'"
    run_command(f"evaluate model --data clips.csv --output scores {options}")
    metrics = json.loads(Path("scores/metrics.json").read_bytes())
    assert (metrics["clips"], metrics["renamed"]) == (4, {"Cross": "très fâché"})
    assert Recognizer("model", labels="Cross, SAD").labels == ["Cross", "sad", "no_voice"]


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("adapt seteab-r4 clips.csv --output run", "put --data before it"),
        ("train seteab-r4 clips.csv --output run", "put --data before it"),
        ("evaluate seteab-r4 --data clips.csv --output clips.csv", "Give --output a folder"),
        ("publish clips.csv org/clips --dry-run", "add --dataset"),
    ],
)
def test_a_file_in_the_wrong_place_is_named_with_the_cure(command, cure):
    with pytest.raises(EmotoneError, match=f"clips.csv.*{cure}"):
        run_command(command)


def test_an_export_never_replaces_the_weights():
    weights = mel_checkpoint(Path("model"), **SMALL_SETEAB) / "model.safetensors"
    before = weights.read_bytes()
    result = CliRunner().invoke(app, words("export model --output model/model.safetensors --overwrite"))
    assert "part of a checkpoint" in str(result.exception) and weights.read_bytes() == before


def test_evaluate_scores_the_hybrid_as_int8_predicts():
    hybrid_checkpoint(Path("model"))
    run_command("evaluate model --data clips.csv --output scores --int8")
    row = pd.read_csv("scores/predictions.csv").iloc[0]
    assert row["score"] == pytest.approx(Recognizer("model", int8=True).predict(row["file"]).score, abs=1e-6)
    assert "--int8" in json.loads(Path("scores/metrics.json").read_bytes())["caveats"][0]
