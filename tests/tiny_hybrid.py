"""Hybrids on tiny random backbones, saved as the real ones are, so that tests need no download."""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCTC, WhisperConfig, WhisperForConditionalGeneration

from emotone.models import HybridForAudioClassification

COMPACT = {"acoustic_backbone": None, "trains_semantic": True, "semantic_units": 32, "pooling": "attention"}
EMOTIONS = ["angry", "disgust", "fear", "happy", "neutral", "sad"]


def tiny_wav2vec2(width, layers, inner, channels, taps=4, groups=2, kind="wav2vec2", **options):
    """`channels` are the waveform convolutions'; `taps` and `groups` are the positional one's."""
    return AutoConfig.for_model(
        kind,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=inner,
        conv_dim=[channels] * 7,
        num_conv_pos_embeddings=taps,
        num_conv_pos_embedding_groups=groups,
        **options,
    )


def tiny_whisper(width, layers, inner, **options):
    return WhisperConfig(
        d_model=width, encoder_layers=layers, encoder_attention_heads=2, encoder_ffn_dim=inner, **options
    )


def save_backbones(folder: Path, mel_bands=80, **wav2vec2_options) -> dict:
    """Save an acoustic backbone and a Whisper of different widths; give a recipe's `model` options."""
    torch.manual_seed(0)
    wav2vec2 = tiny_wav2vec2(
        32, 5, 48, 16, taps=16, groups=4, initializer_range=0.2, vocab_size=32, **wav2vec2_options
    )
    whisper = tiny_whisper(
        width=24,
        layers=4,
        inner=40,
        num_mel_bins=mel_bands,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=8,
        vocab_size=4,
        init_std=0.2,
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0),
    )
    for name, model in (
        ("w2v2", AutoModelForCTC.from_config(wav2vec2)),
        ("whisper", WhisperForConditionalGeneration(whisper)),
    ):
        jitter(model).save_pretrained(folder / name)
    return {
        "acoustic_backbone": str(folder / "w2v2"),
        "semantic_backbone": str(folder / "whisper"),
        "acoustic_layers": [2, 3, 4],
        "semantic_layers": [2, 3],
        "width": 16,
    }


def jitter(module):
    """Move every weight off its starting value: a zero bias or an idle branch would hide mistakes."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def tiny_hybrid(backbones: dict, labels=EMOTIONS, **options):
    """A model in evaluation mode, and its extractor."""
    torch.manual_seed(0)
    model, extractor = HybridForAudioClassification.from_recipe(backbones | options, labels)
    jitter(model.fusion)
    return model.eval(), extractor


def save_tiny_hybrid(folder: Path, labels=EMOTIONS, **options) -> Path:
    """A whole checkpoint, in `folder / "hybrid"`."""
    for part in tiny_hybrid(save_backbones(folder), labels, **options):
        part.save_pretrained(folder / "hybrid")
    return folder / "hybrid"
