"""Runs in processes of their own: two under accelerate, and one that is killed."""

import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from emotone.training import train
from emotone.training.run_folder import RunFolder
from tests.mortal import KILLS, mortal
from tests.tiny_hybrid import save_backbones, save_tiny_hybrid
from tests.training.tiny import TINY, record, tiny_recipe, weights

SCRIPTS = Path(__file__).parents[2] / "scripts"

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
    recipe = ["--recipe=adapt-hybrid", "mix={}", "epochs=3", "batch_size=5", "precision=float32"]
    printed = in_two_processes("adapt.py", base, "--data", calls, "--output", run, *recipe)
    assert printed.count("after, on all labels") == 1 and printed.splitlines()[-1].startswith("Better")
    assert (run / "adapter/adapter_model.safetensors").is_file()


def test_a_run_killed_twenty_times_matches_an_unbroken_one(calls, splits, tmp_path):
    overrides, began = ["epochs=40", "average_epochs=3"], time.process_time()
    unbroken = train(tiny_recipe(*overrides), splits, tmp_path / "unbroken")
    whole, killed = time.process_time() - began, RunFolder(tmp_path / "killed")
    lives = np.random.default_rng(0).uniform(0.01, 0.06, KILLS) * whole
    command = ["train", "seteab-r4", "--data", calls, "--output", killed.path, *TINY, *overrides]
    environment = os.environ | {"EMOTONE_CACHE": str(tmp_path / "cache")}
    statuses, reached, start_up = [], set(), 0
    with mortal(command, environment) as live:
        for seconds in [*lives, 0]:
            statuses.append(live(seconds and seconds + start_up)[0])
            # Lives grow until they outlast the start-up, so that later kills land in the training.
            start_up += 0.03 * whole * (set(killed.checkpoints()[-1:]) <= reached)
            reached.update(killed.checkpoints()[-1:])
    # The timers are rough, so the run may finish before the last few of them.
    assert sum(status < 0 for status in statuses) >= KILLS - 5 and max(statuses) == statuses[-1] == 0
    assert len(reached) > 2
    torch.testing.assert_close(weights(killed.path), weights(unbroken), atol=1e-5, rtol=0)


def cached_clips(cache):
    return {
        (index.parent.name, key)
        for index in cache.glob("features/*/[!.]*.json")
        for key in json.loads(index.read_text())
    }


def test_a_cache_killed_twenty_times_as_it_fills_keeps_its_work_and_gives_the_same_run(calls, tmp_path):
    options = [f"model.{key}={value}" for key, value in save_backbones(tmp_path).items()]
    run, cache = tmp_path / "run", tmp_path / "cache"
    command = ["train", "hybrid", "--data", calls, "--output", run, *options, "epochs=1", "precision=float32"]
    # A shard for each clip, and a timer that starts with the filling.
    setup = """
from emotone.training import cache
cache.SHARD_SECONDS, fill, set_timer, left = 0.1, cache.FeatureCache.fill, signal.setitimer, [0]
signal.setitimer = lambda _, seconds: left.append(seconds)
def timed_fill(*arguments):
    set_timer(signal.ITIMER_PROF, left[-1])
    fill(*arguments)
    left.append(set_timer(signal.ITIMER_PROF, 0)[0])
cache.FeatureCache.fill = timed_fill
"""
    with mortal(command, os.environ | {"EMOTONE_CACHE": str(cache)}, setup) as live:
        assert live(0)[0] == 0
        unbroken, whole, kept = weights(run), cached_clips(cache), [set()]
        for seconds in np.random.default_rng(0).uniform(0.02, 0.15, 3 * KILLS):
            if run.joinpath("run.json").exists():
                torch.testing.assert_close(weights(run), unbroken, atol=1e-5, rtol=0)
                shutil.rmtree(run)
                shutil.rmtree(cache / "features")
                kept[-1] = set()
            if live(seconds)[0] < 0:
                assert cached_clips(cache) >= kept[-1]
                kept.append(cached_clips(cache))
            if len(kept) > KILLS:
                break
        assert live(0)[0] == 0
    assert len(kept) > KILLS and sum(set() < clips < whole for clips in kept) >= KILLS // 2
    torch.testing.assert_close(weights(run), unbroken, atol=1e-5, rtol=0)


@pytest.mark.parametrize("largest_file", [5_000, 60_000, 2_000_000])
def test_a_run_that_meets_a_full_disk_says_so_and_can_go_on(calls, tmp_path, largest_file):
    """The limits are met by the clips' table, the feature cache and an epoch's checkpoint."""
    command = [sys.executable, SCRIPTS / "train.py", "seteab-r4", "--data", calls, "epochs=2", "--output"]
    environment = os.environ | {"EMOTONE_CACHE": str(tmp_path / "cache")}
    full = subprocess.run(
        [*command, tmp_path / "run"],
        env=environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file)),
    )
    assert full.returncode == 1 and "Traceback" not in full.stderr, full.stderr
    assert "free space" in full.stderr.splitlines()[-1]
    subprocess.run([*command, tmp_path / "run"], env=environment, check=True)
    assert record(tmp_path / "run")["epochs"] == 2
