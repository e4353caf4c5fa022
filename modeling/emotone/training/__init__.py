"""Recipes, the Trainer, and runs that end in a checkpoint."""

from emotone.errors import needs_extra

with needs_extra("train", "Training"):
    from emotone.training.lora import add_lora, load_adapter
    from emotone.training.recipe import Recipe, load_recipe
    from emotone.training.run import train
    from emotone.training.trainer import EmotionTrainer, is_main_process

__all__ = [
    "EmotionTrainer",
    "Recipe",
    "add_lora",
    "is_main_process",
    "load_adapter",
    "load_recipe",
    "train",
]
