"""Small checkpoints in which every weight matters, so that a wrong wire shows in the answer."""

import json

import torch
from transformers import Wav2Vec2Config, WhisperConfig

from emotone.export import export_onnx
from emotone.models import FAMILIES, HybridConfig, HybridFeatureExtractor, HybridForAudioClassification
from emotone.models.configuration_emotone import label_options

EMOTIONS = ["angry", "happy", "neutral", "sad"]
SMALL_SETEAB = {"hidden_size": 16, "num_levels": 3}


def save_shaken(model, extractor, folder):
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith(("running_var", "variance")):
                tensor.uniform_(0.5, 2)
            elif tensor.is_floating_point():
                tensor += torch.randn_like(tensor) * (
                    0.2 if tensor.ndim == 1 else 0.5 * tensor[0].numel() ** -0.5
                )
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    return folder


def mel_checkpoint(folder, family="seteab", emotions=EMOTIONS, **options):
    torch.manual_seed(0)
    return save_shaken(*FAMILIES[family][2].from_recipe(options, emotions), folder)


def hybrid_checkpoint(folder, **options):
    torch.manual_seed(0)
    acoustic = Wav2Vec2Config(
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=2,
        mask_time_prob=0.0,
    )
    semantic = WhisperConfig(d_model=48, encoder_layers=2, encoder_attention_heads=2, encoder_ffn_dim=64)
    config = HybridConfig(
        acoustic_config=acoustic,
        semantic_config=semantic,
        acoustic_layers=[1, 2],
        semantic_layers=[1, 2],
        width=16,
        **options,
        **label_options(EMOTIONS),
    )
    return save_shaken(HybridForAudioClassification(config), HybridFeatureExtractor(), folder)


def with_onnx(folder):
    export_onnx(folder, folder / "model.onnx")
    return folder


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
