"""What `train`, `adapt` and `compare` report is what a user of the saved model gets."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.corpora import DataSource, Fold, column, label_names, load_data, make_splits
from emotone.corpora.splits import readable
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.metrics import score
from emotone.training import train
from emotone.training.adaptation import adapt, adaptation_recipe
from emotone.training.comparison import compare
from tests.training.tiny import record, tiny_recipe

LEARNS = ["epochs=8", "learning_rate=0.02", "augmentation={}"]
LABELS = ["low", "middle", "high"]


@pytest.fixture(scope="module")
def splits(calls, tmp_path_factory):
    """Each test clip has another label's sound in its middle 30 s than in the 50 s around that."""
    folder = tmp_path_factory.mktemp("long")
    sounds = [read_audio(calls.with_name(f"{number}.wav"))[:3_200] for number in range(3)]
    for number, label in enumerate(LABELS):
        ends, middle = np.tile(sounds[number], 125), np.tile(sounds[number - 1], 150)
        soundfile.write(folder / f"{label}.wav", np.concatenate([ends, middle, ends]), 16_000)
    pd.DataFrame({"audio": [f"{label}.wav" for label in LABELS], "label": LABELS}).to_csv(
        folder / "long.csv", index=False
    )
    long = readable(load_data(DataSource(str(folder / "long.csv"))))["train"]
    return {**make_splits(load_data(DataSource(str(calls)))), "test": long}


@pytest.fixture(scope="module")
def base(splits, tmp_path_factory):
    return train(tiny_recipe(*LEARNS), splits, tmp_path_factory.mktemp("base"))


@pytest.fixture
def scored(monkeypatch):
    """The model and the digest of each clip that gets scored."""
    clips, score_table = [], Classifier.score_table

    def noting(self, table):
        clips.extend((self.folder, digest) for digest in column(table, "digest"))
        return score_table(self, table)

    monkeypatch.setattr(Classifier, "score_table", noting)
    return clips


def users_scores(model, table):
    recognizer = Recognizer(model)
    predictions = recognizer.predict([audio["path"] for audio in column(table, "audio")])
    references = [recognizer.labels.index(label) for label in label_names(table)]
    return pytest.approx(score(references, [list(each.scores.values()) for each in predictions]), abs=1e-4)


def test_a_run_reports_what_recognizer_says_of_whole_clips(base, splits):
    for split in ("validation", "test"):
        assert record(base)[split] == users_scores(base, splits[split])


def test_adaptation_reports_it_too_and_scores_no_clip_twice(base, splits, tmp_path, scored):
    report = adapt(adaptation_recipe(str(base), overrides=["epochs=1"]), splits, tmp_path)
    assert {key: report["after"][key] for key in record(base)["test"]} == users_scores(
        tmp_path, splits["test"]
    )
    assert report["before_in_common"]["ua"] == record(base)["test"]["ua"]
    assert len(set(scored)) == len(scored) == len(splits["validation"]) + 2 * len(splits["test"])


def test_a_comparison_scores_whole_clips_and_only_once_they_are_asked_for(splits, tmp_path, scored):
    fold, recipe = Fold(splits), tiny_recipe("epochs=1")
    fold.name = "only"
    compare([recipe], [fold], tmp_path, "validation")
    assert [digest for _, digest in scored] == column(splits["validation"], "digest")
    compare([recipe], [fold], tmp_path)
    assert len(scored) == len(splits["validation"]) + len(splits["test"])
    rows = pd.read_csv(tmp_path / recipe.name / "test.csv")
    predictions = Recognizer(tmp_path / recipe.name / "fold-1").predict(list(rows["file"]))
    expected = [each.scores["low"] / (1 - each.scores["no_voice"]) for each in predictions]
    assert list(rows["p(low)"]) == pytest.approx(expected, abs=1e-4)


def test_a_run_finishes_without_a_graph_if_the_export_fails(splits, tmp_path, monkeypatch, capsys, scored):
    def interrupt(*_):
        raise KeyboardInterrupt

    def fail(*_, **__):
        raise RuntimeError("this torch has no such exporter")

    recipe = tiny_recipe("epochs=1", "score_test=false")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Classifier, "score_table", interrupt)
        train(recipe, splits, tmp_path)
    assert (tmp_path / "model.onnx").exists()
    monkeypatch.setattr(torch.onnx, "export", fail)
    train(recipe, splits, tmp_path)
    message = capsys.readouterr().err
    assert "has no model.onnx" in message and "no such exporter" in message
    assert not (tmp_path / "model.onnx").exists()
    assert record(tmp_path)["validation"] == users_scores(tmp_path, splits["validation"])
    assert "test" not in record(tmp_path) and len(scored) == len(splits["validation"])
