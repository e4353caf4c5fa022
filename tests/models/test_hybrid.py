import copy
import json
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    AutoModel,
    SeamlessM4TFeatureExtractor,
    Wav2Vec2Model,
    WhisperFeatureExtractor,
    WhisperModel,
)

from emotone.models import HybridConfig, HybridFeatureExtractor, HybridForAudioClassification
from emotone.models.hybrid_fusion import MultiScaleTemporalTransformer, Standardiser
from tests.tiny_hybrid import COMPACT, jitter, save_backbones, tiny_hybrid

LARGE_STYLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
VARIANTS = {
    "default": {},
    "upper layers train": {"trainable_layers": 2},
    "a read layer below the boundary": {"trainable_layers": 1},
    "paper": {"trainable_layers": 4, "frame_pooling": 1, "pooling": "mean", "acoustic_layers": [4]},
    "coarse": {"frame_pooling": 8},
    "concatenation": {"fusion": "concatenation"},
    "whisper only": {"acoustic_backbone": None},
    "probe": {"semantic_backbone": None, "temporal": "relu"},
    "compact": COMPACT,
}
KINDS = ["wav2vec2-bert", "wavlm", "hubert"]


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    return save_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def sounds(*lengths):
    rng = np.random.default_rng(0)
    return [
        (np.sin(np.arange(n) * rng.uniform(0.05, 0.3)) * np.linspace(0.1, 1, n) + rng.normal(0, 0.1, n))
        .astype(np.float32)
        for n in lengths
    ]  # fmt: skip


def run(model, extractor, clips, **options):
    return model(**extractor(clips, sampling_rate=16000, return_tensors="pt"), **options)


def cached(model, extractor, clips):
    stored = {
        part.name: [x.to(part.dtype) for x in part.run(clips)] for part in model.frozen_parts(extractor)
    }
    features = {name: pad_sequence(frames, batch_first=True) for name, frames in stored.items()}
    return features, {name: torch.tensor([len(x) for x in frames]) for name, frames in stored.items()}


def mean_of_normalised(states):
    return torch.stack([F.layer_norm(state[0], state.shape[-1:]) for state in states]).mean(0)


def test_log_mel_is_whispers_own_on_the_levelled_clip():
    (clip,) = sounds(12_345)
    levelled = (clip - clip.mean()) / abs(clip - clip.mean()).max()
    for bands in (80, 128):
        theirs = WhisperFeatureExtractor(bands)(levelled, sampling_rate=16000).input_features[0]
        ours = HybridFeatureExtractor(bands)(clip * 0.01 + 0.002).input_features[0]
        np.testing.assert_allclose(ours, theirs.T[: 12_345 // 160], atol=1e-3)


@pytest.mark.parametrize(
    "style",
    [
        *({"kind": kind} | size for kind in ("wav2vec2", "wavlm", "hubert") for size in ({}, LARGE_STYLE)),
        {"kind": "hubert", "feat_proj_layer_norm": False},
    ],
    ids=str,
)
def test_acoustic_stream_is_its_backbone_on_each_clip_alone(tmp_path, style):
    options = save_backbones(tmp_path, **style)
    model, extractor = tiny_hybrid(options, frame_pooling=1)
    reference = AutoModel.from_pretrained(options["acoustic_backbone"])
    extractor.aligns_frames = False
    clips = sounds(70_000, 66_000, 400, 32_399)
    for clip, frames in zip(clips, model.frozen_parts(extractor)[1].run(clips), strict=True):
        standardised = torch.from_numpy((clip - clip.mean()) / clip.std())[None]
        states = reference(standardised, output_hidden_states=True).hidden_states
        torch.testing.assert_close(frames, mean_of_normalised(states[2:5]), atol=1e-3, rtol=0)


def test_acoustic_stream_is_w2v_bert_on_its_own_filter_banks(tmp_path):
    options = save_backbones(tmp_path, kind="wav2vec2-bert")
    model, extractor = tiny_hybrid(options, frame_pooling=1)
    reference = AutoModel.from_pretrained(options["acoustic_backbone"])
    extractor.aligns_frames = False
    clips = sounds(69_999, 66_000, 2_400, 32_399)
    for clip, frames in zip(clips, model.frozen_parts(extractor)[1].run(clips), strict=True):
        batch = SeamlessM4TFeatureExtractor()(clip, sampling_rate=16000, return_tensors="pt")
        states = reference(**batch, output_hidden_states=True).hidden_states
        assert len(frames) == batch.attention_mask.sum()
        torch.testing.assert_close(frames, mean_of_normalised(states[2:5])[: len(frames)], atol=0.01, rtol=0)


def test_semantic_stream_is_whispers_encoder_and_outlasts_its_30_seconds(tmp_path):
    options = save_backbones(tmp_path, mel_bands=128)
    model, extractor = tiny_hybrid(options, frame_pooling=1)
    clips = [np.resize(sounds(16_000)[0], length) for length in (480_000, 500_000)]  # with no pause
    log_mel = extractor(clips[0], return_tensors="pt").input_features.mT
    states = WhisperModel.from_pretrained(options["semantic_backbone"]).encoder(
        log_mel, output_hidden_states=True
    )
    exact, longer = model.frozen_parts(extractor)[0].run(clips)
    torch.testing.assert_close(exact, mean_of_normalised(states.hidden_states[2:4]), atol=1e-3, rtol=0)
    assert longer.shape == (1563, 24)


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_one_answer_alone_in_a_batch_accelerated_and_from_the_cache(backbones, options):
    assert_one_answer(*tiny_hybrid(backbones, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_one_answer_with_any_acoustic_backbone(tmp_path, kind):
    backbones = save_backbones(tmp_path, kind=kind)
    assert_one_answer(*tiny_hybrid(backbones, trainable_layers=1))
    assert_one_answer(*tiny_hybrid(backbones, fusion="concatenation", frame_pooling=1))


def assert_one_answer(model, extractor):
    clips = sounds(16_000, 1, 401, 15_500, 719, 5_281, 33_000)
    alone = torch.cat([run(model, extractor, [clip]).logits for clip in clips])
    assert (alone[0] - alone[5]).abs().max() > 0.02
    torch.testing.assert_close(run(model, extractor, clips).logits, alone, atol=1e-4, rtol=0)
    from_cache = model.forward_cached(*cached(model, extractor, clips))
    torch.testing.assert_close(from_cache.logits.exp(), alone.exp(), atol=1e-3, rtol=0)
    torch.testing.assert_close(run(model.accelerate(), extractor, clips).logits, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("trainable", [1, 2, 4])
def test_the_frozen_boundary_does_not_change_the_answer(backbones, trainable):
    clips = sounds(9_000, 4_000)
    expected = run(*tiny_hybrid(backbones), clips).logits
    torch.testing.assert_close(
        run(*tiny_hybrid(backbones, trainable_layers=trainable), clips).logits, expected
    )


@pytest.mark.parametrize("options", [{}, COMPACT], ids=["frozen", "compact"])
def test_level_is_ignored_and_silence_is_no_voice(backbones, options):
    model, extractor = tiny_hybrid(backbones, **options)
    (clip,) = sounds(8_000)
    clips = [clip, clip * 1e-4, np.zeros(5_000, np.float32), np.full(3_000, 0.3, np.float32)]
    for output in run(model, extractor, clips), model.forward_cached(*cached(model, extractor, clips)):
        probabilities = output.logits.exp()
        torch.testing.assert_close(probabilities[0], probabilities[1], atol=1e-3, rtol=0)
        assert probabilities[:, -1].round(decimals=4).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("trainable", [0, 2])
def test_bfloat16_stays_close(backbones, trainable):
    model, extractor = tiny_hybrid(backbones, trainable_layers=trainable)
    clips = sounds(16_000, 15_000, 400)
    exact = run(model, extractor, clips).logits.exp()
    with torch.autocast("cpu", torch.bfloat16):
        features = cached(model, extractor, clips)
    torch.testing.assert_close(model.forward_cached(*features).logits.exp(), exact, atol=0.03, rtol=0)


def test_packed_weights_survive_a_copy_and_never_outlive_new_weights(backbones):
    model, extractor = tiny_hybrid(backbones, trainable_layers=1)
    clips = sounds(4_000)
    before = run(model.accelerate(), extractor, clips).logits
    torch.testing.assert_close(run(copy.deepcopy(model), extractor, clips).logits, before)
    original = copy.deepcopy(model.state_dict())
    model.train().acoustic.upper_layers()[0].feed_forward.output_dense.weight.mul_(3)
    assert not torch.allclose(run(model.eval(), extractor, clips).logits, before, atol=1e-3)
    run(model.accelerate(), extractor, clips)
    model.load_state_dict(original)
    torch.testing.assert_close(run(model, extractor, clips).logits, before, atol=1e-4, rtol=0)


def test_identities_follow_what_changes_the_features(backbones):
    def identities(change=lambda model: None, **options):
        model, extractor = tiny_hybrid(backbones, **options)
        change(model)
        return {part.name: part.identity for part in model.frozen_parts(extractor)}

    def differing(**options):
        return {name for name, identity in identities(**options).items() if identity != usual[name]}

    usual = identities()
    assert differing(fusion="concatenation", width=32, frame_pooling=4) == set()
    assert differing(acoustic_backbone=None) == differing(semantic_backbone=None) == set()
    assert differing(semantic_layers=[1, 3]) == {"semantic"}
    assert differing(trainable_layers=2) == {"acoustic"}
    assert differing(frame_pooling=1) == {"semantic", "acoustic"}
    assert differing(change=lambda model: model.semantic.backbone.conv1.bias.add_(1)) == {"semantic"}


def test_saved_model_is_whole_and_trains_only_its_upper_layers(backbones, tmp_path):
    model, extractor = tiny_hybrid(backbones, trainable_layers=2)
    clips = sounds(8_000, 5_000)
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"acoustic_backbone": "never/fetched"}))
    loaded = HybridForAudioClassification.from_pretrained(tmp_path)
    torch.testing.assert_close(run(loaded, extractor, clips).logits, run(model, extractor, clips).logits)

    loaded.freeze()
    with torch.enable_grad():
        run(loaded.train(), extractor, clips, labels=torch.tensor([0, 1])).loss.backward()
    learning = {name for name, weight in loaded.named_parameters() if weight.grad is not None}
    assert learning == {name for name, weight in loaded.named_parameters() if weight.requires_grad}
    assert {name.split(".")[4] for name in learning if "backbone" in name} == {"2", "3"}
    assert not any(name.startswith("semantic") for name in learning)


def test_cross_attention_is_whisper_frames_by_wav2vec2_frames(backbones):
    model, extractor = tiny_hybrid(backbones, frame_pooling=1)
    (attention,) = run(model, extractor, sounds(16_000, 8_000), output_attentions=True).attentions
    assert attention.shape == (2, 4, 50, 49)
    torch.testing.assert_close(attention[1, :, :, :24].sum(-1), torch.ones(4, 50))
    assert run(model, extractor, sounds(800)).attentions is None


@pytest.mark.parametrize(("pooling", "reach"), [(1, 90), (2, 44)])
def test_the_convolutions_are_causal_and_reach_back_1_8_seconds(pooling, reach):
    torch.manual_seed(0)
    scales = jitter(MultiScaleTemporalTransformer(HybridConfig(frame_pooling=pooling, width=8))).scales.eval()
    with torch.enable_grad():
        frames = torch.randn(1, 120, 8, requires_grad=True)
        scales(frames)[0, 100, 0].backward()
    assert frames.grad[0].abs().sum(1).nonzero()[:, 0].tolist() == list(range(100 - reach, 101))


def test_standardiser_learns_from_real_frames_of_every_batch():
    torch.manual_seed(0)
    standardiser, first, second = Standardiser(3), torch.randn(2, 9, 3) * 5, torch.randn(1, 4, 3) + 7
    standardiser(first, torch.tensor([9, 2]))
    standardiser(second, torch.tensor([4]))
    real = torch.cat([first[0], first[1, :2], second[0]])
    scaled = standardiser.eval()(real[None], torch.tensor([15]))[0]
    torch.testing.assert_close(scaled, (real - real.mean(0)) / real.std(0, correction=0), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"acoustic_backbone": None, "semantic_backbone": None}, "no stream"),
        ({"semantic_layers": []}, "semantic_layers is"),
        ({"acoustic_layers": 3}, "acoustic_layers is"),
        ({"acoustic_layers": [9]}, "has 5 layers, not 9"),
        ({"trainable_layers": 5}, "between 0 and 4"),
        ({"fusion": "sum"}, "cross_attention, concatenation"),
        ({"width": 10**9}, "width is"),
        ({"trains_semantic": True}, "needs acoustic_backbone=null"),
        ({"semantic_units": 8}, "needs trains_semantic"),
        ({"width": 18}, "multiple of 4"),
    ],
)
def test_impossible_options_are_refused(backbones, options, message):
    with pytest.raises(ValueError, match=message):
        tiny_hybrid(backbones, **options)


def test_a_backbone_of_the_wrong_kind_is_refused(backbones):
    with pytest.raises(ValueError, match="is a whisper model"):
        tiny_hybrid(backbones, acoustic_backbone=backbones["semantic_backbone"])


def test_a_backbone_from_the_hub_records_its_commit_and_a_folder_none(backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "models--org--whisper", "c0ffee00" * 5
    shutil.copytree(backbones["semantic_backbone"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    config = tiny_hybrid(backbones, semantic_backbone="org/whisper")[0].config
    assert (config.semantic_revision, config.acoustic_revision) == (commit, None)


@pytest.mark.slow
def test_the_default_backbones_match_transformers_on_real_speech(sample_data):
    from emotone.audio import read_audio

    clip = read_audio(sample_data / "cremad/AudioWAV/1001_IWW_ANG_XX.wav")
    model, extractor = HybridForAudioClassification.from_recipe({"frame_pooling": 1}, ["a", "b"])
    reference = Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h")
    states = reference(extractor(clip, return_tensors="pt").input_values, output_hidden_states=True)
    (frames,) = model.frozen_parts(extractor)[1].run([clip])
    torch.testing.assert_close(frames, mean_of_normalised(states.hidden_states[2:5]), atol=1e-3, rtol=0)
    assert sum(weight.numel() for weight in model.parameters() if weight.requires_grad) < 1_200_000
