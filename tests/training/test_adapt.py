import json
import shutil
import wave

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from emotone import Recognizer, checkpoint
from emotone.checkpoint import load_model, strip
from emotone.cli import app
from emotone.errors import EmotoneError
from emotone.models import SeteabForAudioClassification
from emotone.training import EmotionTrainer, load_recipe, lora, synthesis
from emotone.training.adaptation import adaptation_recipe
from emotone.training.building import build_model
from emotone.training.choosing import HEADS, NETWORKS, Evidence
from emotone.training.lora import add_lora, load_adapter
from tests.audio.recordings import babble, hiss
from tests.tiny_hybrid import EMOTIONS, save_backbones, save_tiny_hybrid, tiny_hybrid

PITCHES = {"anger": 100, "bored": 2500, "sad": 5000}
QUICK = ["epochs=3", "learning_rate=0.01", "precision=float32", "augmentation={}", "batch_size=7"]
QUICK += ["calibration.softening=1.1"]  # so that a fitted temperature of 1 differs from none
LORA = ["--recipe", "adapt-hybrid", "mix={}"]
HEAD = ["--recipe", "adapt-head"]


def call(label, seed):
    pitch = PITCHES[label] * np.random.default_rng(seed).uniform(0.95, 1.05)
    time = np.arange(6_400) / 16_000
    beeps = 0.15 * np.sin(2 * np.pi * pitch * time) * (time % 0.2 < 0.1)
    return (babble(0, 0.4, level=0.15) + beeps + hiss(6_400, 0.003, seed)).astype(np.float32)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("clips"), []
    for number, label in enumerate(list(PITCHES) * 20):
        with wave.open(str(folder / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((call(label, number) * 32_767).astype("<i2").tobytes())
        rows.append({"audio": f"{number}.wav", "label": label, "speaker": f"s{number // 6}"})
    pd.DataFrame(rows).to_csv(folder / "clips.csv", index=False)
    return folder / "clips.csv"


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    return save_tiny_hybrid(tmp_path_factory.mktemp("base"), calibration_temperature=2.0)


@pytest.fixture(scope="module")
def seteab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seteab")
    torch.manual_seed(0)
    options = {"hidden_size": 16, "num_levels": 2, "detects_voice": True}
    for part in SeteabForAudioClassification.from_recipe(options, ["calm", "tense"]):
        part.save_pretrained(folder)
    return folder


def adapt(base, manifest, output, *arguments):
    command = ["adapt", base, "--data", manifest, "--output", output, *QUICK, *arguments]
    return CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout


def favour(patch, candidate):
    """The tiny clips are so easy that a head alone would always win."""
    patch.setattr(Evidence, "winner", lambda _: candidate)


@pytest.fixture(scope="module")
def adapted(hybrid, manifest, tmp_path_factory):
    run = tmp_path_factory.mktemp("adapted") / "run"
    with pytest.MonkeyPatch.context() as patch:
        favour(patch, NETWORKS[0])
        return run, adapt(hybrid, manifest, run, *LORA)


def report_of(run):
    return json.loads((run / "adaptation.json").read_text())


def with_columns(manifest, folder, **columns):
    table = pd.read_csv(manifest)
    table["audio"] = [manifest.parent / name for name in table["audio"]]
    table.assign(**columns).to_csv(folder / "changed.csv", index=False)
    return folder / "changed.csv"


def changed(base, run):
    before, after = (load_file(folder / "model.safetensors") for folder in (base, run))
    assert before.keys() == after.keys()
    return {name for name in before if not torch.equal(before[name], after[name])}


def probabilities(model, extractor):
    with torch.no_grad():
        return model(**extractor([call(label, 99) for label in PITCHES], return_tensors="pt")).logits.exp()


def test_an_adapted_hybrid_says_the_new_labels_and_keeps_no_voice(adapted):
    recognizer = Recognizer(adapted[0])
    clips = [*(call(label, 1000) for label in PITCHES), np.zeros(8_000, np.float32)]
    said = [prediction.label for prediction in recognizer.predict(clips, sampling_rate=16_000)]
    assert said == [*PITCHES, "no_voice"]
    assert json.loads((adapted[0] / "config.json").read_text())["calibration_temperature"] not in (1.0, 2.0)


def test_every_clip_is_scored_once_and_then_trained_on(adapted):
    run, printed = adapted
    report, clips = report_of(run), pd.read_csv(run / "clips.csv")
    before, after = report["before_in_common"], report["after_in_common"]
    assert before["labels"] == after["labels"] == ["anger", "sad"]
    assert (before["clips"], after["clips"], report["after"]["clips"]) == (40, 40, 60)
    assert list(clips["split"]) == ["train"] * 60 and report["caveats"] == []
    assert report["before"]["recalls"]["bored"] == 0 and report["after"]["ua"] > 0.9
    assert report["gain"]["ua"] == pytest.approx(report["after"]["ua"] - report["before"]["ua"])
    assert "before, on the labels in common" in printed
    assert printed.splitlines()[-1] == report["verdict"] and report["verdict"].startswith("Better: ")
    # It cannot say `bored`, so it is no candidate.
    assert list(report["candidates"]) == [each.name for each in (*HEADS, *NETWORKS)]


def test_no_fold_is_fitted_to_a_speaker_that_it_scores(seteab, manifest, tmp_path):
    """Each label is here one voice's own, and a model fitted to that voice would always be right."""
    labels = pd.read_csv(manifest)["label"]
    adapt(seteab, with_columns(manifest, tmp_path, speaker=labels), tmp_path / "run", *HEAD)
    assert report_of(tmp_path / "run")["after"]["ua"] < 0.7


def test_labels_that_teach_nothing_leave_the_starting_model_as_it_was(adapted, manifest, tmp_path):
    """Each speaker's labels are wrong in a way of their own, apart from those of the first six."""
    table, names = pd.read_csv(manifest), list(PITCHES)
    labels = [names[(row + (row >= 36) + (row >= 48)) % 3] for row in table.index]
    speakers = [f"s{max(row // 12, 2)}" for row in table.index]
    data = with_columns(manifest, tmp_path, label=labels, speaker=speakers)
    printed = adapt(adapted[0], data, tmp_path / "run", *HEAD)
    assert "No clear gain" in printed and "the starting model is kept" in printed
    old, new = (probabilities(*load_model(run)) for run in (adapted[0], tmp_path / "run"))
    assert old.argmax(1).tolist() == new.argmax(1).tolist()
    assert all(name.startswith("head.emotion") for name in changed(adapted[0], tmp_path / "run"))


def test_given_splits_are_kept_and_test_clips_choose_nothing(hybrid, manifest, tmp_path):
    splits, labels = (
        ["train"] * 36 + ["validation"] * 12 + ["test"] * 12,
        list(pd.read_csv(manifest)["label"]),
    )
    for name, tested in (("right", labels[48:]), ("wrong", labels[47:-1])):
        data = with_columns(manifest, tmp_path, split=splits, label=labels[:48] + tested)
        adapt(hybrid, data, tmp_path / name, *HEAD)
    assert list(pd.read_csv(tmp_path / "right/clips.csv")["split"]) == splits
    assert not changed(tmp_path / "right", tmp_path / "wrong")
    right, wrong = report_of(tmp_path / "right"), report_of(tmp_path / "wrong")
    assert (right["split"], right["after"]["clips"]) == ("test", 12)
    assert right["verdict"].startswith("Better") and not wrong["verdict"].startswith("Better")


@pytest.mark.slow
def test_a_hybrid_adapts_without_lora_and_still_has_an_adapter(hybrid, manifest, tmp_path):
    adapt(hybrid, with_columns(manifest, tmp_path, split="train"), run := tmp_path / "run")
    assert not any("backbone" in name for name in changed(hybrid, run))
    assert set(pd.read_csv(run / "clips.csv")["split"]) == {"train"}
    loaded, expected = load_adapter(hybrid, run / "adapter"), load_model(run)
    torch.testing.assert_close(probabilities(*loaded), probabilities(*expected), atol=1e-4, rtol=0)
    assert expected[0].config.trainable_layers == 0


def test_a_head_alone_learns_the_users_own_noises(hybrid, manifest, tmp_path, monkeypatch):
    favour(monkeypatch, HEADS[-1])
    labels = pd.read_csv(manifest)["label"].replace("bored", "no_voice")
    adapt(hybrid, with_columns(manifest, tmp_path, label=labels), tmp_path / "run", "epochs=1")
    assert probabilities(*load_model(tmp_path / "run")).argmax(1).tolist() == [0, 2, 1]
    assert report_of(tmp_path / "run")["after"]["clips"] == 40


@pytest.mark.slow
def test_a_recipe_that_needs_validation_speakers_is_trained_once(seteab, manifest, tmp_path):
    adapt(seteab, manifest, tmp_path, "patience=2", "mix={}")
    assert report_of(tmp_path)["split"] == "test" and "winner" not in report_of(tmp_path)


def test_lora_changes_only_the_upper_half_of_wav2vec2(hybrid, adapted):
    in_backbones = {name for name in changed(hybrid, adapted[0]) if "backbone" in name}
    assert {".".join(name.split(".")[:5]) for name in in_backbones} == {
        "acoustic.backbone.encoder.layers.2",
        "acoustic.backbone.encoder.layers.3",
    }
    assert len(in_backbones) == 2 * 6
    assert not any("standardiser.mean" in name for name in changed(hybrid, adapted[0]))


def test_the_adapter_alone_gives_the_merged_model_and_so_does_a_stripped_copy(hybrid, adapted, tmp_path):
    expected = probabilities(*load_model(adapted[0]))
    adapter = shutil.copytree(adapted[0] / "adapter", tmp_path / "adapter")
    model, extractor = load_adapter(hybrid, adapter)
    assert model.config.labels == [*PITCHES, "no_voice"]
    torch.testing.assert_close(probabilities(model, extractor), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(probabilities(*load_model(strip(adapted[0], tmp_path / "small"))), expected)
    assert str(hybrid.parent) not in "".join(file.read_text() for file in adapter.glob("*.json"))


def test_an_adapter_needs_only_the_backbones_of_its_base(hybrid, adapted, tmp_path):
    """So it outlives a new release of the bundled model that it started from."""
    retrained, extractor = load_model(hybrid)
    for tensor in retrained.trained_state().values():
        tensor += 1
    for part in (retrained, extractor):
        part.save_pretrained(tmp_path)
    loaded, expected = load_adapter(tmp_path, adapted[0] / "adapter"), load_model(adapted[0])
    torch.testing.assert_close(probabilities(*loaded), probabilities(*expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("named", [True, False], ids=["names its backbones", "format 1"])
def test_an_adapter_outlives_the_backbones_of_the_bundled_hybrid(
    hybrid, adapted, tmp_path, monkeypatch, named
):
    adapter = shutil.copytree(adapted[0] / "adapter", tmp_path / "adapter")
    successor = save_tiny_hybrid(tmp_path / "bundled", acoustic_layers=[1, 2], width=8)
    monkeypatch.chdir(hybrid.parent)  # where the backbones' names lead
    with pytest.raises(EmotoneError, match=r"trained with acoustic_layers = \[2, 3, 4\]"):
        load_adapter(successor, adapter)
    if not named:
        settings = json.loads((adapter / lora.SETTINGS).read_text())
        monkeypatch.setattr(lora, "FIRST_HYBRID", settings.pop("base"))
        (adapter / lora.SETTINGS).write_text(json.dumps(settings))
    monkeypatch.setattr(checkpoint, "BUNDLED", successor.parent)
    loaded, expected = load_adapter("hybrid", adapter), load_model(adapted[0])
    torch.testing.assert_close(probabilities(*loaded), probabilities(*expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["wav2vec2-bert", "wavlm", "hubert"])
def test_every_lora_weight_learns_whatever_the_backbone(tmp_path, kind):
    model, extractor = tiny_hybrid(save_backbones(tmp_path, kind=kind))
    model = add_lora(model)
    model(**extractor([call("sad", 0)], return_tensors="pt"), labels=torch.tensor([0])).loss.backward()
    gradients = [weight.grad for name, weight in model.named_parameters() if "lora_B" in name]
    assert gradients
    assert all(gradient is not None and gradient.any() for gradient in gradients)


def test_a_base_and_a_teacher_are_found_from_any_folder(seteab, manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(seteab.parent)
    adapt(seteab.name, manifest, tmp_path, *HEAD)
    assert json.loads((tmp_path / "run.json").read_text())["base"] == str(seteab)
    taught = load_recipe("seteab-r4", [f"distillation.teacher={seteab.name}"]).with_whole_paths()
    assert taught.distillation.teacher == str(seteab)


def test_an_adapter_is_refused_on_another_model(seteab, adapted):
    with pytest.raises(EmotoneError, match="does not fit"):
        load_adapter(seteab, adapted[0] / "adapter")


def test_a_finished_run_is_reported_again_and_never_replaced(hybrid, manifest, adapted):
    run, printed = adapted
    written = (run / "model.safetensors").stat().st_mtime_ns
    assert adapt(hybrid, manifest, run, *LORA) == printed
    for output in run, hybrid:
        with pytest.raises(EmotoneError, match="already holds"):
            adapt(hybrid, manifest, output, "seed=1")
    assert (run / "model.safetensors").stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_stopped_lora_run_resumes_to_the_same_weights(hybrid, manifest, adapted, tmp_path, monkeypatch):
    step, steps = EmotionTrainer.training_step, []

    def failing_once(trainer, *arguments):
        steps.append(trainer.state.global_step)
        if len(steps) == 30:
            raise EmotoneError("stopped")
        return step(trainer, *arguments)

    monkeypatch.setattr(EmotionTrainer, "training_step", failing_once)
    favour(monkeypatch, NETWORKS[0])
    with pytest.raises(EmotoneError, match="stopped"):
        adapt(hybrid, manifest, tmp_path, *LORA)
    with pytest.raises(EmotoneError, match="already holds a run of another recipe"):
        adapt(hybrid, manifest, tmp_path, *LORA, "seed=1")
    adapt(hybrid, manifest, tmp_path, *LORA)
    # In the second fold, from its last whole epoch.
    assert 0 < steps[30] <= steps[29] and steps.count(0) == 4
    resumed, unbroken = (probabilities(*load_model(run)) for run in (tmp_path, adapted[0]))
    torch.testing.assert_close(resumed, unbroken, atol=1e-4, rtol=0)


def test_a_new_head_starts_from_what_the_base_knows(hybrid):
    model, extractor = build_model(adaptation_recipe(str(hybrid)), ["anger", "bored", "sad"])
    old = probabilities(*load_model(hybrid))[:, [EMOTIONS.index("angry"), EMOTIONS.index("sad")]]
    new = probabilities(model.eval(), extractor)[:, [0, 2]]
    torch.testing.assert_close(new / new.sum(1, keepdim=True), old / old.sum(1, keepdim=True))


def test_head_only_moves_one_layer_and_fraction_is_stratified(seteab, manifest, tmp_path):
    adapt(seteab, manifest, tmp_path, "--recipe", "adapt-head", "--fraction", 0.5, "epochs=2")
    assert changed(seteab, tmp_path) == {"head.emotion.weight", "head.emotion.bias"}
    counts = pd.read_csv(tmp_path / "clips.csv").query("split == 'train'")["label"].value_counts()
    assert counts.to_dict() == dict.fromkeys(PITCHES, 10)
    report = json.loads((tmp_path / "adaptation.json").read_text())
    assert report["before_in_common"] is None and "fewer than two" in report["caveats"][-1]


@pytest.mark.slow
def test_seteab_adapts_whole_and_practises_no_voice(seteab, manifest, tmp_path, monkeypatch):
    favour(monkeypatch, NETWORKS[1])
    adapt(seteab, manifest, tmp_path, "epochs=8", "mix.generated={share: 1, limit: 18}", "max_seconds=1")
    recognizer = Recognizer(tmp_path)
    said = recognizer.predict([call(label, 1000) for label in PITCHES], sampling_rate=16_000)
    assert [prediction.label for prediction in said] == list(PITCHES)
    noises = recognizer.predict([synthesis.non_voice(seed) for seed in range(100, 112)], sampling_rate=16_000)
    assert sum(prediction.label == "no_voice" for prediction in noises) >= 9
    assert (tmp_path / "model.onnx").is_file()


def test_the_default_recipe_suits_the_model(hybrid, seteab, tmp_path):
    whisper_only = save_tiny_hybrid(tmp_path, acoustic_backbone=None, detects_voice=True)
    chosen = [adaptation_recipe(str(base)) for base in (hybrid, whisper_only, seteab)]
    assert [(each.name, bool(each.lora), bool(each.mix)) for each in chosen] == [
        ("adapt-fusion", False, False),
        ("adapt-fusion", False, True),
        ("adapt-seteab", False, True),
    ]
    assert adaptation_recipe(str(seteab), overrides=["steps=50"]).fold_epochs is None


def test_impossible_requests_are_explained(hybrid, seteab):
    with pytest.raises(EmotoneError, match="lora=null"):
        add_lora(load_model(seteab)[0])
    with pytest.raises(EmotoneError, match=r"model\.width differs"):
        build_model(adaptation_recipe(str(hybrid), overrides=["model.width=64"]), ["a", "b"])
    with pytest.raises(EmotoneError, match="fraction"):
        adaptation_recipe(str(hybrid), overrides=["fraction=10"])


@pytest.mark.parametrize(
    ("name", "streams"),
    [
        ("hybrid", ["semantic", "acoustic"]),
        ("ablation-cross-attention", ["semantic", "acoustic"]),
        ("ablation-concatenation", ["semantic", "acoustic"]),
        ("ablation-whisper", ["semantic"]),
        ("ablation-wav2vec2", ["acoustic"]),
        ("wav2vec2-probe", ["acoustic"]),
        ("paper-hybrid", ["semantic", "acoustic"]),
    ],
)
def test_each_hybrid_recipe_builds_its_streams(hybrid, name, streams):
    recipe, tiny = load_recipe(name), json.loads((hybrid / "config.json").read_text())
    for stream in streams:
        assert recipe.model[f"{stream}_backbone"]
        recipe.model |= {key: tiny[key] for key in (f"{stream}_backbone", f"{stream}_layers")}
    recipe.model |= {"width": 16, "trainable_layers": min(recipe.model.get("trainable_layers", 0), 2)}
    model, _ = build_model(recipe, ["a", "b"])
    assert list(model.streams()) == streams
    assert (model.fusion.cross_attention is not None) == (len(streams) == 2 and "concat" not in name)


def test_baselines_train_as_seteab_does():
    def training(name):
        return load_recipe(name).model_dump(exclude={"name", "model"})

    assert training("timnet") == training("ms-senet") == training("seteab-r4")
