import pytest
import torch
from torch.nn import functional as F

from emotone.models import SeteabForAudioClassification
from emotone.training.cross_validation import cost


def test_seteab_costs_what_the_paper_says():
    counted = cost(*SeteabForAudioClassification.from_recipe({"subsampling": 4}, list("abcdef")))
    assert counted["parameters"] == pytest.approx(0.4e6, abs=0.05e6)
    assert counted["multiply_accumulates"] == pytest.approx(0.06e9, abs=0.005e9)


def test_other_models_are_profiled_with_their_attention():
    class Attention(torch.nn.Linear):
        def forward(self, frames):
            return F.scaled_dot_product_attention(*[super().forward(frames)] * 3)

    def extractor(waveforms, **options):
        return {"frames": torch.tensor(waveforms[0]).view(1, 1, 250, 320)}

    expected = {"parameters": 320 * 8 + 8, "multiply_accumulates": 250 * 320 * 8 + 2 * 250 * 250 * 8}
    assert cost(Attention(320, 8), extractor) == expected
