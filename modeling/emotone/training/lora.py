"""LoRA on the hybrid's upper acoustic layers, through PEFT."""

import copy
import json
from pathlib import Path
from typing import Any

from emotone.checkpoint import ModelName, bundled_names, load_model
from emotone.errors import EmotoneError
from emotone.files import cache_folder
from emotone.models import HybridConfig, HybridForAudioClassification
from emotone.models.head import EmotionHead

ADAPTER = "adapter"
# PEFT would take a config.json for a whole model's.
SETTINGS = "emotone_config.json"
ADAPTED_SETTINGS = (
    "id2label",
    "label2id",
    "calibration_temperature",
    "detects_voice",
    "voice_sensitivity",
    "trainable_layers",
    "ratings",
)
# An adapter holds the whole fusion and head, so these are all that it needs of its base.
BASE_SETTINGS = (
    *(f"{stream}_{key}" for stream in ("acoustic", "semantic") for key in ("backbone", "revision", "layers")),
    *("fusion", "temporal", "pooling", "frame_pooling", "width", "attention_heads", "trim_silence"),
)
# Adapters of format 1 name none of them. These are what the bundled `hybrid` then had.
FIRST_HYBRID = {
    "acoustic_backbone": "facebook/wav2vec2-base-960h",
    "acoustic_layers": [2, 3, 4],
    "semantic_backbone": "openai/whisper-small",
    "semantic_layers": [3, 4, 5, 6],
    "pooling": "mean",
    "frame_pooling": 4,
    "shortens_pauses": True,
}


def add_lora(model: Any, rank: int = 8, alpha: float = 16, dropout: float = 0.0) -> Any:
    """A `PeftModel` that trains LoRA on the upper half of the acoustic layers, the fusion and the head."""
    from peft import LoraConfig, get_peft_model  # takes seconds to import

    if not getattr(model.config, "acoustic_backbone", None):
        raise EmotoneError("LoRA adapts a hybrid's acoustic layers, and this model has none. Set lora=null.")
    depth = max(model.config.acoustic_layers)
    upper = range(depth // 2, depth)
    # This moves the frozen boundary, and with it what is cached.
    model.config.trainable_layers = max(model.config.trainable_layers, len(upper))
    layers = "|".join(map(str, upper))
    settings = LoraConfig(
        r=rank,
        lora_alpha=alpha,  # type: ignore[arg-type]
        lora_dropout=dropout,
        target_modules=rf"acoustic\.backbone\.encoder\.layers\.({layers})\.{model.acoustic.lora_targets}",
        modules_to_save=["fusion", "head"],
    )
    return get_peft_model(model, settings)


def save_adapter_without_lora(model: Any, extractor: Any, run: Path) -> None:
    """A hybrid whose backbones did not move has an adapter too: its fusion and head, with LoRA at zero."""
    shared = {id(weight): weight for weight in model.parameters()}
    _save_adapter(add_lora(copy.deepcopy(model, shared), rank=1), extractor, run)


def merge_lora(model: Any, extractor: Any, run: Path) -> Any:
    """Save the adapter under `run`, and give the plain model with the adapter merged into its weights."""
    _save_adapter(model, extractor, run)
    return model.merge_and_unload()


def _save_adapter(model: Any, extractor: Any, run: Path) -> None:
    folder = run / ADAPTER
    # The base's name, without the path to it on this machine.
    model.peft_config["default"].base_model_name_or_path = Path(model.name_or_path).name
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's unfilled template
    settings = {name: getattr(model.config, name) for name in ADAPTED_SETTINGS}
    settings["aligns_frames"] = extractor.aligns_frames
    settings["base"] = _base_settings(model.config, extractor)
    (folder / SETTINGS).write_text(json.dumps(settings, indent=1) + "\n")


def load_adapter(base: ModelName, adapter: str | Path) -> tuple[Any, Any]:
    """A `PeftModel` of a saved adapter on the model that it was trained from, and the feature extractor."""
    from peft import PeftModel

    for part in (SETTINGS, "adapter_config.json", "adapter_model.safetensors"):
        if not (Path(adapter) / part).is_file():
            raise EmotoneError(f"{adapter} lacks {part}. Give the '{ADAPTER}' folder of an adapted run.")
    model, extractor = load_model(base)
    try:
        settings = json.loads((Path(adapter) / SETTINGS).read_bytes())
        needed = settings.pop("base", None)
        if needed is None and _is_bundled(base) and Path(base).name == "hybrid":
            needed = FIRST_HYBRID
        if needed and (differing := _differing(needed, _base_settings(model.config, extractor))):
            if not _is_bundled(base):
                raise ValueError(f"it was trained with {differing[0]} = {needed[differing[0]]}.")
            model, extractor = _earlier_release(needed, model.config.emotions)
        extractor.aligns_frames = settings.pop("aligns_frames", False)
        checked = HybridConfig(**model.config.to_dict() | settings)
        model.config.update({name: getattr(checked, name) for name in ADAPTED_SETTINGS})
        model.head = EmotionHead(model.head.emotion.in_features, model.config)
        return PeftModel.from_pretrained(model, adapter).eval(), extractor
    except Exception as error:  # JSON, safetensors, PEFT and torch each raise their own
        raise EmotoneError(
            f"{adapter} does not fit {base}. Give the model that it was adapted from. The cause: {error}"
        ) from error


def _base_settings(config: HybridConfig, extractor: Any) -> dict[str, Any]:
    settings = {name: getattr(config, name) for name in BASE_SETTINGS}
    for name in ("acoustic_backbone", "semantic_backbone"):
        if settings[name] and Path(settings[name]).is_absolute():  # not where it lies on this machine
            settings[name] = Path(settings[name]).name
    return settings | {"shortens_pauses": extractor.shortens_pauses}


def _differing(needed: dict[str, Any], present: dict[str, Any]) -> list[str]:
    return [name for name, value in needed.items() if present[name] != value]


def _is_bundled(base: ModelName) -> bool:
    """By its name, or by the folder that `checkpoint_path` assembles for it."""
    return base in bundled_names() or Path(base).is_relative_to(cache_folder("checkpoints"))


def _earlier_release(settings: dict[str, Any], emotions: list[str]) -> tuple[Any, Any]:
    """The bundled hybrid as an adapter knew it: pretrained backbones, and a fusion for it to fill."""
    options = {name: value for name, value in settings.items() if name != "shortens_pauses"}
    model, extractor = HybridForAudioClassification.from_recipe(options, emotions)
    extractor.shortens_pauses = settings["shortens_pauses"]
    return model, extractor
