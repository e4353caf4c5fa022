"""What a card says of the network, and of the models that it was made from."""

from typing import Any

from emotone.evaluation.tables import escaped
from emotone.inference import bundled_names
from emotone.inference.checkpoints import split_revision
from emotone.publishing.record import LOCAL, Backbone, Record

ENCODERS = {
    "wav2vec2-bert": "w2v-BERT 2.0",
    "wavlm": "WavLM",
    "hubert": "HuBERT",
    "wav2vec2": "Wav2Vec2",
    "whisper": "Whisper's encoder",
}
# As their own cards on the Hub give them.
BACKBONE_LICENCES = {
    "facebook/w2v-bert-2.0": "MIT",
    "facebook/wav2vec2-base-960h": "Apache-2.0",
    "openai/whisper-base": "Apache-2.0",
    "openai/whisper-small": "Apache-2.0",
    "openai/whisper-tiny": "Apache-2.0",
}


def network(record: Record) -> str:
    """What follows "The network is"."""
    config = record.config
    if record.backbones:
        return f"a small head on {' and on '.join(map(_layers, record.backbones))}"
    if config.get("multi_scale"):
        return "MS-SENet, a small convolutional network on MFCCs"
    name = "TIM-Net" if config["model_type"] == "timnet" else "SETEAB"
    ablated = (
        config.get("subsampling") == 1
        or config.get("subsample_each_direction")
        or config.get("se_res2") is False
    )
    return (
        f"{'an ablation of ' * bool(ablated)}{name}, a small convolutional network on the log-Mel spectrogram"
    )


def _layers(backbone: Backbone) -> str:
    layers = "layer" if backbone.layers == 1 else f"{backbone.layers} layers"
    state = "fine-tuned" if backbone.tuned_layers else "frozen"
    if 0 < backbone.tuned_layers < backbone.layers:
        state = f"the top {backbone.tuned_layers} {state}"
    return f"the first {layers} of {ENCODERS[backbone.model_type]} ({state})"


def origin_blocks(record: Record) -> list[str]:
    """The pretrained layers, the base model and the teacher."""
    blocks = []
    if record.backbones:
        blocks.append(f"The pretrained layers come from {' and '.join(map(_credit, record.backbones))}.")
    listed = ", whose corpora are listed too" * record.sources_are_whole
    if record.base:
        blocks.append(f"It was adapted from {_named(record.base)}{listed}.")
    if taught := record.recipe.get("distillation"):
        targets = "scores and features" if taught.get("features") or taught.get("frames") else "scores"
        blocks.append(
            f"It was distilled from the {targets} of {_named(taught['teacher'])}{listed}. "
            "Those targets are model-labelled."
        )
    return blocks


def _credit(backbone: Backbone) -> str:
    source = "a local folder" if backbone.name == LOCAL else escaped(backbone.name)
    return f"{source} ({BACKBONE_LICENCES.get(backbone.name, 'under its own licence')})"


def _named(model: str) -> str:
    return "an unpublished model" if model == LOCAL else f"the model {escaped(model)}"


def base_metadata(record: Record, is_adapter: bool) -> dict[str, Any]:
    """The Hub's `base_model`, which takes only its own ids. Untold, it takes two of them for a merge."""
    if record.base and record.base not in (LOCAL, *bundled_names()):
        names = [split_revision(record.base)[0]]
    else:  # an adapter does not load onto the backbones
        names = [backbone.name for backbone in record.backbones if backbone.name != LOCAL and not is_adapter]
    return (
        {"base_model": names, "base_model_relation": "adapter" if is_adapter else "finetune"} if names else {}
    )
