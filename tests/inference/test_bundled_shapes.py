"""An adapter of format 1 does not name its base, so it needs that of its release."""

import json

import pytest

from emotone.checkpoint import BUNDLED
from emotone.models import HybridForAudioClassification
from emotone.training.lora import FIRST_HYBRID

RELEASED = {
    "acoustic_revision": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "semantic_revision": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "acoustic_layers": [2, 3, 4],
    "semantic_layers": [3, 4, 5, 6],
    "trainable_layers": 0,
    "fusion": "cross_attention",
    "temporal": "ms_tct",
    "frame_pooling": 4,
    "attention_heads": 4,
}


def test_the_bundled_burst_hybrid_keeps_its_shape():
    config = json.loads((BUNDLED / "hybrid-bursts/config.json").read_bytes())
    released = RELEASED | {"width": 160, "pooling": "mean_deviation"}
    assert {key: config[key] for key in released} == released


@pytest.mark.slow
def test_the_first_speech_hybrid_is_rebuilt_in_its_shape():
    options = {key: value for key, value in FIRST_HYBRID.items() if key != "shortens_pauses"}
    model, _ = HybridForAudioClassification.from_recipe(options, ["calm", "tense"])
    released = RELEASED | {"width": 128, "pooling": "mean"}
    assert {key: getattr(model.config, key) for key in released} == released
