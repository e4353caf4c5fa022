import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoFeatureExtractor, AutoModel, AutoModelForAudioClassification

import emotone.hf  # noqa: F401
from emotone.audio import read_audio
from emotone.models import SeteabConfig, SeteabFeatureExtractor, SeteabForAudioClassification, SeteabModel
from emotone.models.seteab_kernels import FastDropout
from tests.textbook import TextbookSeteab, log_mel, textbook_tensors, textbook_twin
from tests.tiny_hybrid import EMOTIONS, jitter

SPEECH = read_audio(Path(__file__).parents[2] / "examples/speech.wav")
extract = SeteabFeatureExtractor()
NORMALIZATIONS = ["plain", "robust"]

# Options, and the billions of multiply-accumulates on 5 s that this reading of the paper gives.
VARIANTS = {
    "r4": ({}, 0.062),
    "r2": ({"subsampling": 2}, 0.118),
    "bif": ({"subsampling": 1, "se_res2": False}, 0.139),
    "bif-se-res2": ({"subsampling": 1}, 0.150),
    "bi-dw-sub": ({"subsampling": 2, "subsample_each_direction": True}, 0.164),
}


def build(**options):
    torch.manual_seed(0)
    return jitter(SeteabForAudioClassification.from_recipe({"dropout": 0} | options, EMOTIONS)[0])


def probabilities(model, clips):
    batch = SeteabFeatureExtractor(model.config.normalization)(
        clips, sampling_rate=16_000, return_tensors="pt"
    )
    with torch.no_grad():
        return model.eval()(**batch).logits.softmax(-1)


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


def assert_same_gradients(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, gradient in theirs.items():
        torch.testing.assert_close(
            ours[name], gradient, rtol=1e-3, atol=1e-4 * (1 + gradient.abs().max()), msg=name
        )


def test_log_mel_is_librosas():
    features = extract(SPEECH, sampling_rate=16_000, return_tensors="pt")["input_features"][0]
    torch.testing.assert_close(features, log_mel(SPEECH), atol=2e-3, rtol=0)


def test_log_mel_is_torchaudios():
    try:
        from torchaudio.transforms import MelSpectrogram
    except (ImportError, OSError):
        pytest.skip("no working torchaudio is installed")
    mel = MelSpectrogram(
        16_000, 400, None, 160, 50, n_mels=80, center=False, norm="slaney", mel_scale="slaney"
    )
    power = mel(torch.from_numpy(SPEECH)).T
    expected = power.clamp(min=power.max() * 1e-7).log()
    features = extract(SPEECH, return_tensors="pt")["input_features"][0]
    torch.testing.assert_close(features, expected - expected.mean(0), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("rate", "millions"), [(4, 0.381), (2, 0.458)])
def test_size(rate, millions):
    assert build(subsampling=rate).num_parameters() == pytest.approx(millions * 1e6, rel=0.005)


@pytest.mark.parametrize("variant", VARIANTS)
def test_cost(variant):
    options, billions = VARIANTS[variant]
    model = build(**options)
    with FlopCounterMode(display=False) as counter:
        TextbookSeteab(model.config).eval()(torch.zeros(1, 498, 80))
    assert model.multiply_accumulates(498) == counter.get_total_flops() / 2
    assert model.multiply_accumulates(498) == pytest.approx(billions * 1e9, rel=0.01)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_outputs_and_gradients_are_the_textbooks(variant, training):
    model = build(hidden_size=16, **VARIANTS[variant][0]).double().train(training)
    twin = textbook_twin(model).double()
    features = torch.stack([log_mel(SPEECH[start : start + 27_000]) for start in (0, 9_000, 30_000)]).double()
    ours, theirs = model(features).emotion_logits, twin(features)["logits"].float()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    for logits in (ours, theirs):
        torch.nn.functional.cross_entropy(logits, torch.tensor([0, 3, 5])).backward()
    assert_same_gradients(textbook_tensors(gradients(model), model.config), gradients(twin))


@pytest.mark.parametrize("samples", [1_600, 12_000, 50_000])
def test_float32_kernels_at_full_size_give_the_textbooks_gradients(samples):
    model = build().train()
    twin = textbook_twin(model)
    features = torch.stack([log_mel(np.roll(SPEECH, -5_000 * i)[:samples]) for i in range(1, 7)])
    model(features, labels=torch.arange(6)).loss.backward()
    twin(features, labels=torch.arange(6))["loss"].backward()
    ours, theirs = textbook_tensors(gradients(model), model.config), gradients(twin)
    ours, theirs = (torch.cat([tensors[name].flatten() for name in theirs]) for tensors in (ours, theirs))
    # Rounding can put a value on the other side of a ReLU, so single gradients may differ.
    assert (ours - theirs).norm() < 0.02 * theirs.norm()


@pytest.mark.parametrize("variant", VARIANTS)
def test_padding_changes_nothing_in_training(variant):
    tight = build(hidden_size=16, **VARIANTS[variant][0]).train()
    loose = copy.deepcopy(tight)
    batch = extract([SPEECH[:20_000], SPEECH[20_000:27_000], SPEECH[30_000:]], return_tensors="pt")
    mask = torch.nn.functional.pad(batch["attention_mask"], (0, 57))
    padded = torch.nn.functional.pad(batch["input_features"], (0, 0, 0, 57))
    padded = torch.where(mask[..., None] == 1, padded, 5 * torch.randn_like(padded))
    labels = torch.tensor([0, 1, 2])
    tight(**batch, labels=labels).loss.backward()
    loose(padded, mask, labels).loss.backward()
    assert_same_gradients(gradients(loose), gradients(tight))
    torch.testing.assert_close(loose.state_dict(), tight.state_dict(), atol=1e-4, rtol=1e-4)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 30_000), min_size=2, max_size=4),
    st.sampled_from(list(VARIANTS)),
    st.sampled_from(NORMALIZATIONS),
)
def test_a_batch_changes_no_answer(lengths, variant, normalization):
    model = build(hidden_size=8, normalization=normalization, **VARIANTS[variant][0])
    clips = [SPEECH[8_000 : 8_000 + length] for length in lengths]
    alone = torch.cat([probabilities(model, [clip]) for clip in clips])
    torch.testing.assert_close(probabilities(model, clips), alone, atol=1e-4, rtol=0)


def test_the_robust_log_mel_of_a_voice_is_deaf_to_faint_hiss_and_to_silence_after_it():
    voice = SPEECH[8_000:40_000]
    longer = np.pad(voice, (0, 4_800))
    hissing = longer + np.random.default_rng(0).normal(0, 1e-3 * np.abs(voice).max(), len(longer))

    def change(normalization):
        alone, other = SeteabFeatureExtractor(normalization)([voice, hissing])["input_features"][:, :190]
        return np.abs(alone - other).mean()

    assert change("robust") < 0.02 < 0.1 < change("plain")


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_level_and_offset_change_no_answer(normalization):
    scores = probabilities(
        build(hidden_size=8, normalization=normalization),
        [SPEECH, SPEECH * 1e-4, SPEECH * 32_768, SPEECH + 0.1],
    )
    torch.testing.assert_close(scores, scores[:1].expand_as(scores), atol=1e-3, rtol=0)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_digital_silence_alone_is_no_voice_until_the_voice_output_is_trained(normalization):
    scores = probabilities(
        build(hidden_size=8, normalization=normalization), [np.zeros(8_000), np.full(9_000, 0.01), SPEECH]
    )
    assert scores[:, -1].tolist() == pytest.approx([1, 1, 0], abs=1e-6)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = FastDropout(0.1)(torch.ones(100, 100, 64))
    assert (dropped == 0).float().mean((0, 1)).tolist() == pytest.approx([0.1] * 64, abs=0.015)
    assert dropped.mean() == pytest.approx(1, abs=0.005)


@pytest.fixture
def saved(tmp_path):
    model = build(hidden_size=8, calibration_temperature=2.0)
    model.save_pretrained(tmp_path)
    extract.save_pretrained(tmp_path)
    return model, tmp_path


def test_auto_classes_load_it_whole(saved):
    model, folder = saved
    batch = AutoFeatureExtractor.from_pretrained(folder)(SPEECH, sampling_rate=16_000, return_tensors="pt")
    expected = model.eval()(**batch)
    torch.testing.assert_close(
        AutoModelForAudioClassification.from_pretrained(folder)(**batch).logits, expected.logits
    )
    trunk = AutoModel.from_pretrained(folder)
    assert isinstance(trunk, SeteabModel)
    torch.testing.assert_close(trunk(**batch).pooler_output, expected.embedding)


def test_a_missing_head_is_never_started_at_random(saved):
    weights = saved[1] / "model.safetensors"
    save_file({k: v for k, v in load_file(weights).items() if k != "head.emotion.weight"}, weights)
    with pytest.raises(ValueError, match=r"lacks 1 tensors, such as head\.emotion\.weight"):
        AutoModelForAudioClassification.from_pretrained(saved[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade emotone"),
        ({"hidden_size": 10**9}, "between 4 and 1024"),
        ({"normalization": "loud"}, "plain or robust"),
    ],
)
def test_a_config_that_cannot_be_right_is_refused(saved, change, message):
    file = saved[1] / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        SeteabConfig.from_pretrained(saved[1])


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [(SPEECH, 44_100, "44100 Hz"), ([], None, "shape"), (np.full(999, np.nan), None, "NaN")],
)
def test_the_extractor_refuses_bad_audio(audio, rate, message):
    with pytest.raises(ValueError, match=message):
        extract(audio, sampling_rate=rate)


@pytest.mark.parametrize("hiss", [0, 1e-3, 0.02])
def test_pauses_count_for_under_half_a_second_each_side_however_long(hiss):
    rng = np.random.default_rng(0)

    def frames(seconds):
        pause = rng.normal(0, hiss, seconds * 16_000).astype(np.float32)
        return extract(np.concatenate([pause, SPEECH, pause, SPEECH, pause]))["input_features"].shape[1]

    spoken = 2 * len(SPEECH) / 160
    assert spoken < frames(1) < spoken + 4 * 42
    assert frames(4) == pytest.approx(frames(1), abs=4)


def test_quiet_speech_beside_a_shout_is_no_pause():
    clip = np.concatenate([SPEECH, SPEECH * 0.1])
    assert extract(clip)["input_features"].shape[1] > 0.97 * len(clip) / 160
