import numpy as np
import pytest
import scipy.fft
import torch
from torch.nn import functional as F

from emotone.models import TimNetConfig, TimNetForAudioClassification
from emotone.models.modeling_timnet import MultiScaleFront, TemporalBlock, cepstrum
from tests.tiny_hybrid import EMOTIONS, jitter

MS_SENET = {"multi_scale": True, "num_levels": 10}
both = pytest.mark.parametrize("options", [{}, MS_SENET], ids=["timnet", "ms-senet"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("options", "millions"), [({}, 0.108), (MS_SENET, 0.148)])
def test_sizes_are_the_published_ones(options, millions):
    model, _ = TimNetForAudioClassification.from_recipe(options, EMOTIONS)
    assert round(model.num_parameters() / 1e6, 3) == millions


@both
def test_a_clip_scores_the_same_in_a_batch_and_after_saving(options, tmp_path):
    model, extractor = TimNetForAudioClassification.from_recipe(options, EMOTIONS)
    rng = np.random.default_rng(0)
    clips = [(rng.normal(size=n) * np.linspace(0, 1, n) ** 3).astype(np.float32) for n in (9_000, 30, 24_000)]
    batch = extractor(clips, return_tensors="pt")
    jitter(model).train()(**batch)
    model.eval().save_pretrained(tmp_path)
    alone = torch.cat([model(**extractor(clip, return_tensors="pt")).logits for clip in clips])
    assert (alone[0] - alone[2]).abs().max() > 1e-2
    loaded = TimNetForAudioClassification.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded(**batch).logits, alone, atol=1e-4, rtol=0)


@both
def test_padding_does_not_reach_training_and_every_weight_learns(options):
    model, _ = TimNetForAudioClassification.from_recipe(options, EMOTIONS)
    features, lengths = torch.randn(2, 40, 80), torch.tensor([40, 11])
    outputs = []
    for padded in features, F.pad(features, (0, 0, 0, 25), value=9.0):
        torch.manual_seed(1)
        outputs.append(model.train().embed(padded, lengths))
    torch.testing.assert_close(*outputs)
    outputs[0].square().sum().backward()
    assert all(weight.grad is not None for weight in model.timnet.parameters())


def test_cepstrum_is_the_dct():
    log_mel = torch.randn(5, 80)
    np.testing.assert_allclose(
        cepstrum(log_mel), scipy.fft.dct(log_mel.numpy(), norm="ortho")[:, :39], atol=1e-4
    )


def test_a_block_is_two_causal_convolutions_and_a_gate():
    block, frames = jitter(TemporalBlock(TimNetConfig(), dilation=4)).eval(), torch.randn(20, 39)
    hidden = frames.T[None]
    for taps, norm in zip(block.taps, block.norms, strict=True):
        weight = taps.weight.view(39, 2, 39).mT
        hidden = norm(F.conv1d(F.pad(hidden, (4, 0)), weight, taps.bias, dilation=4)).relu()
    ours = block(frames, torch.arange(20), torch.zeros(20, dtype=torch.long), 1)
    torch.testing.assert_close(ours, frames * hidden[0].T.sigmoid())


def test_the_folded_front_has_the_values_and_gradients_of_plain_layers():
    front = jitter(MultiScaleFront(TimNetConfig(multi_scale_dropout=0))).train()
    clips = torch.randn(3, 14, 39) + 0.5
    maps = []
    for scale in front.scales:
        convolved = F.conv2d(clips[:, None], scale.taps.weight.view(39, 1, *scale.kernel), padding="same")
        maps.append(F.batch_norm(convolved, None, None, scale.norm.weight, scale.norm.bias, True).relu())
    joined = torch.cat(maps, dim=3)
    gate = front.excite(front.squeeze(joined.mean((2, 3))).relu()).sigmoid()
    merged = front.merge((joined * gate[..., None, None]).permute(0, 2, 3, 1))[..., 0].relu()
    plain, ours = torch.cat([merged, clips], dim=2), torch.stack(front(list(clips)))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(x.square().mean(), list(front.parameters())) for x in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
