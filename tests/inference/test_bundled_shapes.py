"""An adapter holds a whole fusion and head, so it fits every later bundled hybrid that keeps its shape."""

import json

import pytest

from emotone.inference.checkpoints import BUNDLED

BACKBONES = {
    "acoustic_revision": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "semantic_revision": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "acoustic_layers": [2, 3, 4],
    "semantic_layers": [3, 4, 5, 6],
    "trainable_layers": 0,
}
FUSION = {"fusion": "cross_attention", "temporal": "ms_tct", "frame_pooling": 4, "attention_heads": 4}
RELEASED = {
    "hybrid": {"width": 128, "pooling": "mean"},
    "hybrid-bursts": {"width": 160, "pooling": "mean_deviation"},
}


@pytest.mark.parametrize("name", RELEASED)
def test_adapters_of_earlier_releases_still_fit(name):
    config, released = (
        json.loads((BUNDLED / name / "config.json").read_bytes()),
        BACKBONES | FUSION | RELEASED[name],
    )
    assert {key: config[key] for key in released} == released
