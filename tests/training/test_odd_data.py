"""Small and untidy tables, through the commands."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from emotone.cli import app
from emotone.corpora import DataSource, load_data, survey
from emotone.evaluation.overlap import TrainingData
from tests.evaluation.pitches import PITCHES, write_manifest, write_tone
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint
from tests.training.tiny import TINY, record


def emotone(folder, *arguments):
    options = ["--data", folder / "clips.csv", "--output", folder / "out", "epochs=1"]
    return CliRunner().invoke(app, list(map(str, [*arguments, *options])), catch_exceptions=False)


def write_splits(folder, **labels):
    rows = [(split, label, label) for split, names in labels.items() for label in names]
    table = pd.read_csv(write_manifest(folder, rows))
    table.assign(split=table["speaker"]).to_csv(folder / "clips.csv", index=False)


@pytest.fixture
def base(tmp_path):
    return mel_checkpoint(tmp_path / "base", **SMALL_SETEAB)


@pytest.mark.parametrize(
    ("command", "result"), [("train", "run.json"), ("adapt", "adaptation.json"), ("compare", "comparison.md")]
)
def test_an_unreadable_file_costs_that_file_and_the_exit_status(tmp_path, base, command, result):
    write_manifest(tmp_path, [(who, label, label) for who in "abcd" for label in ["angry", "sad"] * 2])
    (tmp_path / "005.wav").write_text("not audio")
    arguments = {"train": ["seteab-r4", *TINY], "adapt": [base], "compare": ["seteab-r4", *TINY, "--folds=2"]}
    done = emotone(tmp_path, command, *arguments[command])
    assert done.exit_code == 1 and "005.wav" in done.stderr.splitlines()[-1]
    assert (tmp_path / "out" / result).is_file()


def test_labels_that_a_split_lacks_are_named(tmp_path, base):
    write_splits(
        tmp_path, train=["angry", "happy", "sad"], validation=["sad"], test=["angry", "sad", "bored"]
    )
    done = emotone(tmp_path, "adapt", base)
    assert done.exit_code == 0
    assert "Left out of test and its score, because no training clip has it: bored" in done.stderr
    assert "validation has no clip of angry, happy" in done.stderr
    assert "The scores leave out bored, happy" in done.stderr


def test_adapting_scores_the_test_clips_without_a_voice_too(tmp_path, base, monkeypatch):
    monkeypatch.setitem(PITCHES, "no_voice", 5000)
    write_splits(tmp_path, **dict.fromkeys(["train", "validation", "test"], ("angry", "sad", "no_voice")))
    emotone(tmp_path, "adapt", base)
    report = json.loads((tmp_path / "out/adaptation.json").read_text())
    assert (report["after"]["clips"], report["after_in_common"]["clips"]) == (3, 2)
    assert report["after"]["ua"] == record(tmp_path / "out")["test"]["ua"]


def test_clips_of_a_few_samples_and_of_a_minute_train_one_by_one(tmp_path):
    write_splits(tmp_path, **dict.fromkeys(["train", "validation", "test"], ("angry", "sad")))
    for number, seconds in enumerate([0.002, 61, 0.003, 31, 0.004, 0.5]):
        write_tone(tmp_path / f"{number:03}.wav", 400, seconds, number)
    done = emotone(tmp_path, "train", "seteab-r4", *TINY, "batch_size=1", "augmentation={}")
    assert done.exit_code == 0 and "(clips: 2, labels: 2)" in done.stdout
    assert (
        "no better than always answering the majority class" in done.stdout and "emotone adapt" in done.stdout
    )


def test_one_voice_is_called_optimistic_and_its_name_stays_text(tmp_path):
    manifest = write_manifest(tmp_path, [("=1+1", label, label) for label in ["angry", "sad"] * 4])
    assert "optimistic" in emotone(tmp_path, "train", "seteab-r4", *TINY).stdout
    assert set(pd.read_csv(tmp_path / "out/clips.csv")["speaker"]) == {"'=1+1"}
    table, _ = survey(load_data(DataSource(manifest))["train"])
    assert "1 of its 1 speakers" in TrainingData.of(tmp_path / "out").why_optimistic(table)
