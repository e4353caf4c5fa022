import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from datasets import ClassLabel
from typer.testing import CliRunner

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.checkpoint import load_model
from emotone.cli import app
from emotone.cli.train import _print_scores
from emotone.corpora import (
    DataSource,
    column,
    combine,
    label_names,
    load_corpus,
    load_data,
    make_splits,
    take,
)
from emotone.errors import EmotoneError
from emotone.evaluation.overlap import TrainingData
from emotone.inference import voiced_audio
from emotone.training import load_recipe, synthesis, train
from emotone.training import run as run_module
from emotone.training.building import build_model
from emotone.training.cache import FeatureCache
from emotone.training.clips import CachedClips, collate
from emotone.training.finishing import calibrate, emotion_logits
from emotone.training.run import EpochProgress
from emotone.training.selection import select
from tests.audio.recordings import hiss, write_wav
from tests.tiny_hybrid import save_backbones
from tests.training.tiny import TINY, record, tiny_recipe, weights

LEARNS = ["epochs=20", "learning_rate=0.02", "augmentation={}"]


@pytest.fixture(scope="module")
def learned(splits, tmp_path_factory):
    return train(tiny_recipe(*LEARNS), splits, tmp_path_factory.mktemp("run"))


def test_a_run_learns_and_leaves_a_whole_model(learned):
    assert record(learned)["test"]["ua"] == 1
    assert [epoch["epoch"] for epoch in record(learned)["history"]] == list(range(1, 21))
    assert {path.name for path in learned.iterdir()} == {
        *(
            "config.json",
            "preprocessor_config.json",
            "model.safetensors",
            "model.onnx",
            "installed_emotone.py",
        ),
        *("recipe.yaml", "clips.csv", "run.json", "curves.png", "answers.npz"),
    }
    assert len({path.stat().st_mode for path in learned.iterdir()}) == 1


def test_a_run_that_learned_is_not_likened_to_the_majority_class(learned, capsys):
    _print_scores(learned)
    printed = capsys.readouterr().out
    assert "test: UA" in printed and "majority" not in printed


@pytest.mark.parametrize("normalization", ["plain", "robust"])
def test_the_command_trains_on_real_speech_and_recognizer_agrees(sample_data, tmp_path, normalization):
    data = ["--corpus", "cremad", "--data", str(sample_data / "cremad"), "--output", str(tmp_path)]
    changes = [*TINY, "epochs=2", f"model.normalization={normalization}"]
    result = CliRunner().invoke(app, ["train", "paper-seteab-r4", *data, *changes])
    assert result.exit_code == 0, result.output
    assert "epoch 1/2" in result.stderr
    assert " left" in result.stderr
    assert "test: UA" in result.stdout

    clips = take(load_corpus("cremad", sample_data / "cremad")["train"], range(0, 140, 10))
    model, extractor = load_model(tmp_path)
    cached = CachedClips(
        clips, model.config.emotions, FeatureCache(model, extractor, False, model.config.voice_sensitivity)
    )
    batch = collate(list(map(cached.__getitem__, range(len(cached)))))
    logits = model.forward_cached(batch["features"], batch["lengths"]).logits.detach()
    labels, probabilities = model.config.labels, logits.softmax(-1)
    predictions = Recognizer(tmp_path).predict([audio["path"] for audio in column(clips, "audio")])
    scores = [[prediction.scores[label] for label in labels] for prediction in predictions]
    np.testing.assert_allclose(scores, probabilities, atol=1e-3)


@pytest.mark.parametrize("ending", ["average_epochs=3", "patience=2"])
def test_a_resumed_run_matches_an_unbroken_one(splits, tmp_path, monkeypatch, capsys, ending):
    recipe = tiny_recipe("epochs=5", ending)
    unbroken = train(recipe, splits, tmp_path / "unbroken")

    def interrupt(self, args, state, control, **_):
        if state.epoch > 2.5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EpochProgress, "on_step_end", interrupt)
        train(recipe, splits, tmp_path / "broken")
    (cut := tmp_path / "broken/training-state/checkpoint-999").mkdir()
    (cut / "trainer_state.json").write_text('{"global_st')
    capsys.readouterr()
    resumed = train(recipe, splits, tmp_path / "broken")
    assert "epoch 2/5" not in capsys.readouterr().err
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)
    assert record(resumed)["epochs"] == record(unbroken)["epochs"]


def test_early_stopping_stops(splits, tmp_path):
    recipe = tiny_recipe("epochs=60", "patience=2", "learning_rate=0.02", name="paper-seteab-r4")
    run = record(train(recipe, splits, tmp_path))
    scores = [epoch["eval_ua"] for epoch in run["history"]]
    assert len(scores) == np.argmax(scores) + 3
    assert run["validation"]["ua"] == pytest.approx(max(scores), abs=1e-4)


def test_nothing_is_overwritten(learned, splits, tmp_path):
    before = (learned / "model.safetensors").stat().st_mtime_ns
    train(tiny_recipe(*LEARNS), splits, learned)
    with pytest.raises(
        EmotoneError, match=r"another recipe \(it differs in augmentation, epochs, learning_rate\)"
    ):
        train(tiny_recipe(), splits, learned)
    with pytest.raises(EmotoneError, match="other clips"):
        train(tiny_recipe(*LEARNS), {**splits, "train": take(splits["train"], range(20))}, learned)
    assert (learned / "model.safetensors").stat().st_mtime_ns == before
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(EmotoneError, match="other files"):
        train(tiny_recipe(), splits, tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(EmotoneError, match="other files"):
        train(tiny_recipe(), splits, tmp_path)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learning_rate=1e30", "The loss became nan.*Lower learning_rate"),
        ("model.hiden_size=8", "has no 'hiden_size'"),
        ("model.subsampling=3", "1, 2 or 4"),
        ("model.se_res2=perhaps", "model.se_res2: Input should be a valid boolean"),
        ("lora.rank=4", "no model to start from"),
        ("labels=[low, bored]", "No training clip is bored"),
        ("calibration.offsets.bored=1", "calibration.offsets names bored"),
        ("mix.emodb.share=1", "mix names emodb"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_its_folder_can_be_used_again(
    splits, tmp_path, override, message
):
    with pytest.raises(EmotoneError, match=message):
        train(tiny_recipe(override), splits, tmp_path)
    assert record(train(tiny_recipe("epochs=1"), splits, tmp_path))["epochs"] == 1


def test_calibration_moves_the_named_logits_and_softens_the_scores(splits, tmp_path):
    plain = train(tiny_recipe("epochs=1"), splits, tmp_path / "plain")
    moved = train(
        tiny_recipe("epochs=1", "calibration.offsets={low: -0.5, no_voice: 2}"), splits, tmp_path / "moved"
    )
    soft = train(tiny_recipe("epochs=1", "calibration.softening=2"), splits, tmp_path / "soft")
    change = weights(moved)["head.emotion.bias"] - weights(plain)["head.emotion.bias"]
    assert change.tolist() == pytest.approx([0, -0.5, 0], abs=1e-6)
    assert weights(plain)["head.voice.bias"] - weights(moved)["head.voice.bias"] == pytest.approx(2)
    before, after = (load_model(run)[0].config.calibration_temperature for run in (plain, soft))
    assert after == pytest.approx(2 * before)


def test_unlabelled_clips_train_without_a_teacher_and_are_never_scored(splits):
    def with_others(table):
        return combine([table, table.remove_columns("corpus").add_column("corpus", ["other"] * len(table))])

    mixed = {split: with_others(table) for split, table in splits.items()}
    chosen, _ = select(tiny_recipe("mix.other.labelled=false"), mixed)
    assert {split: set(column(table, "corpus")) for split, table in chosen.items()} == {
        "train": {"own", "other"},
        "validation": {"own"},
        "test": {"own"},
    }


def test_an_anchor_is_called_neutral_as_often_as_asked(splits, tmp_path, monkeypatch):
    def with_everyday(table):
        corpora = ["everyday" if label == "middle" else "own" for label in label_names(table)]
        renamed = table.cast_column("label", ClassLabel(names=["high", "low", "neutral"]))
        return renamed.remove_columns("corpus").add_column("corpus", corpora)

    def watched(model, clips, recipe):
        calibrate(model, clips, recipe)
        said = emotion_logits(model, clips).argmax(1)[clips.targets == 2]
        neutral.extend((said == 2).tolist())

    neutral, mixed = [], {split: with_everyday(table) for split, table in splits.items()}
    monkeypatch.setattr(run_module, "calibrate", watched)
    anchor = "anchor={corpus: everyday, called_neutral: 0.6}"
    train(tiny_recipe("epochs=1", anchor), mixed, tmp_path)
    assert len(neutral) == column(mixed["validation"], "corpus").count("everyday")
    assert sum(neutral) == pytest.approx(0.6 * len(neutral), abs=0.99)


def test_generated_sounds_teach_no_voice(splits, tmp_path):
    recipe = tiny_recipe(*LEARNS, "model.hidden_size=16", "mix.generated={limit: 48}", "max_seconds=0.5")
    run = train(recipe, splits, tmp_path)
    unheard = [synthesis.non_voice(seed)[:8_000] for seed in range(1000, 1020)]
    labels = [prediction.label for prediction in Recognizer(run).predict(unheard, sampling_rate=16_000)]
    assert labels.count("no_voice") >= 16
    assert record(run)["test"]["ua"] > 0.8


def test_a_student_learns_from_its_teacher_alone(learned, splits, tmp_path):
    taught = [f"distillation.teacher={learned}", "distillation.scores=1", "distillation.features=1"]
    misled = splits["train"].map(lambda label: {"label": (label + 1) % 3}, input_columns="label")
    run = train(
        tiny_recipe(*LEARNS, *taught, "seed=1", "epochs=30"),
        {**splits, "train": misled},
        tmp_path / "student",
    )
    assert record(run)["test"]["ua"] == 1
    with pytest.raises(EmotoneError, match="of these test clips"):
        train(tiny_recipe(*taught), {**splits, "test": splits["train"]}, tmp_path / "leak")
    assert TrainingData.of(run).clips["digest"].value_counts().min() == 2  # its own, and its teacher's


@pytest.mark.parametrize("student", ["seteab-r4", "compact"])
def test_a_student_of_a_teachers_frames_is_whole_and_runs_on_its_graph(learned, splits, tmp_path, student):
    settings = [*LEARNS, "distillation={scores: 1, frames: 0.2}", f"distillation.teacher={learned}"]
    settings += ["epochs=30", "save_float16=true", "augmentation={silence: 0.3, tempo: 0.5}"]
    if student == "compact":
        whisper = save_backbones(tmp_path)["semantic_backbone"]
        shape = f"model={{semantic_backbone: {whisper}, semantic_units: 32, width: 16}}"
        recipe = load_recipe("compact", [*settings, shape, "precision=float32", "batch_size=8"])
    else:
        recipe = tiny_recipe(*settings)
    misled = splits["train"].map(lambda label: {"label": (label + 1) % 3}, input_columns="label")
    run = train(recipe, {**splits, "train": misled}, tmp_path / "student")
    assert record(run)["test"]["ua"] == 1
    model, extractor = load_model(run)
    assert weights(run).keys() == model.state_dict().keys()
    assert (weights(run)["head.voice.bias"].dtype, model.dtype) == (torch.float16, torch.float32)
    clip = read_audio(splits["test"][0]["audio"]["path"])
    graph = onnxruntime.InferenceSession(run / "model.onnx").run(None, {"waveform": clip[None]})[0]
    expected = model(**extractor(clip, return_tensors="pt")).logits.exp().detach()
    np.testing.assert_allclose(graph, expected, atol=1e-3)


def test_a_model_of_sounds_that_are_not_speech_still_hears_them(tmp_path):
    time = np.arange(8_000) / 16_000
    for number, (label, pitch) in enumerate([("low", 200), ("high", 3500)] * 20):
        beeps = np.sin(2 * np.pi * pitch * time) * (time % 0.2 < 0.1) / 2 + hiss(8_000, 0.01, number)
        (folder := tmp_path / "clips" / label).mkdir(parents=True, exist_ok=True)
        write_wav(folder / f"{number}.wav", beeps)
    assert not len(voiced_audio(beeps.astype(np.float32)))
    run = train(
        tiny_recipe(*LEARNS), make_splits(load_data(DataSource(str(folder.parent)))), tmp_path / "run"
    )
    assert {prediction.label for prediction in Recognizer(run).predict(folder.parent)} == {"low", "high"}


def test_a_teacher_without_a_clip_list_is_held_to_the_committed_speakers(learned, splits, tmp_path):
    teacher = shutil.copytree(learned, tmp_path / "teacher", ignore=shutil.ignore_patterns("clips.csv"))
    (teacher / "run.json").write_text('{"corpora": ["cremad"]}')
    as_cremad = {
        split: table.remove_columns("corpus").add_column("corpus", ["cremad"] * len(table))
        for split, table in splits.items()
    }
    with pytest.raises(EmotoneError, match=f"trained on {len(splits['test'])} of these test clips"):
        train(tiny_recipe(f"distillation.teacher={teacher}"), as_cremad, tmp_path / "student")


def test_model_options_that_yaml_reads_as_text_keep_their_meaning():
    model, _ = build_model(tiny_recipe("model.dropout=2e-1", "model.se_res2='false'"), ["a", "b"])
    assert (model.config.dropout, model.config.se_res2) == (0.2, False)
