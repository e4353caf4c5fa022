"""Other people's models in `predict`, and several models in `evaluate`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from transformers import Wav2Vec2ForSequenceClassification, pipeline

from emotone import EmotoneError, Recognizer
from emotone.corpora import DataSource, load_data
from emotone.evaluation.peers import evaluate_models, peers_markdown
from tests.audio.recordings import RATE, babble, silence
from tests.evaluation.pitches import PITCHES, PitchReader, write_manifest
from tests.evaluation.test_evaluate import save_foreign
from tests.export.tiny import SMALL_SETEAB, edit_json, mel_checkpoint
from tests.training.test_ratings import emotone_command


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    rows = [(speaker, label, label) for speaker in "abcdef" for label in ("angry", "happy", "sad")]
    return write_manifest(tmp_path_factory.mktemp("clips"), rows)


@pytest.fixture
def theirs(tmp_path):
    return save_foreign(tmp_path / "theirs", Wav2Vec2ForSequenceClassification)


def reader(name, folder, **pitches):
    model = PitchReader(folder, pitches)
    model.name = model.model = name
    return model


def test_models_are_compared_on_the_clips_that_all_can_be_scored_on(manifest, tmp_path):
    right = reader("right", tmp_path, **PITCHES)
    # It cannot say sad, and takes half of the rest for a label that the data lacks.
    narrow = reader("org/narrow", tmp_path, anger=400, happy=1000, bored=800)
    twin = reader("twin", tmp_path, **PITCHES)
    comparison = evaluate_models([right, narrow, twin], load_data(DataSource(manifest)), tmp_path / "out")
    assert comparison["clips"] == right.clips_heard == narrow.clips_heard == 12
    assert [
        (row["model"], row["minus"], row["ua"], row["interval"]) for row in comparison["differences"]
    ] == [
        ("org/narrow", "right", -0.5, [-0.5, -0.5]),
        ("twin", "right", 0, [0, 0]),
        ("twin", "org/narrow", 0.5, [0.5, 0.5]),
    ]
    left_out = [
        json.loads((tmp_path / f"out/{name}/metrics.json").read_bytes())["left_out"]
        for name in ("right", "org_narrow")
    ]
    assert left_out == [{"other_models": 6}, {"unknown_label": 6}]
    verdicts = [
        line.split("|")[-2].strip()
        for line in peers_markdown(comparison).splitlines()
        if "| UA  " in line and "(" in line
    ]
    assert verdicts == ["right", "not clear", "twin"]
    with pytest.raises(EmotoneError, match="already exists"):
        evaluate_models([right, narrow], {}, tmp_path / "out")
    with pytest.raises(EmotoneError, match="Give each once"):
        evaluate_models([right, right], {}, tmp_path / "again")


def test_predict_gives_a_peers_answers_as_evaluate_does(theirs, manifest, tmp_path):
    ours = mel_checkpoint(tmp_path / "ours", **SMALL_SETEAB)
    printed = emotone_command(
        "evaluate", ours, theirs, "--data", manifest, "--rename", "NEU=sad", "--output", tmp_path / "out"
    )
    assert printed == (tmp_path / "out/comparison.md").read_text()
    scores = {
        name: json.loads((tmp_path / f"out/{name}/metrics.json").read_bytes()) for name in ("ours", "theirs")
    }
    (difference,) = json.loads((tmp_path / "out/comparison.json").read_bytes())["differences"]
    assert difference["ua"] == pytest.approx(scores["theirs"]["ua"] - scores["ours"]["ua"])
    assert (scores["ours"]["renamed"], scores["theirs"]["renamed"]["neu"]) == ({}, "sad")
    scored = pd.read_csv(tmp_path / "out/theirs/predictions.csv")
    for _ in range(2):  # the second resumes
        emotone_command("predict", *scored["file"], "--model", theirs, "--output", tmp_path / "rows.csv")
    assert list(pd.read_csv(tmp_path / "rows.csv")["ang"]) == pytest.approx(
        list(scored["p(angry)"]), abs=1e-5
    )


def test_a_peer_gets_timelines_streams_and_no_voice(theirs):
    recognizer, voice = Recognizer(theirs), babble(300, 2)
    expected = {
        each["label"]: each["score"] for each in pipeline("audio-classification", model=theirs)(voice)
    }
    copy = pickle.loads(pickle.dumps(recognizer))
    assert copy.predict(voice, RATE).scores == pytest.approx(expected | {"no_voice": 0}, abs=1e-5)
    call, stream = np.concatenate([voice, silence(3), voice]), recognizer.stream(RATE)
    streamed = [each.label for each in (*stream.feed(call), *stream.flush()) if each.final]
    assert (
        streamed == [each.label for each in recognizer.predict(call, RATE).segments]
        and streamed[1] == "no_voice"
    )
    assert recognizer.embed([voice, silence(1)], RATE).shape == (2, 16)
    assert Recognizer(theirs, labels="angry,happy").labels == ["Happiness", "ang", "no_voice"]
    with pytest.raises(EmotoneError, match="runs in float32"):
        Recognizer(theirs, int8=True)


def test_a_peers_regression_gives_ratings(theirs):
    edit_json(theirs / "config.json", problem_type="regression")
    voice = babble(300, 1)
    raw = pipeline("audio-classification", model=theirs)(voice, function_to_apply="none")
    prediction = Recognizer(theirs).predict(voice, RATE)
    assert prediction.label == "voice"
    assert prediction.ratings == pytest.approx(
        {each["label"].lower(): each["score"] for each in raw}, abs=1e-5
    )
