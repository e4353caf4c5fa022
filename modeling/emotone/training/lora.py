"""LoRA on the hybrid's upper Wav2Vec2 layers, through PEFT."""

import json
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError
from emotone.inference import load_model
from emotone.inference.checkpoints import Model
from emotone.models import HybridConfig, HybridForAudioClassification
from emotone.models.modeling_emotone import EmotionHead

ADAPTER = "adapter"
# PEFT would take a config.json for a whole model's.
SETTINGS = "emotone_config.json"
ADAPTED_SETTINGS = ("id2label", "label2id", "calibration_temperature", "detects_voice", "trainable_layers")


def add_lora(model: Any, rank: int = 8, alpha: float = 16, dropout: float = 0.0) -> Any:
    """A `PeftModel` that trains LoRA on the upper half of the Wav2Vec2 layers, the fusion and the head."""
    from peft import LoraConfig, get_peft_model  # takes seconds to import

    if not isinstance(model, HybridForAudioClassification) or model.acoustic is None:
        raise EmotoneError("LoRA adapts Wav2Vec2's layers, and this model has none. Set lora=null.")
    depth = max(model.config.acoustic_layers)
    upper = range(depth // 2, depth)
    # This moves the frozen boundary, and with it what is cached.
    model.config.trainable_layers = max(model.config.trainable_layers, len(upper))
    layers = "|".join(map(str, upper))
    settings = LoraConfig(
        r=rank,
        lora_alpha=alpha,  # type: ignore[arg-type]
        lora_dropout=dropout,
        target_modules=rf"acoustic\.backbone\.encoder\.layers\.({layers})\..*(_proj|_dense)",
        modules_to_save=["fusion", "head"],
    )
    return get_peft_model(model, settings)


def merge_lora(model: Any, run: Path) -> Any:
    """Save the adapter under `run`, and give the plain model with the adapter merged into its weights."""
    folder = run / ADAPTER
    # The base's name, without the path to it on this machine.
    model.peft_config["default"].base_model_name_or_path = Path(model.name_or_path).name
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's unfilled template
    settings = {name: getattr(model.config, name) for name in ADAPTED_SETTINGS}
    (folder / SETTINGS).write_text(json.dumps(settings, indent=1) + "\n")
    return model.merge_and_unload()


def load_adapter(base: Model, adapter: str | Path) -> tuple[Any, Any]:
    """A `PeftModel` of a saved adapter on the model that it was trained from, and the feature extractor."""
    from peft import PeftModel

    for part in (SETTINGS, "adapter_config.json", "adapter_model.safetensors"):
        if not (Path(adapter) / part).is_file():
            raise EmotoneError(f"{adapter} lacks {part}. Give the '{ADAPTER}' folder of an adapted run.")
    model, extractor = load_model(base)
    try:
        settings = json.loads((Path(adapter) / SETTINGS).read_bytes())
        checked = HybridConfig(**model.config.to_dict() | settings)
        model.config.update({name: getattr(checked, name) for name in ADAPTED_SETTINGS})
        model.head = EmotionHead(model.head.emotion.in_features, model.config)
        return PeftModel.from_pretrained(model, adapter).eval(), extractor
    except Exception as error:  # JSON, safetensors, PEFT and torch each raise their own
        raise EmotoneError(
            f"{adapter} does not fit {base}. Give the model that it was adapted from. The cause: {error}"
        ) from error
