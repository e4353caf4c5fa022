from collections import Counter

import numpy as np
import pytest
import torch
from transformers import TrainingArguments

from emotone.corpora import label_names, take, waveforms
from emotone.errors import EmotoneError
from emotone.models import SeteabForAudioClassification
from emotone.models.hybrid_kernels import cpu_runs_bfloat16
from emotone.training import EmotionTrainer, Recipe
from emotone.training.cache import FeatureCache
from emotone.training.clips import CachedClips, EpochSampler
from emotone.training.finishing import fit_temperature, neutral_offset
from emotone.training.recipe import MixEntry
from emotone.training.trainer import capped_loss, class_weights, focal_loss
from tests.audio.recordings import SPEECH, hiss
from tests.tiny_hybrid import save_backbones, tiny_hybrid

LABELS = ["high", "low", "middle"]


def seteab():
    torch.manual_seed(0)
    return SeteabForAudioClassification.from_recipe({"hidden_size": 8, "num_levels": 2}, LABELS)


def test_focal_loss_is_the_formula_and_at_gamma_zero_the_cross_entropy():
    logits, targets = torch.tensor([[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]]).log(), torch.tensor([0, 2])
    weights = class_weights(np.array([0, 0, 0, 1, 1, 2, -1, 3]), 3)
    assert weights.tolist() == pytest.approx([2 / 3, 1, 2])
    expected = [-2 / 3 * 0.3**2 * np.log(0.7), -2 * 0.9**2 * np.log(0.1)]
    assert focal_loss(logits, targets, 2, weights).tolist() == pytest.approx(expected, rel=1e-5)
    assert focal_loss(logits, targets, 0).mean() == torch.nn.functional.cross_entropy(logits, targets)


def test_accumulating_uneven_batches_gives_one_large_batchs_step(splits, tmp_path):
    backbones, steps = save_backbones(tmp_path), []
    for batch_size, accumulation in ((12, 1), (5, 3)):
        model, extractor = tiny_hybrid(backbones, LABELS, dropout=0, feature_dropout=0)
        for projection in model.fusion.projections.values():
            projection.standardiser.settle()
        before = model.head.emotion.weight.detach().clone()
        args = TrainingArguments(
            tmp_path / "run",
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=accumulation,
            max_steps=1,
            optim="sgd",
            learning_rate=1,
            max_grad_norm=0,
            use_cpu=True,
            save_strategy="no",
        )
        recipe = Recipe(focal_gamma=2, class_weights=True, precision="float32")
        clips = take(splits["train"], [*range(10), 12, 15])
        EmotionTrainer(model, args, processing_class=extractor, train_dataset=clips, recipe=recipe).train()
        steps.append(model.head.emotion.weight.detach() - before)
    assert steps[0].abs().max() > 0.01
    torch.testing.assert_close(*steps, atol=1e-4, rtol=1e-3)


def test_predictions_come_in_the_tables_order_and_are_the_models(splits, tmp_path):
    model, extractor = seteab()
    trainer = EmotionTrainer(
        model.eval(), TrainingArguments(tmp_path, use_cpu=True), processing_class=extractor
    )
    output = trainer.predict(splits["test"])
    assert [LABELS[index] for index in output.label_ids] == label_names(splits["test"])
    for row, waveform in waveforms(splits["test"]):
        alone = model(**extractor(waveform, return_tensors="pt")).logits[0].detach()
        np.testing.assert_allclose(output.predictions[row], alone, atol=1e-5)


def cached(table, mix=None):
    return CachedClips(table, LABELS, FeatureCache(*seteab(), bfloat16=False, sensitivity=None), mix)


def test_an_epoch_has_every_clip_once_in_batches_of_like_length(splits):
    clips = cached(splits["train"])
    epochs = [[e.clip for e in EpochSampler(clips, Recipe(), 4, lambda n=n: n)] for n in (0, 0, 1)]
    assert sorted(epochs[0]) == list(range(len(clips)))
    assert epochs[0] == epochs[1] != epochs[2]
    batches = clips.seconds[epochs[0][: len(clips) // 4 * 4]].reshape(-1, 4)
    assert batches.sum() / (4 * batches.max(1).sum()) > 0.97


def test_a_mix_gives_each_corpus_its_share_and_its_classes_equal_parts(splits):
    lopsided = take(splits["train"], [row for row in range(36) if row % 3 or row < 6])
    clips = cached(lopsided, {"own": MixEntry(share=3, degraded=1), "generated": MixEntry(share=1, limit=6)})
    assert len(clips) == 2 * len(lopsided) + 6
    drawn = Counter(clips.targets[e.clip] for e in EpochSampler(clips, Recipe(clips_per_epoch=4000), 8, int))
    assert [drawn[target] for target in range(4)] == pytest.approx([1000] * 4, abs=10)


def test_weights_divide_a_corpuss_share_among_its_classes(splits):
    clips = cached(splits["train"], {"own": MixEntry(weights={"high": 0.5}), "generated": MixEntry(limit=6)})
    drawn = Counter(clips.targets[e.clip] for e in EpochSampler(clips, Recipe(clips_per_epoch=4000), 8, int))
    by_label = {label: drawn[target] for target, label in enumerate(clips.labels)}
    assert by_label == pytest.approx({"high": 400, "low": 800, "middle": 800, "no_voice": 2000}, abs=10)


def test_training_hears_the_voice_that_prediction_hears(tmp_path, monkeypatch):
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path))
    audio = {"alone": SPEECH, "padded": np.pad(SPEECH, 5 * 16_000), "noise": hiss(48_000, 0.1)}
    frames = {}
    for sensitivity in (0, None):
        cache = FeatureCache(*seteab(), bfloat16=False, sensitivity=sensitivity)
        cache.fill(dict.fromkeys(audio, 1), lambda keys: audio.items())
        frames[sensitivity] = {key: cache.parts["log_mel"].frames(key) for key in audio}
    assert frames[0]["padded"] == pytest.approx(frames[0]["alone"], abs=10)
    assert frames[None]["padded"] == frames[None]["alone"] + 1000
    assert frames[0]["noise"] == frames[None]["noise"]


@pytest.mark.skipif(not cpu_runs_bfloat16(), reason="this processor would not round")
@pytest.mark.parametrize("offset", [0, 200])
def test_a_backbone_that_bfloat16_would_spoil_is_cached_in_float32(offset, tmp_path, monkeypatch):
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path))
    model, extractor = tiny_hybrid(save_backbones(tmp_path), acoustic_backbone=None)
    model.semantic.backbone.conv2.bias.data += offset  # the norms take it off again, but not its rounding
    cached = []
    for bfloat16 in (False, True):
        cache = FeatureCache(model, extractor, bfloat16, sensitivity=None)
        cache.fill({"speech": 1}, lambda keys: [("speech", SPEECH)])
        cached.append(cache.parts["semantic"].read("speech").float())
    assert (cached[1] - cached[0]).norm() < 0.06 * cached[0].norm()
    assert cache.rounded == (set() if offset else {"semantic"})


def test_the_cache_computes_each_clip_once_and_mends_a_cut_shard(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path))
    rng, asked = np.random.default_rng(0), []
    audio = {
        key: rng.normal(size=seconds * 16_000).astype(np.float32) for key, seconds in (("a", 1), ("b", 45))
    }

    def fill(keys, trims=False):
        model, extractor = seteab()
        model.config.trim_silence = trims
        cache = FeatureCache(model, extractor, bfloat16=False, sensitivity=None)
        cache.fill({key: len(audio[key]) / 16_000 for key in keys}, lambda missing: load(sorted(missing)))
        return cache.parts["log_mel"]

    def load(keys):
        asked.append(keys)
        return [(key, audio[key]) for key in keys]

    first = fill("a")
    whole = first.read("a")
    assert fill("ab").frames("b") == pytest.approx(4500, abs=10)
    assert "1 clips: 1 MB" in capsys.readouterr().err
    first.places["a"][0].write_bytes(b"cut")
    assert torch.equal(fill("ab").read("a"), whole)
    fill("a", trims=True)
    assert asked == [["a"], ["b"], ["a"], ["a"]]


def test_the_temperature_undoes_overconfidence(splits):
    clips = cached(take(splits["train"], list(range(36)) * 50))
    torch.manual_seed(0)
    # With unit noise and a margin of 1, these logits are the true log-odds.
    honest = torch.eye(3)[clips.targets] + torch.randn(len(clips), 3)
    assert fit_temperature(3 * honest, clips) == pytest.approx(3, rel=0.1)


def test_clips_without_the_models_labels_are_refused(splits, tmp_path):
    model, extractor = SeteabForAudioClassification.from_recipe({"hidden_size": 8}, ["calm", "tense"])
    with pytest.raises(EmotoneError, match="high, low, middle"):
        EmotionTrainer(
            model, TrainingArguments(tmp_path), processing_class=extractor, train_dataset=splits["train"]
        )


def test_an_anchor_is_pushed_only_until_it_is_certain_enough():
    logits = torch.tensor([[0.1, 0.9], [0.25, 0.75], [0.6, 0.4]]).log()
    loss = capped_loss(logits, torch.zeros(3, dtype=torch.long), 0.25)
    assert loss.tolist() == pytest.approx([np.log(2.5), 0, 0], abs=1e-6)


def test_the_offset_makes_neutral_win_on_the_share_asked_for():
    logits = torch.randn(200, 6, generator=torch.Generator().manual_seed(0))
    logits[:, 4] += neutral_offset(logits, 4, 0.9)
    assert (logits.argmax(1) == 4).sum() == 180
