"""What transformers' guide to audio classification does with Wav2Vec2, done with our checkpoints."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from datasets import Dataset
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForAudioClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    pipeline,
)
from transformers.pipelines.pt_utils import KeyDataset

import emotone.hf
from emotone.checkpoint import AUTO_CLASSES, bundled_names, locate
from emotone.models.installed_classes import SOURCE
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, babble, silence
from tests.export.tiny import EMOTIONS, SMALL_SETEAB, mel_checkpoint
from tests.manual import ROOT
from tests.tiny_hybrid import COMPACT, save_tiny_hybrid

FAMILIES = ["seteab", "timnet", "hybrid", "compact"]
CLIPS = [SPEECH[:9_000], babble(300, 0.3), SPEECH[3_000:20_001], SPEECH[:300]]
load = AutoModelForAudioClassification.from_pretrained


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    new = tmp_path_factory.mktemp
    return {
        "seteab": mel_checkpoint(new("seteab"), **SMALL_SETEAB),
        "timnet": mel_checkpoint(new("timnet"), "timnet", multi_scale=True, **SMALL_SETEAB),
        "hybrid": save_tiny_hybrid(new("hybrid"), EMOTIONS),
        "compact": save_tiny_hybrid(new("compact"), EMOTIONS, **COMPACT),
    }


@pytest.fixture(params=FAMILIES)
def folder(checkpoints, request):
    return checkpoints[request.param]


def features(folder, clips=CLIPS, **options):
    extractor = AutoFeatureExtractor.from_pretrained(folder)
    return extractor(clips, sampling_rate=RATE, **{"return_tensors": "pt"} | options)


def fine_tune(folder, output, targets, **head):
    extractor = AutoFeatureExtractor.from_pretrained(folder)
    audio = [{"array": babble(200 + 90 * row, 0.2 + row / 20)} for row in range(len(targets))]

    def extract(batch):
        arrays = [each["array"] for each in batch["audio"]]
        return extractor(arrays, sampling_rate=extractor.sampling_rate, max_length=6_000, truncation=True)

    clips = Dataset.from_dict({"audio": audio, "label": targets})
    clips = clips.map(extract, remove_columns="audio", batched=True, batch_size=2)
    arguments = TrainingArguments(
        output,
        eval_strategy="epoch",
        save_strategy="epoch",
        learning_rate=3e-3,
        per_device_train_batch_size=3,
        gradient_accumulation_steps=2,
        num_train_epochs=2,
        load_best_model_at_end=True,
        use_cpu=True,
    )
    trainer = Trainer(
        load(folder, **head),
        arguments,
        train_dataset=clips,
        eval_dataset=clips,
        processing_class=extractor,
        compute_metrics=lambda found: {"columns": found.predictions.shape[1]},
    )
    trainer.train()
    trainer.save_model()
    return trainer, trainer.predict(clips), [each["array"][:6_000] for each in audio]


@pytest.mark.parametrize("family", ["seteab", "hybrid", "compact"])
def test_the_guide_runs_and_its_new_head_keeps_no_voice(checkpoints, family, tmp_path):
    names = [f"intent {number}" for number in range(14)]
    head = {
        "num_labels": len(names),
        "id2label": {str(number): name for number, name in enumerate(names)},
        "label2id": {name: str(number) for number, name in enumerate(names)},
    }
    trainer, found, audio = fine_tune(checkpoints[family], tmp_path, [0, 13, 2, 10, 13, 0], **head)
    assert trainer.model.config.labels == [*names, "no_voice"] and found.metrics["test_columns"] == 15
    reloaded = load(tmp_path)(**features(tmp_path, audio)).logits
    assert reloaded.detach().numpy() == pytest.approx(found.predictions, abs=1e-3)
    assert reloaded[:, 13].mean() > reloaded[:, 5].mean()  # a label that some clip has, and one that none has
    classify = pipeline("audio-classification", model=tmp_path, device="cpu")
    assert classify(str(SPEECH_FILE))[0]["label"] in names
    assert load(tmp_path)(**features(tmp_path, silence(1))).logits.argmax() == 14


def test_a_regression_gives_its_ratings_as_logits(checkpoints, tmp_path):
    head = {"problem_type": "regression", "num_labels": 2, "id2label": {0: "valence", 1: "arousal"}}
    targets = [[1.0 + row, -2.0] for row in range(6)]
    _, found, audio = fine_tune(checkpoints["seteab"], tmp_path, targets, **head)
    assert found.metrics["test_loss"] == pytest.approx(np.mean((found.predictions - targets) ** 2), rel=1e-4)
    assert (np.sign(found.predictions) == [1, -1]).all()
    model = load(tmp_path)
    assert model.config.id2label == head["id2label"] and model.config.labels == ["voice", "no_voice"]
    assert model(**features(tmp_path, audio)).logits.tolist() == pytest.approx(found.predictions, abs=1e-4)
    single = load(checkpoints["seteab"], problem_type="regression", num_labels=1)
    assert single(**features(tmp_path), labels=torch.full((4,), 2.0)).loss == 4


def test_known_labels_keep_their_weights_wherever_they_move(checkpoints):
    folder = checkpoints["seteab"]
    batch = features(folder)
    before = load(folder)(**batch).logits
    moved = load(folder, id2label={0: "Sad", 1: "angry", 2: "neutral", 3: "happy"})
    torch.testing.assert_close(moved(**batch).logits, before[:, [3, 0, 2, 1, 4]])
    renamed = load(folder, id2label=dict(enumerate(["wütend", "froh", "neutral", "traurig", "no_voice"])))
    torch.testing.assert_close(renamed(**batch).logits, before)
    config = AutoConfig.from_pretrained(folder, num_labels=2)
    for model in (
        load(folder, config=config, ignore_mismatched_sizes=True),
        type(moved).from_pretrained(folder, num_labels=2),
    ):
        assert model.config.labels == ["LABEL_0", "LABEL_1", "no_voice"]
    assert config.num_labels == 2


def test_heads_that_cannot_be_made_are_refused(checkpoints):
    with pytest.raises(ValueError, match="exclude each other"):
        load(checkpoints["seteab"], problem_type="multi_label_classification")
    with pytest.raises(ValueError, match="must be the last label"):
        load(checkpoints["seteab"], id2label={0: "angry", 1: "no_voice", 2: "sad"})


def test_votes_are_targets_and_other_labels_are_explained(checkpoints):
    model = load(checkpoints["seteab"], problem_type="single_label_classification")
    batch = features(checkpoints["seteab"])
    first, second = (model(**batch, labels=torch.full((4,), label)).loss for label in (0, 2))
    for votes in ([3, 0, 1, 0], [0.75, 0, 0.25, 0], [0.75, 0, 0.25, 0, 0]):
        torch.testing.assert_close(
            model(**batch, labels=torch.tensor([votes] * 4)).loss, (3 * first + second) / 4
        )
    for labels, cure in (
        ([0.5] * 4, "problem_type='regression'"),
        ([9] * 4, "id2label"),
        ([[1.0] * 2] * 4, "4 votes"),
    ):
        with pytest.raises(ValueError, match=cure):
            model(**batch, labels=torch.tensor(labels))


def test_no_way_of_padding_changes_an_answer(folder):
    model, extractor = load(folder), AutoFeatureExtractor.from_pretrained(folder)
    alone = torch.cat([model(**features(folder, clip[:8_000])).logits for clip in CLIPS])
    cut = {"max_length": 8_000, "truncation": True}
    ragged = features(folder, padding=False, return_tensors=None, **cut)
    wide = features(folder, padding="max_length", pad_to_multiple_of=7_000, **cut)
    collated = [
        DataCollatorWithPadding(extractor)([{name: each[name][row] for name in each} for row in range(4)])
        for each in (ragged, wide)
    ]
    widths = [batch["attention_mask"].shape[1] for batch in (wide, *collated)]
    assert len(set(map(len, ragged["attention_mask"]))) == 3 and widths[0] > widths[1] == widths[2]
    for batch in (features(folder, **cut), wide, *collated):
        torch.testing.assert_close(model(**batch).logits, alone, atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="max_length"):
        features(folder, truncation=True)


def test_hidden_states_are_each_clips_own(folder):
    model = load(folder)
    together = model(**features(folder), output_hidden_states=True)
    alone = load(folder, output_hidden_states=True)(**features(folder, CLIPS[0]))
    assert model(**features(folder)).hidden_states is None and together.hidden_states
    torch.testing.assert_close(model(**features(folder), return_dict=False)[0], together.logits)
    for batched, own in zip(together.hidden_states, alone.hidden_states, strict=True):
        torch.testing.assert_close(batched[0, : own.shape[1]], own[0], atol=1e-3, rtol=1e-3)
        assert not batched[0, own.shape[1] :].any()


def test_the_bare_seteab_gives_frames(checkpoints):
    output = AutoModel.from_pretrained(checkpoints["seteab"])(
        **features(checkpoints["seteab"]), output_hidden_states=True
    )
    assert output.last_hidden_state is output.hidden_states[2] and output.pooler_output.shape == (4, 16)


def test_what_is_frozen_does_not_move(folder):
    def moved_by_a_step(freeze):
        model = load(folder).train()
        getattr(model, freeze)()
        before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.train()(**features(folder), labels=torch.arange(4)).loss.backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        # A bias before a batch norm has no gradient but rounding's.
        after = {
            name: tensor
            for name, tensor in model.state_dict().items()
            if not re.search(r"taps\.\d\.bias", name)
        }
        return {name for name, tensor in after.items() if not tensor.equal(before[name])}

    free, encoder, base = map(moved_by_a_step, ("train", "freeze_feature_encoder", "freeze_base_model"))
    assert {name.split(".")[0] for name in base} - {"fusion"} == {"head"}
    first_layers = {
        name
        for name in free
        if any(part in name for part in ("subsampling", ".conv1", ".conv2", "front", "s.projection"))
    }
    assert encoder == free - first_layers


def test_the_results_for_a_dataset_have_a_length(checkpoints):
    classify = pipeline("audio-classification", model=checkpoints["seteab"], device="cpu")
    results = classify(KeyDataset(Dataset.from_dict({"file": [str(SPEECH_FILE)] * 3}), "file"))
    assert len(results) == 3
    assert [each[0]["label"] for each in (next(results), *results)] == [classify(SPEECH_FILE)[0]["label"]] * 3


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_checkpoint_names_the_installed_classes(name):
    assert (locate(name) / AUTO_CLASSES).read_text() == SOURCE
    for file in ("config.json", "preprocessor_config.json"):
        for reference in json.loads((locate(name) / file).read_bytes())["auto_map"].values():
            module, _, named = reference.partition(".")
            assert f"{module}.py" == AUTO_CLASSES and hasattr(emotone.models, named)


WITHOUT_THE_IMPORT = """
import sys
from transformers import pipeline
try:
    pipeline("audio-classification", model=sys.argv[1])
except ValueError as error:
    print(error)
classify = pipeline("audio-classification", model=sys.argv[1], trust_remote_code=True)
print(type(classify).__name__, len(classify(sys.argv[2])))
classify.save_pretrained(sys.argv[3])
print(len(pipeline("audio-classification", model=sys.argv[3])(sys.argv[2])))
"""


@pytest.mark.slow
def test_without_the_import_transformers_gives_advice_that_works(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    command = [
        sys.executable,
        "-c",
        WITHOUT_THE_IMPORT,
        emotone.checkpoint_path(),
        SPEECH_FILE,
        tmp_path / "copy",
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout.endswith("EmotionPipeline 7\n7\n"), done.stderr
    assert "trust_remote_code=True" in done.stdout and "upgrade" not in done.stdout + done.stderr


@pytest.mark.slow
def test_the_example_fine_tunes_on_real_clips(sample_data, tmp_path, monkeypatch, capsys):
    clips = sorted((sample_data / "cremad").rglob("*_[AN]??_??.wav"))
    rows = [f"{clip},{clip.stem.split('_')[2]},{clip.stem[:4]}\n" for clip in clips]
    (tmp_path / "clips.csv").write_text("path,label,speaker\n" + "".join(rows))
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "clips.csv"), str(tmp_path / "run")])
    runpy.run_path(str(ROOT / "examples/fine_tune_with_trainer.py"))
    assert "Accuracy on the test speakers" in capsys.readouterr().out
    assert emotone.Recognizer(tmp_path / "run").labels == ["ang", "neu", "no_voice"]
