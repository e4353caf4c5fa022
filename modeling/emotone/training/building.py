"""The model that a recipe trains: a new one, or a trained `base` with a new head."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError
from transformers import set_seed

from emotone.checkpoint import load_model
from emotone.errors import EmotoneError
from emotone.labels import shared_name
from emotone.models import FAMILIES
from emotone.models.hybrid_fusion import Standardiser
from emotone.training.lora import add_lora
from emotone.training.recipe import Recipe

Scales = Mapping[str, tuple[float, float]]  # each rating's mean and standard deviation


def start_from_base(recipe: Recipe, emotions: list[str], ratings: Scales | None = None) -> tuple[Any, Any]:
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
    if ratings or not recipe.head_only:  # ratings that do not train would go stale as the embedding moves
        model.set_ratings(ratings or {})
    model.requires_grad_(True).freeze()
    for module in model.modules():
        if isinstance(module, Standardiser):
            module.settle()
    if recipe.head_only:
        model.requires_grad_(False).head.emotion.requires_grad_(True)
        if ratings:
            model.head.ratings.requires_grad_(True)
    return add_lora(model, **recipe.lora.model_dump()) if recipe.lora else model, extractor


def replace_head(model: Any, emotions: list[str]) -> None:
    """An emotion that the model knows starts from its old weights, a new one from their mean.

    The voice output is kept, and the old temperature is folded in, since the run fits one of its own.
    """
    model.set_emotions(emotions, shared_name)


def build_model(recipe: Recipe, emotions: list[str], ratings: Scales | None = None) -> tuple[Any, Any]:
    set_seed(recipe.seed)
    if recipe.base:
        return start_from_base(recipe, emotions, ratings)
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
        model, extractor = model_class.from_recipe(options, emotions)
    except (TypeError, ValueError) as error:
        raise EmotoneError(f"Recipe {recipe.name}, under model: {error}") from error
    model.set_ratings(ratings or {})
    return model, extractor
