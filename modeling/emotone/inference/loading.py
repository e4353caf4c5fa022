"""Loading a checkpoint into torch."""

from pathlib import Path
from typing import Any

from emotone.errors import needs_extra
from emotone.inference.checkpoints import Model, checkpoint_path


def load_model(model: Model) -> tuple[Any, Any]:
    """A model in evaluation mode, and its feature extractor. A checkpoint that is not whole is refused."""
    folder = Path(checkpoint_path(model))
    with needs_extra("torch", f"Running {model} on torch"):
        from emotone.export.loading import load_folder
    return load_folder(folder)
