"""Runs in processes of their own: two under accelerate, and one that is killed."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from emotone.training import train
from emotone.training.folder import RunFolder
from tests.tiny_hybrid import save_tiny_hybrid
from tests.training.tiny import TINY, record, tiny_recipe, weights

SCRIPTS = Path(__file__).parents[2] / "scripts"
KILLS = 20
# Forks after the imports, and dies of a timer on its own processor time, with no chance to clean up.
# So the kills land in the work, however busy the machine is.
MORTAL = """
import os, signal, matplotlib.figure, onnx, onnxruntime, sklearn.model_selection, emotone.training
from emotone.cli import main
while seconds := input():
    if os.fork():
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    else:
        os.dup2(2, 1)
        signal.setitimer(signal.ITIMER_PROF, float(seconds))
        main()
"""

pytestmark = pytest.mark.slow


def in_two_processes(script, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, SCRIPTS / script]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*launch, *arguments], env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def test_two_processes_take_the_steps_of_one_with_accumulation(calls, tmp_path):
    base = save_tiny_hybrid(tmp_path, dropout=0, feature_dropout=0)
    recipe = ["hybrid", "--data", str(calls), "model={}", f"base={base}", "focal_gamma=2", "epochs=2"]
    recipe += ["batch_size=6", "clips_per_epoch=36", "precision=float32"]
    in_two_processes("train.py", *recipe, "--output", tmp_path / "two")
    alone = [sys.executable, SCRIPTS / "train.py", *recipe, "gradient_accumulation=2"]
    subprocess.run([*alone, "--output", tmp_path / "one"], check=True)
    two, one = weights(tmp_path / "two"), weights(tmp_path / "one")
    assert not torch.allclose(two["head.emotion.weight"][0], two["head.emotion.weight"][1], atol=1e-3)
    torch.testing.assert_close(two, one, atol=2e-4, rtol=0)


def test_two_processes_train_seteab_and_stop_at_its_best_epoch(calls, tmp_path):
    recipe = [*TINY, "epochs=25", "patience=4", "learning_rate=0.02", "batch_size=5", "monitor=loss"]
    printed = in_two_processes("train.py", "seteab-r4", "--data", calls, "--output", tmp_path, *recipe)
    run = record(tmp_path)
    best = min(run["history"], key=lambda epoch: epoch["eval_loss"])
    assert printed.count("test: UA") == 1 and run["test"]["ua"] > 0.8
    assert run["validation"]["ua"] == pytest.approx(best["eval_ua"], abs=1e-4)


def test_two_processes_adapt_with_lora(calls, tmp_path):
    base, run = save_tiny_hybrid(tmp_path), tmp_path / "run"
    recipe = ["epochs=6", "learning_rate=0.01", "batch_size=5", "precision=float32"]
    printed = in_two_processes("adapt.py", base, "--data", calls, "--output", run, *recipe)
    assert printed.count("after, on all labels") == 1 and record(run)["test"]["ua"] > 0.8
    assert (run / "adapter/adapter_model.safetensors").is_file()


def test_a_run_killed_twenty_times_matches_an_unbroken_one(calls, splits, tmp_path):
    overrides, began = ["epochs=40", "average_epochs=3"], time.process_time()
    unbroken = train(tiny_recipe(*overrides), splits, tmp_path / "unbroken")
    whole, killed = time.process_time() - began, RunFolder(tmp_path / "killed")
    lives = np.random.default_rng(0).uniform(0.02, 0.1, KILLS) * whole
    command = ["train", "seteab-r4", "--data", calls, "--output", killed.path, *TINY, *overrides]
    environment = os.environ | {"EMOTONE_CACHE": str(tmp_path / "cache")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    statuses, reached, start_up = [], set(), 0
    with subprocess.Popen([sys.executable, "-c", MORTAL, *command], env=environment, **pipes) as parent:
        for seconds in [*lives, 0]:
            print(seconds and seconds + start_up, file=parent.stdin)
            statuses.append(int(parent.stdout.readline()))
            # Lives grow until they outlast the start-up, so that later kills land in the training.
            start_up += 0.05 * whole * (set(killed.checkpoints()[-1:]) <= reached)
            reached.update(killed.checkpoints()[-1:])
        print(file=parent.stdin)
    # The timers are rough, so the run may finish before the last few of them.
    assert sum(status < 0 for status in statuses) >= KILLS - 5 and max(statuses) == statuses[-1] == 0
    assert len(reached) > 2
    torch.testing.assert_close(weights(killed.path), weights(unbroken), atol=1e-5, rtol=0)
