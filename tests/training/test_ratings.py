"""Votes and numeric ratings, from a manifest through training to every interface."""

import csv
import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoFeatureExtractor, AutoModelForAudioClassification, TrainerCallback, pipeline
from transformers.integrations import INTEGRATION_TO_CALLBACK
from typer.testing import CliRunner

import emotone.hf  # noqa: F401
from emotone import EmotoneError, Recognizer
from emotone.annotations.writers import write_annotations
from emotone.checkpoint import load_model
from emotone.cli import app
from emotone.corpora import DataSource, load_data, make_splits
from emotone.export import export_onnx
from emotone.publishing.card import model_card
from emotone.training import load_recipe, schedule, train
from emotone.training.building import build_model
from emotone.training.lora import load_adapter
from tests.audio.recordings import RATE, babble, silence, write_wav
from tests.export.tiny import save_shaken
from tests.tiny_hybrid import COMPACT, save_backbones, save_tiny_hybrid, tiny_hybrid
from tests.training.tiny import TINY, record, tiny_recipe

AROUSAL = {"low": 100, "middle": 300, "high": 500}  # far from the scale of a logit
LOW, HIGH = babble(200, 0.5), babble(3500, 0.5)
PLAIN = ["augmentation={}", "label_smoothing=0", "learning_rate=0.01"]


def emotone_command(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def rated(calls):
    """Three raters. The third takes `high` for `middle`, and rates nothing."""
    rows = pd.read_csv(calls)
    rows["arousal"], rows["valence"] = rows["label"].map(AROUSAL), (rows["label"] == "middle") - 0.5
    third = rows.assign(rater=3, label=rows["label"].replace("high", "middle"), arousal=None, valence=None)
    pd.concat([rows.assign(rater=1), rows.assign(rater=2), third]).to_csv(
        calls.with_name("rated.csv"), index=False
    )
    rows.drop(columns="label").to_csv(calls.with_name("unlabelled.csv"), index=False)
    return calls.with_name("rated.csv")


@pytest.fixture(scope="module")
def run(rated, tmp_path_factory):
    splits = make_splits(load_data(DataSource(rated)))
    return train(tiny_recipe(*PLAIN, "epochs=12"), splits, tmp_path_factory.mktemp("rated") / "run")


def test_a_run_learns_the_ratings_and_the_raters_doubt(run):
    assert min(each["ccc"] for each in record(run)["test"]["ratings"].values()) > 0.7
    assert record(run)["history"][-1]["eval_ccc"] > 0.7
    low, high = Recognizer(run).predict([LOW, HIGH], RATE)
    assert low.ratings["arousal"] < 250 < 350 < high.ratings["arousal"]
    assert 0.15 < high.scores["middle"] < 0.55 and low.scores["middle"] < 0.15


def test_every_interface_gives_the_same_ratings(run, tmp_path):
    file, recognizer = write_wav(tmp_path / "a.wav", HIGH), Recognizer(run)
    prediction = recognizer.predict(file)
    model, extractor = (
        each.from_pretrained(run) for each in (AutoModelForAudioClassification, AutoFeatureExtractor)
    )
    session = onnxruntime.InferenceSession(run / "model.onnx")
    stream, classify = recognizer.stream(RATE), pipeline("audio-classification", model=run, device="cpu")
    on_torch = pipeline("audio-classification", model=model, feature_extractor=extractor, device="cpu")
    model.register_forward_hook(lambda *_: None)  # so that the graph does not stand in
    (row,) = csv.DictReader(io.StringIO(emotone_command("predict", file, "--model", run, "--format", "csv")))
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["ratings"])
        == recognizer.ratings
        == ["arousal", "valence"]
    )
    spoken = recognizer.predict(file, spans=[{"start": 0, "end": 0.5, "speaker": "ann"}])
    for found in (
        model(**extractor(HIGH, sampling_rate=RATE, return_tensors="pt")).ratings[0].tolist(),
        session.run(["ratings"], {"waveform": HIGH[None]})[0][0],
        classify(file)[0]["ratings"].values(),
        on_torch(file)[-1]["ratings"].values(),
        prediction.segments[0].ratings.values(),
        [*stream.feed(HIGH), *stream.flush()][-1].ratings.values(),
        *(each.ratings.values() for each in (spoken, spoken.segments[0], spoken.speakers["ann"])),
        Recognizer(run, labels="low,high").predict(file).ratings.values(),
        json.loads(emotone_command("predict", file, "--model", run, "--format", "jsonl"))["ratings"].values(),
        [float(row[name]) for name in recognizer.ratings],
    ):
        assert list(found) == pytest.approx(list(prediction.ratings.values()), rel=1e-2, abs=1e-2)
    header, line = emotone_command("predict", file, "--model", run).splitlines()
    assert line[: header.index("arousal") + len("arousal")].endswith(f"{prediction.ratings['arousal']:.2f}")


def test_a_timeline_follows_the_ratings_and_silence_has_none(run, tmp_path):
    recognizer = Recognizer(run)
    call = np.concatenate([babble(200, 12), silence(3), babble(3500, 12)])
    prediction = recognizer.predict(call, RATE)
    voiced = [each for each in prediction.segments if each.label != "no_voice"]
    arousal = [each.ratings["arousal"] for each in voiced]
    assert len(voiced) > 2 and arousal[0] < prediction.ratings["arousal"] < arousal[-1]
    nothing = {"arousal": None, "valence": None}
    assert [each.ratings for each in prediction.segments if each.label == "no_voice"] == [nothing]
    assert recognizer.predict(silence(1), RATE).to_dict()["ratings"] == nothing
    for name in ("call.srt", "call.TextGrid"):
        write_annotations([prediction], tmp_path / name)
        assert f"{arousal[0]:.2f}" in (tmp_path / name).read_text()


def test_a_model_without_ratings_mentions_none():
    prediction = Recognizer().predict(LOW, RATE)
    assert prediction.ratings == {} and "ratings" not in json.dumps(prediction.to_dict(timeline=True))


@pytest.mark.parametrize("manifest", ["rated.csv", "unlabelled.csv"])
def test_evaluate_scores_the_ratings(run, rated, manifest, tmp_path):
    printed = emotone_command(
        "evaluate", run, "--data", rated.with_name(manifest), "--include-training", "--output", tmp_path
    )
    ratings = json.loads((tmp_path / "metrics.json").read_bytes())["ratings"]
    rows = pd.read_csv(tmp_path / "predictions.csv")
    error = (rows["rated(arousal)"] - rows["predicted(arousal)"]).abs().mean()
    assert ratings["arousal"]["mean_error"] == pytest.approx(error, rel=1e-4) and error < 80
    page = (tmp_path / "report.html").read_text()
    assert all(f"{ratings['valence']['ccc']:.3f}" in text for text in (printed, page))
    assert ("Macro F1" in printed) == ("Confusion matrix" in page) == (manifest == "rated.csv")


def test_ratings_that_cannot_be_scored_or_learned_are_explained(rated, splits, tmp_path):
    with pytest.raises(EmotoneError, match="compact gives none and the data has arousal, valence"):
        emotone_command(
            "evaluate", "compact", "--data", rated.with_name("unlabelled.csv"), "--output", tmp_path
        )
    with pytest.raises(EmotoneError, match="have no ratings"):
        train(tiny_recipe("ratings=arousal"), splits, tmp_path / "run")
    with pytest.raises(EmotoneError, match="monitor is ccc"):
        train(tiny_recipe("patience=1", "monitor=ccc"), splits, tmp_path / "run")


def test_the_card_gives_the_ratings_scores(run):
    card, ccc = (
        ModelCard(model_card(run, "org/model", None, None)),
        record(run)["test"]["ratings"]["arousal"]["ccc"],
    )
    assert "`ratings` gives arousal, valence." in card.text and f"{ccc:.3f}" in card.text
    assert {each.metric_name: each.metric_value for each in card.data.eval_results}[
        "CCC of arousal"
    ] == round(ccc, 3)


def test_a_run_is_not_resumed_on_other_ratings(run, rated):
    changed = rated.with_name("changed.csv")
    changed.write_text(rated.read_text().replace(",500", ",400"))
    with pytest.raises(EmotoneError, match="other clips"):
        train(tiny_recipe(*PLAIN, "epochs=12"), make_splits(load_data(DataSource(changed))), run)


def test_a_base_keeps_its_ratings_only_while_they_stay_true(run):
    def ratings_after(*overrides):
        return build_model(load_recipe("adapt-head", [f"base={run}", *overrides]), ["a", "b"])[
            0
        ].config.ratings

    assert (ratings_after(), ratings_after("head_only=false")) == (["arousal", "valence"], [])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, COMPACT], ids=["hybrid", "compact"])
def test_a_hybrids_graph_gives_its_ratings(options, tmp_path):
    model, extractor = tiny_hybrid(save_backbones(tmp_path), **options)
    model.set_ratings({"arousal": (3.0, 2.0)})
    folder = save_shaken(model, extractor, tmp_path / "model")
    on_torch = Recognizer(folder).predict(LOW, RATE).ratings
    export_onnx(folder, folder / "model.onnx")
    assert Recognizer(folder).predict(LOW, RATE).ratings == pytest.approx(on_torch, abs=1e-3)


@pytest.mark.slow
def test_an_adapter_holds_its_ratings(rated, tmp_path):
    base, splits = save_tiny_hybrid(tmp_path), make_splits(load_data(DataSource(rated)))
    recipe = load_recipe(
        "hybrid", [f"base={base}", "model={}", "lora={rank: 2}", "average_epochs=1", "epochs=2"]
    )
    run = train(recipe, splits, tmp_path / "run")
    (adapted, extractor), (merged, _) = load_adapter(base, run / "adapter"), load_model(run)
    batch = extractor([LOW, HIGH], return_tensors="pt")
    torch.testing.assert_close(adapted(**batch).ratings, merged(**batch).ratings, rtol=1e-3, atol=1e-3)
    assert merged(**batch).ratings[:, 0].diff() != 0


@pytest.mark.slow
def test_ratings_alone_are_trained_and_compared(rated, tmp_path):
    data = ["--data", rated.with_name("unlabelled.csv"), *TINY, *PLAIN, "epochs=12"]
    printed = emotone_command(
        "train", "seteab-r4", "--output", tmp_path / "run", *data, "patience=9", "monitor=ccc"
    )
    assert "CCC of arousal 0." in printed and "UA" not in printed
    assert Recognizer(tmp_path / "run").labels == ["voice", "no_voice"]
    assert "UA" not in model_card(tmp_path / "run", "org/model", None, None)
    (tmp_path / "idle.yaml").write_text(
        "extends: seteab-r4\nratings: [arousal]\nwarmup: 0.99\nmax_gradient_norm: 1e-12"
    )
    printed = emotone_command(
        "compare", "seteab-r4", tmp_path / "idle.yaml", "--folds", 2, "--output", tmp_path / "folds", *data
    )
    comparison = json.loads((tmp_path / "folds/comparison.json").read_bytes())
    arousal = comparison["recipes"]["seteab-r4"]["ratings"]["arousal"]
    assert arousal["clips"] == 72 and len(arousal["folds"]) == 2 and arousal["ccc"] > 0.6
    assert list(comparison["differences"][-1]["ratings"]) == ["arousal"]
    assert comparison["differences"][-1]["ratings"]["arousal"]["interval"][1] < 0
    assert f"{arousal['ccc']:.3f}" in printed and "UA" not in printed


def test_report_to_reaches_a_tracker_and_its_files_outlast_the_run(splits, tmp_path, monkeypatch):
    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            if "eval_ua" in logs:
                (events := tmp_path / args.output_dir / "runs").mkdir()
                (events / args.run_name).write_text(str(logs["eval_ua"]))

    with pytest.raises(EmotoneError, match=r"Choose from .*tensorboard"):
        train(tiny_recipe("report_to=tensorbored"), splits, tmp_path / "run")
    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "tracker", Tracker)
    recipe = tiny_recipe("report_to=tracker", "epochs=1", "score_validation=false", "score_test=false")
    with pytest.raises(EmotoneError, match="not installed"):
        train(recipe, splits, tmp_path / "run")
    monkeypatch.setattr(schedule, "get_available_reporting_integrations", lambda: ["tracker"])
    run = train(recipe, splits, tmp_path / "run")
    assert float((run / "tensorboard/run").read_text()) == pytest.approx(
        record(run)["history"][0]["eval_ua"], abs=1e-3
    )


def test_adapting_to_ratings_scores_them_on_held_out_speakers(run, rated, tmp_path):
    data = rated.with_name("unlabelled.csv")
    printed = emotone_command("adapt", run, "--data", data, "--output", tmp_path, "epochs=2", "mix={}")
    report = json.loads((tmp_path / "adaptation.json").read_text())
    assert report["ratings"] == record(tmp_path)["test"]["ratings"] and report["after"] is None
    assert printed.splitlines()[-1].startswith("CCC on the test clips: arousal 0.")


def test_adapting_to_votes_keeps_the_raters_doubt(run, rated, tmp_path):
    emotone_command(
        "adapt", run, "--data", rated, "--output", tmp_path, "--recipe=adapt-head", "ratings=none"
    )
    assert json.loads((tmp_path / "adaptation.json").read_text())["split"] == "cross-validation"
    low, high = Recognizer(tmp_path).predict([LOW, HIGH], RATE)
    assert 0.15 < high.scores["middle"] < 0.55 and low.scores["middle"] < 0.15
