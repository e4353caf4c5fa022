"""Making and loading the pretrained modules, cut to the layers that run.

They are imported late: that takes a while, and SETEAB's users never need them.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import CONFIG_NAME, logging
from transformers.utils.hub import cached_file, extract_commit_hash

from .configuration_hybrid import BACKBONE_TYPES, HybridConfig
from .hybrid_download import first_layers

# What the bundled checkpoints were trained on, so that a change on the Hub cannot alter a recipe.
PINNED_REVISIONS = {
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "facebook/w2v-bert-2.0": "da985ba0987f70aaeb84a80f2851cfac8c697a7b",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
# What the streams compute. A backbone that was built otherwise would load, and give wrong features.
REQUIRED_SETTINGS = {
    "position_embeddings_type": "relative_key",
    "feature_projection_input_dim": 160,
    "conv_pos_batch_norm": False,
}
# A stream that trains sees 25 frames a second, and at most 15 s in prediction.
TRAINED_POSITIONS = 384


def backbone_class(config: PreTrainedConfig) -> Any:
    from transformers import MODEL_MAPPING
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    return WhisperEncoder if config.model_type == "whisper" else MODEL_MAPPING[type(config)]


def load_backbone(config: HybridConfig, stream: str) -> Any:
    """Load one stream's pretrained weights, and record its configuration and revision in `config`."""
    name, depth = getattr(config, f"{stream}_backbone"), max(getattr(config, f"{stream}_layers"))
    revision = getattr(config, f"{stream}_revision") or PINNED_REVISIONS.get(name)
    own = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    if own.model_type not in BACKBONE_TYPES[stream]:
        wanted = " or ".join(BACKBONE_TYPES[stream])
        raise ValueError(f"{name} is a {own.model_type} model. Set {stream}_backbone to a {wanted} model.")
    for setting, required in REQUIRED_SETTINGS.items():
        if getattr(own, setting, required) != required:
            raise ValueError(
                f"{name} has another {setting} than {required}. Choose another {stream}_backbone."
            )
    if depth > own.num_hidden_layers:
        raise ValueError(f"{name} has {own.num_hidden_layers} layers, not {depth}. Lower {stream}_layers.")
    if stream == "acoustic":
        own.update({"num_hidden_layers": depth, "mask_time_prob": 0.0, "mask_feature_prob": 0.0})
        own.update({"add_adapter": False, "gradient_checkpointing": False})
        renamed = None
    else:
        own.update({"encoder_layers": depth})
        renamed = {r"^(model\.)?encoder\.": ""}

    commit = downloaded_commit(name, revision)
    source = first_layers(name, commit, depth) if commit else name
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # or it lists every tensor that is left behind on purpose
    try:
        backbone, report = backbone_class(own).from_pretrained(
            source,
            revision=revision,
            config=own,
            dtype=torch.float32,
            key_mapping=renamed,
            output_loading_info=True,
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{name} lacks {len(missing)} tensors, such as {missing[0]}. Download it again.")
    if stream == "semantic" and config.trains_semantic:
        shrink_whisper(backbone, config.semantic_units)
    backbone.config.name_or_path = name  # and not a folder of this machine
    setattr(config, f"{stream}_config", backbone.config)
    setattr(config, f"{stream}_revision", revision or commit)
    return backbone


@torch.no_grad()
def shrink_whisper(encoder: Any, units: int | None) -> None:
    """Keep the positions that it needs, and the feed-forward units with the largest weights."""
    positions = encoder.embed_positions.weight[:TRAINED_POSITIONS].clone()
    encoder.embed_positions = nn.Embedding.from_pretrained(positions, freeze=False)
    encoder.max_source_positions = encoder.config.max_source_positions = len(positions)
    widest = encoder.config.encoder_ffn_dim
    encoder.config.encoder_ffn_dim = units = min(units or widest, widest)
    for layer in encoder.layers:
        widen, narrow = layer.fc1, layer.fc2
        kept = (widen.weight.norm(dim=1) * narrow.weight.norm(dim=0)).topk(units).indices.sort().values
        widen.weight.data, widen.bias.data = widen.weight[kept], widen.bias[kept]
        narrow.weight.data = narrow.weight[:, kept].contiguous()
        widen.out_features = narrow.in_features = units


def downloaded_commit(name: str, revision: str | None) -> str | None:
    """The Hub commit that a repository's name was last loaded from; None for a folder."""
    if Path(name).is_dir():
        return None
    return extract_commit_hash(cached_file(name, CONFIG_NAME, revision=revision, local_files_only=True), None)


def weights_digest(weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()
