import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from datasets import Audio, Dataset
from safetensors.torch import load_file, save_file
from transformers import (
    AudioClassificationPipeline,
    AutoFeatureExtractor,
    AutoModelForAudioClassification,
    Wav2Vec2FeatureExtractor,
    Wav2Vec2ForSequenceClassification,
    pipeline,
)
from transformers.pipelines.pt_utils import KeyDataset

import emotone.hf
from emotone import EmotoneError, Recognizer
from emotone.corpora import DataSource, load_data
from emotone.export import export_onnx
from emotone.models import SeteabFeatureExtractor
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, at_rate, babble, silence, write_wav
from tests.export.tiny import mel_checkpoint, with_onnx
from tests.tiny_hybrid import tiny_wav2vec2

TASK = "audio-classification"


@pytest.fixture(scope="module")
def classify(seteab):
    return pipeline(TASK, model=str(seteab), device="cpu")


def scores(result):
    return {entry["label"]: entry["score"] for entry in result}


def close(prediction):
    return pytest.approx(prediction.scores, abs=1e-3)


@pytest.mark.parametrize(
    "source",
    [
        str(SPEECH_FILE),
        SPEECH_FILE,
        SPEECH_FILE.read_bytes(),
        SPEECH,
        torch.from_numpy(SPEECH),
        (RATE, SPEECH),
        {"array": np.stack([SPEECH] * 2), "sampling_rate": RATE},
    ],
    ids=lambda source: type(source).__name__,
)
def test_each_kind_of_input(classify, recognizer, source):
    assert scores(classify(source)) == close(recognizer.predict(SPEECH_FILE))


@pytest.mark.parametrize("family", ["seteab", "hybrid"])
def test_a_mixed_batch_agrees_with_recognizer_and_the_auto_classes(family, request):
    folder = request.getfixturevalue(family)
    clips = [SPEECH, SPEECH[:-999], np.tile(SPEECH, 5), silence(1), SPEECH[:800], babble(200, 2)]
    expected = Recognizer(folder).predict(clips, RATE)
    results = pipeline(TASK, model=folder, device="cpu")(clips, batch_size=4)
    assert [scores(result) for result in results] == [close(prediction) for prediction in expected]
    features = AutoFeatureExtractor.from_pretrained(folder)(SPEECH, sampling_rate=RATE, return_tensors="pt")
    logits = AutoModelForAudioClassification.from_pretrained(folder)(**features).logits
    assert logits.softmax(-1)[0].tolist() == pytest.approx(list(expected[0].scores.values()), abs=1e-3)


def test_datasets_generators_and_folders(classify, tmp_path):
    files = [str(write_wav(tmp_path / f"{pitch}.wav", babble(pitch, pitch / 100))) for pitch in (100, 300)]
    dataset = Dataset.from_dict({"audio": files}).cast_column("audio", Audio(decode=False))
    expected = [pytest.approx(scores(classify(file)), abs=1e-5) for file in files]
    for inputs in (
        dataset,
        dataset["audio"],
        KeyDataset(dataset, "audio"),
        iter(files),
        tmp_path,
        np.array(files),
    ):
        assert [scores(result) for result in classify(inputs)] == expected


def test_top_k_and_the_rate(classify, seteab, recognizer):
    every = classify(SPEECH)
    assert [entry["score"] for entry in every] == sorted(scores(every).values(), reverse=True)
    two = pipeline(TASK, model=seteab, top_k=2, device="cpu")
    assert (two(SPEECH), two(SPEECH, top_k=1), two(SPEECH, top_k=None)) == (every[:2], every[:1], every)
    assert classify(SPEECH, function_to_apply="none")[0]["score"] == pytest.approx(np.log(every[0]["score"]))
    narrow = at_rate(SPEECH, 8000)
    assert scores(classify(narrow, sampling_rate=8000)) == close(recognizer.predict(narrow, 8000))


@pytest.mark.parametrize("change", ["weights", "temperature", "hook", "dtype", "extractor"])
def test_the_graph_stands_in_only_until_the_model_is_changed(seteab, change, monkeypatch):
    classify = pipeline(TASK, model=seteab, device="cpu")
    model, calls = classify.model, []
    monkeypatch.setattr(model, "classify", lambda *a, real=model.classify: calls.append(1) or real(*a))
    before = scores(classify(SPEECH))
    assert not calls
    match change:
        case "weights":
            model.head.emotion.bias.data[0] += 1
        case "temperature":
            model.config.calibration_temperature = 3.0
        case "hook":
            model.head.emotion.register_forward_hook(lambda _, __, logits: -logits)
        case "dtype":
            model.bfloat16()
        case "extractor":
            classify.feature_extractor.normalization = "robust"
    assert scores(classify(SPEECH)) != before
    assert calls


def test_weights_stored_as_float16_keep_the_graph_until_they_change(tmp_path):
    folder = mel_checkpoint(tmp_path, hidden_size=128, num_levels=2)
    halves = {
        name: tensor.half() if tensor.is_floating_point() else tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(halves, folder / "model.safetensors", {"format": "pt"})
    classify = pipeline(TASK, model=with_onnx(folder), device="cpu")
    parts = classify.model, classify.feature_extractor
    weight = max(classify.model.parameters(), key=torch.numel).requires_grad_(False)
    original = weight.clone()
    assert weight.dtype == torch.float32 and weight.numel() > 8192
    for row, column in np.random.default_rng(0).integers(64, size=(5, 2)):
        for change in (weight[row, column], weight.data[row], weight.data[:, column]):
            assert classify._twin.engine_for(*parts)
            change += 1e-4
            assert not classify._twin.engine_for(*parts)
            weight.copy_(original)


def test_a_given_extractor_is_used_or_refused(seteab, classify):
    class Backwards(SeteabFeatureExtractor):
        def __call__(self, clips, **options):
            return super().__call__([clip[::-1].copy() for clip in clips], **options)

    backwards = scores(
        pipeline(TASK, model=seteab, feature_extractor=Backwards.from_pretrained(seteab), device="cpu")(
            SPEECH
        )
    )
    assert backwards == pytest.approx(scores(classify(SPEECH[::-1])), abs=1e-3)
    assert backwards != pytest.approx(scores(classify(SPEECH)), abs=1e-3)
    other = SeteabFeatureExtractor.from_pretrained(seteab, padding_side="left")
    assert classify._twin.engine_for(classify.model, SeteabFeatureExtractor.from_pretrained(seteab))
    assert not classify._twin.engine_for(classify.model, other)
    with pytest.raises(EmotoneError, match="Pass a SeteabFeatureExtractor"):
        pipeline(TASK, model=seteab, feature_extractor=Wav2Vec2FeatureExtractor())


def test_an_apple_gpu_is_not_taken_unasked(seteab, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("transformers.pipelines.base.is_torch_mps_available", lambda: True)
    assert pipeline(TASK, model=seteab).device.type == "cpu"


def test_rows_of_our_own_tables_are_their_spans_and_channels(classify, recognizer, tmp_path):
    tone = babble(300, 2)
    sides = np.concatenate([tone, SPEECH[: 3 * RATE]]), np.concatenate([SPEECH[: 3 * RATE], tone])
    file = write_wav(tmp_path / "call.wav", np.stack(sides, axis=1))
    (tmp_path / "a.csv").write_text("file,label,start,end,channel\ncall,sad,2,,1\ncall,angry,3,5,2\n")
    table = load_data(DataSource(tmp_path / "a.csv"))["train"]
    expected = recognizer.predict([SPEECH[: 3 * RATE], tone], RATE)
    assert [scores(result) for result in classify(table)] == [close(each) for each in expected]
    for channel, found, alone in zip((1, 2), recognizer.predict(table), expected, strict=True):
        assert (found.scores, found.segments) == (alone.scores, alone.segments)
        assert (found.file, found.channel) == (str(file), channel)
    assert [each.channel for each in recognizer.predict(table[1], channels="split")] == [2]


def test_the_normalization_is_the_models_and_its_extractors_alike(seteab, classify):
    robust = SeteabFeatureExtractor("robust")
    with pytest.raises(ValueError, match="normalization is plain, and its extractor's robust"):
        pipeline(TASK, model=str(seteab), feature_extractor=robust)
    model = AutoModelForAudioClassification.from_pretrained(seteab, normalization="robust")
    changed = scores(pipeline(TASK, model=model, feature_extractor=robust, device="cpu")(SPEECH))
    assert changed != pytest.approx(scores(classify(SPEECH)), abs=1e-3)


def test_a_pickled_pipeline_runs_on_torch_and_agrees(classify):
    clips = [SPEECH, SPEECH[:-999], np.tile(SPEECH, 5), silence(1), SPEECH[:800]]
    for copied, original in zip(pickle.loads(pickle.dumps(classify))(clips), classify(clips), strict=True):
        assert scores(copied) == pytest.approx(scores(original), abs=1e-3)


def test_a_misspelled_rate_is_not_taken_for_16_khz(classify, seteab):
    with pytest.raises(EmotoneError, match="no option sample_rate"):
        classify(SPEECH, sample_rate=8000)
    with pytest.raises(EmotoneError, match="no option sample_rate"):
        pipeline(TASK, model=seteab, sample_rate=8000)
    with pytest.raises(EmotoneError, match="no rate"):
        classify({"array": SPEECH, "rate": 8000})


def test_an_int8_graph_does_not_stand_in(classify, seteab, tmp_path):
    folder = shutil.copytree(seteab, tmp_path / "copy")
    export_onnx(folder, folder / "model.onnx", int8=True)
    exact = pytest.approx(scores(classify(SPEECH)), abs=1e-5)
    assert Recognizer(folder).predict(SPEECH_FILE).scores != exact
    assert scores(pipeline(TASK, model=folder, device="cpu")(SPEECH)) == exact


def test_nan_is_refused(classify):
    with pytest.raises(EmotoneError, match="NaN"):
        classify(SPEECH * np.nan)


def test_a_saved_pipeline_needs_no_remote_code(classify, tmp_path):
    classify.save_pretrained(tmp_path)
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())
    reloaded = pipeline(TASK, model=tmp_path, device="cpu")
    assert scores(reloaded(SPEECH)) == pytest.approx(scores(classify(SPEECH)), abs=1e-5)


def test_other_peoples_models_keep_the_stock_pipeline(classify):
    config = tiny_wav2vec2(16, 1, 8, 8)
    theirs = pipeline(
        TASK, Wav2Vec2ForSequenceClassification(config), feature_extractor=Wav2Vec2FeatureExtractor()
    )
    assert type(theirs) is AudioClassificationPipeline
    assert type(classify) is emotone.hf.EmotionPipeline
