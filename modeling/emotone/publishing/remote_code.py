"""The copy of `models/` that lets transformers load a checkpoint where emotone is not installed."""

import inspect
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

from emotone.models import FAMILIES, SeteabModel

AUTO_CLASSES = ("AutoConfig", "AutoFeatureExtractor", "AutoModelForAudioClassification")


def auto_map(model_type: str) -> dict[str, str]:
    classes = list(zip(AUTO_CLASSES, FAMILIES[model_type], strict=True))
    if model_type == SeteabModel.config_class.model_type:
        classes.append(("AutoModel", SeteabModel))
    return {auto: f"{Path(inspect.getfile(ours)).stem}.{ours.__name__}" for auto, ours in classes}


def source_files(model_type: str) -> set[Path]:
    """The family's modules and the siblings that they import, found as transformers will find them."""
    entries = {inspect.getfile(ours) for ours in FAMILIES[model_type]}
    return set(map(Path, entries.union(*map(get_relative_import_files, entries))))
