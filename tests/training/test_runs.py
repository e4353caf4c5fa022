import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from emotone import Recognizer
from emotone.cli import app
from emotone.corpora import column, load_corpus, take
from emotone.errors import EmotoneError
from emotone.training import predict_clips, synthesis, train
from emotone.training.progress import Progress
from tests.training.tiny import TINY, tiny_recipe

SCRIPT = Path(__file__).parents[2] / "scripts/train.py"
LEARNS = ["epochs=10", "learning_rate=0.02", "augmentation={}"]


def record(run):
    return json.loads((run / "run.json").read_text())


def weights(run):
    return load_file(run / "model.safetensors")


@pytest.fixture(scope="module")
def learned(splits, tmp_path_factory):
    return train(tiny_recipe(*LEARNS), splits, tmp_path_factory.mktemp("run"))


def test_a_run_learns_and_leaves_a_whole_model(learned):
    assert record(learned)["test"]["ua"] == 1
    assert [epoch["epoch"] for epoch in record(learned)["history"]] == list(range(1, 11))
    assert {path.name for path in learned.iterdir()} == {
        *("config.json", "preprocessor_config.json", "model.safetensors", "model.onnx"),
        *("recipe.yaml", "clips.csv", "run.json", "curves.png"),
    }


def test_the_command_trains_on_real_speech_and_recognizer_agrees(sample_data, tmp_path):
    data = ["--corpus", "cremad", "--data", str(sample_data / "cremad"), "--output", str(tmp_path)]
    result = CliRunner().invoke(app, ["train", "paper-seteab-r4", *data, *TINY, "epochs=2"])
    assert result.exit_code == 0, result.output
    assert "epoch 1/2" in result.stderr
    assert " left" in result.stderr
    assert "test: UA" in result.stdout

    clips = take(load_corpus("cremad", sample_data / "cremad")["train"], range(0, 140, 10))
    labels, probabilities = predict_clips(tmp_path, clips)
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
        patch.setattr(Progress, "on_step_end", interrupt)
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
    with pytest.raises(EmotoneError, match="another recipe"):
        train(tiny_recipe(), splits, learned)
    with pytest.raises(EmotoneError, match="other clips"):
        train(tiny_recipe(*LEARNS), {**splits, "train": take(splits["train"], range(20))}, learned)
    assert (learned / "model.safetensors").stat().st_mtime_ns == before
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(EmotoneError, match="other files"):
        train(tiny_recipe(), splits, tmp_path)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learning_rate=1e30", "The loss became nan.*Lower learning_rate"),
        ("model.hiden_size=8", "has no 'hiden_size'"),
        ("model.subsampling=3", "1, 2 or 4"),
        ("labels=[low, bored]", "No training clip is bored"),
        ("mix.emodb.share=1", "mix names emodb"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_its_folder_can_be_used_again(
    splits, tmp_path, override, message
):
    with pytest.raises(EmotoneError, match=message):
        train(tiny_recipe(override), splits, tmp_path)
    assert record(train(tiny_recipe("epochs=1"), splits, tmp_path))["epochs"] == 1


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
    run = train(tiny_recipe(*LEARNS, *taught, "seed=1"), {**splits, "train": misled}, tmp_path / "student")
    assert record(run)["test"]["ua"] == 1
    with pytest.raises(EmotoneError, match="of these test clips"):
        train(tiny_recipe(*taught), {**splits, "test": splits["train"]}, tmp_path / "leak")


@pytest.mark.slow
def test_two_processes_take_the_steps_of_one_with_accumulation(calls, tmp_path):
    from tests.tiny_hybrid import save_tiny_hybrid

    base = save_tiny_hybrid(tmp_path, dropout=0, feature_dropout=0)
    recipe = ["hybrid", "--data", str(calls), "model={}", f"base={base}", "focal_gamma=2", "epochs=2"]
    recipe += ["batch_size=6", "clips_per_epoch=36", "precision=float32"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, SCRIPT, *recipe, "--output", tmp_path / "two"], check=True, env=environment)
    subprocess.run([sys.executable, SCRIPT, *recipe, "gradient_accumulation=2", "--output", tmp_path / "one"])
    two, one = weights(tmp_path / "two"), weights(tmp_path / "one")
    assert not torch.allclose(two["head.emotion.weight"][0], two["head.emotion.weight"][1], atol=1e-3)
    torch.testing.assert_close(two, one, atol=2e-4, rtol=0)


@pytest.mark.slow
def test_a_run_killed_twenty_times_matches_an_unbroken_one(calls, splits, tmp_path):
    overrides, rng = ["epochs=120", "average_epochs=3"], np.random.default_rng(0)
    # Forked from one process that has done the imports, so that the kills land in the work.
    code = (
        "import os, sys, emotone.training\nfrom emotone.cli import main\n"
        "while input():\n"
        "    if pid := os.fork(): print(pid, flush=True); os.wait(); print('ended', flush=True)\n"
        "    else: os.dup2(2, 1); main()"
    )
    command = ["train", "seteab-r4", "--data", calls, "--output", tmp_path / "killed", *TINY, *overrides]
    environment = os.environ | {"EMOTONE_CACHE": str(tmp_path / "cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", code, *command], env=environment, **pipes) as parent:
        for attempt in range(21):
            print("go", file=parent.stdin)
            pid = int(parent.stdout.readline())
            if attempt < 20 and not (tmp_path / "killed/run.json").exists():
                time.sleep(rng.uniform(0.1, 1.5))
                os.kill(pid, signal.SIGKILL)
            assert parent.stdout.readline() == "ended\n"
        print(file=parent.stdin)
    unbroken = train(tiny_recipe(*overrides), splits, tmp_path / "unbroken")
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(unbroken), atol=1e-5, rtol=0)
