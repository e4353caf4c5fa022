"""A model's folder, whoever made it."""

from pathlib import Path

from emotone.inference.checkpoints import BUNDLED, Model, _download, bundled_names


def locate(model: Model) -> Path:
    if model in bundled_names():
        return BUNDLED / model
    folder = Path(model).expanduser()
    return folder if folder.is_dir() else _download(str(model), maybe_hub_id=isinstance(model, str))
