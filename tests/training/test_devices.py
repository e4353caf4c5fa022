"""What can be checked of the GPU path without one."""

import os

import pytest
import torch
from transformers import TrainingArguments

from emotone.models import FAMILIES
from emotone.training import EmotionTrainer, Recipe, add_lora, run
from emotone.training.augmentation import Augmenter
from emotone.training.clips import collate
from emotone.training.recipe import Augmentation
from emotone.training.schedule import training_arguments
from tests.tiny_hybrid import save_backbones, tiny_hybrid

LABELS = ["high", "low", "middle"]
MODELS = {
    "seteab": ("seteab", {"hidden_size": 8, "num_levels": 2}),
    "timnet": ("timnet", {"num_levels": 2}),
    "ms-senet": ("timnet", {"num_levels": 2, "multi_scale": True}),
}


def trainer_of(name, folder, gpus=0, clips=None, **recipe):
    if name == "hybrid":
        model, extractor = tiny_hybrid(save_backbones(folder), LABELS)
        model = add_lora(model, rank=2)
    else:
        family, options = MODELS[name]
        model, extractor = FAMILIES[family][2].from_recipe(options, LABELS)
    args = TrainingArguments(folder / "run", per_device_train_batch_size=4, max_steps=1, use_cpu=True)
    args._n_gpu = gpus
    return EmotionTrainer(
        model, args, processing_class=extractor, train_dataset=clips, recipe=Recipe(**recipe)
    )


def test_one_process_that_sees_several_gpus_uses_one_with_the_batch_asked_for(splits, tmp_path):
    trainer = trainer_of("seteab", tmp_path, gpus=4, clips=splits["train"])
    assert trainer._wrap_model(trainer.model) is trainer.model
    assert len(next(iter(trainer.get_train_dataloader()))["labels"]) == 4


def test_an_accelerator_other_than_cuda_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert training_arguments(Recipe(), tmp_path).use_cpu


@pytest.mark.parametrize("name", [*MODELS, "hybrid"])
def test_a_step_makes_no_tensor_on_the_default_device(splits, tmp_path, name):
    """With `meta` as the default, a tensor made without a device clashes as a CPU's would on a GPU."""
    trainer = trainer_of(name, tmp_path, clips=splits["train"], class_weights=True, precision="bfloat16")
    if name != "hybrid":
        everything = Augmentation(**dict.fromkeys(Augmentation.model_fields, 1))
        trainer.augmenter = Augmenter(everything, None, trainer.args.device)
    batch, losses = collate([trainer.clips[row] for row in range(4)]), []
    for default in ("cpu", "meta"):
        torch.manual_seed(0)
        trainer.model.train()
        state = {key: value.clone() for key, value in trainer.model.state_dict().items()}
        with torch.device(default):
            losses.append(trainer.compute_loss(trainer.model, batch).item())
        trainer.model.load_state_dict(state)
    assert losses[0] == losses[1]


@pytest.mark.parametrize(("name", "kept"), [("seteab", ["8192", "8192"]), ("hybrid", ["1024", "64"])])
def test_backbones_do_not_keep_the_kernels_of_every_length(splits, tmp_path, monkeypatch, name, kept):
    settings = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
    for setting in settings:
        monkeypatch.delenv(setting, raising=False)
    model = trainer_of(name, tmp_path).model
    monkeypatch.setattr(run, "build_model", lambda *_: (model, None))
    monkeypatch.setattr(run, "_fit", lambda *_: seen.extend(os.environ[setting] for setting in settings))
    seen = []
    run.train(Recipe(), splits, tmp_path / "out")
    assert seen == kept and not os.environ.keys() & set(settings)
