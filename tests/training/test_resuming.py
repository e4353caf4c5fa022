import os

import pytest
import torch

from emotone.errors import EmotoneError
from emotone.training import load_recipe, run, train
from emotone.training.clips import EpochSampler
from emotone.training.run import EpochProgress
from emotone.training.run_folder import RunFolder
from tests.tiny_hybrid import save_backbones
from tests.training.tiny import record, tiny_recipe, weights


def stop(*_, **__):
    raise KeyboardInterrupt


def train_until(epoch, recipe, splits, output):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            EpochProgress,
            "on_epoch_begin",
            lambda _, args, state, *c, **k: stop() if state.epoch >= epoch else None,
        )
        train(recipe, splits, output)


def test_a_run_that_stopped_early_ends_alike_when_killed_at_the_end_and_moved(splits, tmp_path, monkeypatch):
    recipe = tiny_recipe("epochs=60", "patience=1", "learning_rate=0.02")
    unbroken = train(recipe, splits, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run, "calibrate", stop)
        train(recipe, splits, tmp_path / "broken")
    resumed = train(recipe, splits, (tmp_path / "broken").rename(tmp_path / "moved"))
    assert record(resumed)["epochs"] == record(unbroken)["epochs"] < 60
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)


@pytest.mark.parametrize("ending", ["average_epochs=2", "patience=9"])
def test_a_hybrids_epochs_are_saved_without_its_backbones(splits, tmp_path, ending):
    options = [f"model.{key}={value}" for key, value in save_backbones(tmp_path).items()]
    recipe = load_recipe("hybrid", [*options, "epochs=4", "average_epochs=1", "precision=float32", ending])
    train_until(3, recipe, splits, tmp_path / "broken")
    assert not any("backbone" in name for name in weights(RunFolder(tmp_path / "broken").checkpoints()[-1]))
    resumed = weights(train(recipe, splits, tmp_path / "broken"))
    assert any("backbone" in name for name in resumed)
    torch.testing.assert_close(resumed, weights(train(recipe, splits, tmp_path / "whole")), atol=0, rtol=0)


def test_the_latest_checkpoints_are_kept_whatever_their_times(splits, tmp_path):
    recipe, folder = tiny_recipe("epochs=6", "average_epochs=2", "clips_per_epoch=8"), RunFolder(tmp_path)
    train_until(3, recipe, splits, tmp_path)
    for age, checkpoint in enumerate(folder.checkpoints()):
        os.utime(checkpoint, (0, 1000 - 10 * age))
    train_until(4, recipe, splits, tmp_path)
    assert folder.checkpoints() == [folder.checkpoint(step) for step in (2, 3, 4)]


def test_a_run_is_not_resumed_with_other_steps_in_an_epoch(splits, tmp_path, monkeypatch):
    train_until(1, tiny_recipe(), splits, tmp_path)
    monkeypatch.setattr(EpochSampler, "__len__", lambda self: len(self.seconds) // 2)  # each of two processes
    with pytest.raises(EmotoneError, match="another number of processes"):
        train(tiny_recipe(), splits, tmp_path)


def test_a_second_command_cannot_take_a_folder_from_the_first(splits, tmp_path, monkeypatch):
    def second_command(*_, **__):
        with pytest.raises(EmotoneError, match="still going"), RunFolder(tmp_path).exclusively():
            pass

    with monkeypatch.context() as patch:
        patch.setattr(EpochProgress, "on_epoch_begin", second_command)
        train(tiny_recipe("epochs=1"), splits, tmp_path)
    with RunFolder(tmp_path).exclusively(), pytest.raises(EmotoneError, match="still going"):
        train(tiny_recipe("epochs=1"), splits, tmp_path)

    (tmp_path / "training-state/left-by-a-kill").mkdir(parents=True)
    train(tiny_recipe("epochs=1"), splits, tmp_path)
    assert not (tmp_path / "training-state").exists()
