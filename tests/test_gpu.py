"""These run only where torch finds a GPU."""

import numpy as np
import pytest
import torch
from transformers import pipeline

import emotone.hf  # noqa: F401
from emotone import EmotoneError, Recognizer, checkpoint_path
from emotone.audio import read_audio
from emotone.training import load_recipe, train
from tests.manual import ROOT
from tests.tiny_hybrid import save_tiny_hybrid
from tests.training.conftest import calls, splits  # noqa: F401

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def clips():
    speech = read_audio(next((ROOT / "examples").glob("speech.*")))
    return [np.resize(speech, length) for length in (9_000, 20_000, 33_333, 80_000, 400_000)]


@pytest.fixture(params=["compact", "seteab-r4", "tiny", pytest.param("hybrid", marks=pytest.mark.slow)])
def model(request, tmp_path):
    return save_tiny_hybrid(tmp_path) if request.param == "tiny" else request.param


def scores(recognizer, clips):
    return np.array([list(each.scores.values()) for each in recognizer.predict(clips, 16_000)])


def test_a_gpu_gives_the_processors_answers(model, clips):
    expected = scores(Recognizer(model), clips)
    assert scores(Recognizer(model, device="cuda"), clips) == pytest.approx(expected, abs=1e-3)
    assert scores(Recognizer(model, device="cuda", bfloat16=True), clips) == pytest.approx(expected, abs=0.05)
    classify = pipeline("audio-classification", model=checkpoint_path(model), device="cuda")
    assert [each[0]["score"] for each in classify(clips)] == pytest.approx(expected.max(1), abs=1e-3)


def test_a_batch_that_does_not_fit_is_halved(clips):
    recognizer, many = Recognizer("compact", device="cuda"), [clips[3]] * 200
    expected = scores(recognizer, many)
    torch.cuda.empty_cache()
    held, whole = torch.cuda.memory_reserved(), torch.cuda.mem_get_info()[1]
    failures = torch.cuda.memory_stats()["num_ooms"]
    try:
        torch.cuda.set_per_process_memory_fraction((held + 60e6) / whole)
        assert scores(recognizer, many) == pytest.approx(expected, abs=1e-3)
        assert torch.cuda.memory_stats()["num_ooms"] > failures
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_int8_is_refused():
    with pytest.raises(EmotoneError, match="bfloat16 instead"):
        Recognizer("compact", device="cuda", int8=True)


def test_a_model_trained_on_a_gpu_runs_on_a_processor(splits, tmp_path):  # noqa: F811
    run = train(load_recipe("seteab-r4", ["epochs=20", "batch_size=8"]), splits, tmp_path / "run")
    names, test = splits["test"].features["label"].names, splits["test"]
    said = [prediction.label for prediction in Recognizer(run).predict(list(test))]
    assert np.mean([names[label] == one for label, one in zip(test["label"], said, strict=True)]) > 0.7
