"""Loading a checkpoint into torch."""

from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError, needs_extra
from emotone.inference.checkpoints import Model, checkpoint_path, read_config


def load_model(model: Model) -> tuple[Any, Any]:
    """A model in evaluation mode, and its feature extractor. A checkpoint that is not whole is refused."""
    folder = Path(checkpoint_path(model))
    with needs_extra("torch", f"Running {model} on torch"):
        from transformers.utils import logging

        from emotone.models import FAMILIES
    if (family := read_config(folder).get("model_type")) not in FAMILIES:
        raise EmotoneError(f"{folder}: the model type {family!r} is not known. Upgrade emotone.")
    _, extractor_class, model_class = FAMILIES[family]
    showed_progress = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        loaded = model_class.from_pretrained(folder, use_safetensors=True)
        return loaded.eval(), extractor_class.from_pretrained(folder)
    except Exception as error:  # safetensors, transformers and the configs each raise their own
        raise EmotoneError(
            f"{folder}: the checkpoint cannot be loaded. Copy or download it again. The cause: {error}"
        ) from error
    finally:
        if showed_progress:
            logging.enable_progress_bar()
