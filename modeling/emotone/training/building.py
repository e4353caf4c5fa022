"""The model that a recipe trains: a new one, or a trained `base` with a new head."""

import dataclasses
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn
from transformers import set_seed

from emotone.checkpoint import load_model
from emotone.errors import EmotoneError
from emotone.labels import shared_name
from emotone.models import FAMILIES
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
        model.requires_grad_(False).head.emotion.requires_grad_(True)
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


def build_model(recipe: Recipe, emotions: list[str]) -> tuple[Any, Any]:
    set_seed(recipe.seed)
    if recipe.base:
        return start_from_base(recipe, emotions)
    options = dict(recipe.model)
    if (family := options.pop("type", "seteab")) not in FAMILIES:
        raise EmotoneError(
            f"Recipe {recipe.name}: model.type is {family}. Choose one of {', '.join(FAMILIES)}."
        )
    config_class, _, model_class = FAMILIES[family]
    kinds: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(config_class)}
    for name, value in options.items():
        if name not in kinds:
            raise EmotoneError(f"Recipe {recipe.name}: {config_class.__name__} has no '{name}'. Remove it.")
        if kinds[name] in (bool, int, float):
            try:  # YAML reads 1e-1 as text, and the text "false" would count as true
                options[name] = TypeAdapter(kinds[name]).validate_python(value)
            except ValidationError as error:
                raise EmotoneError(
                    f"Recipe {recipe.name}: model.{name}: {error.errors()[0]['msg']}."
                ) from None
    try:
        return model_class.from_recipe(options, emotions)
    except (TypeError, ValueError) as error:
        raise EmotoneError(f"Recipe {recipe.name}, under model: {error}") from error
