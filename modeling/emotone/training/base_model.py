"""Starting a run from a trained checkpoint: a recipe's `base`."""

from typing import Any

import torch
from torch import nn

from emotone.corpora import shared_name
from emotone.errors import EmotoneError
from emotone.inference import load_model
from emotone.models.configuration_emotone import label_options
from emotone.models.hybrid_fusion import Standardiser
from emotone.training.lora import add_lora
from emotone.training.recipe import Recipe


def start_from_base(recipe: Recipe, emotions: list[str]) -> tuple[Any, Any]:
    """The base with a head for these emotions, marked for what the recipe trains, and its extractor."""
    assert recipe.base is not None
    model, extractor = load_model(recipe.base)
    if recipe.head_only and recipe.lora:
        raise EmotoneError(f"Recipe {recipe.name} has both head_only and lora. Set lora=null.")
    fixed = model.config.to_dict() | {"type": model.config.model_type}
    if changed := [name for name, value in recipe.model.items() if name not in fixed or fixed[name] != value]:
        raise EmotoneError(
            f"Recipe {recipe.name}: model.{changed[0]} differs from {recipe.base}, whose shape is fixed. "
            "Remove that key, or set base=null to train a new model."
        )
    replace_head(model, emotions)
    model.requires_grad_(True).freeze()
    for module in model.modules():
        if isinstance(module, Standardiser):
            module.settle()
    if recipe.head_only:
        freeze_all_but_emotions(model)
    return add_lora(model, **recipe.lora.model_dump()) if recipe.lora else model, extractor


@torch.no_grad()
def replace_head(model: Any, emotions: list[str]) -> None:
    """An emotion that the model knows starts from its old weights, a new one from their mean.

    The voice output is kept, and the old temperature is folded in, since the run fits one of its own.
    """
    old, config = model.head.emotion, model.config
    known = {shared_name(label): row for row, label in enumerate(config.emotions)}
    known |= {label: row for row, label in enumerate(config.emotions)}
    new = nn.Linear(old.in_features, len(emotions), device=old.weight.device)
    for row, label in enumerate(emotions):
        source = known.get(label, known.get(shared_name(label)))
        for ours, theirs in ((new.weight, old.weight), (new.bias, old.bias)):
            ours[row] = (
                theirs.mean(0) if source is None else theirs[source]
            ) / config.calibration_temperature
    model.head.emotion = new
    config.update(label_options(emotions) | {"calibration_temperature": 1.0})


def freeze_all_but_emotions(model: Any) -> None:
    model.requires_grad_(False)
    model.head.emotion.requires_grad_(True)
    for part in model.children():
        # The Trainer calls train() at every step, and batch norm would then move its statistics.
        part.eval().train = lambda mode=True, part=part: part
