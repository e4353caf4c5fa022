import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from emotone import EmotoneError, Recognizer
from emotone.checkpoint import load_model
from emotone.inference import threads
from emotone.inference.voice import NETWORK
from emotone.models.hybrid_kernels import cpu_runs_bfloat16
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, at_rate, babble, silence, write_wav
from tests.export.tiny import edit_json

CLIPS = [SPEECH, SPEECH[:8000], babble(150, 1), SPEECH[:-500], np.tile(SPEECH, 4)[: 15 * RATE]]


def close(prediction, tolerance=1e-3):
    return pytest.approx(prediction.scores, abs=tolerance)


@pytest.mark.parametrize("family", ["seteab", "hybrid"])
def test_a_clip_scores_as_the_model_scores_it_whatever_the_batch(family, request):
    folder = request.getfixturevalue(family)
    (model, extractor), recognizer = load_model(folder), Recognizer(folder)
    together, embeddings = recognizer.predict(CLIPS, sampling_rate=RATE), recognizer.embed(CLIPS, RATE)
    for clip, prediction, embedding in zip(CLIPS, together, embeddings, strict=True):
        with torch.no_grad():
            output = model(**extractor([clip], sampling_rate=RATE, return_tensors="pt"))
        assert list(prediction.scores) == model.config.labels == recognizer.labels
        assert list(prediction.scores.values()) == pytest.approx(
            output.logits.softmax(-1)[0].tolist(), abs=1e-3
        )
        assert prediction.score == prediction.scores[prediction.label] == max(prediction.scores.values())
        assert prediction.duration == len(clip) / RATE
        np.testing.assert_allclose(embedding, output.embedding[0], rtol=1e-2, atol=1e-2)
    assert together[0].scores != close(together[2])


@pytest.mark.parametrize(
    "changed",
    [
        SPEECH / 1000,
        SPEECH * 32768,
        SPEECH + 0.2,
        np.stack([SPEECH, 0 * SPEECH]),
        np.stack([SPEECH, -SPEECH]),
    ],
    ids=["quiet", "unscaled", "offset", "dead channel", "opposite phase"],
)
def test_what_does_not_change_the_voice_does_not_change_the_answer(recognizer, changed):
    assert recognizer.predict(changed, sampling_rate=RATE).scores == close(recognizer.predict(SPEECH_FILE))


def test_the_rate_is_used(recognizer):
    prediction = recognizer.predict(at_rate(SPEECH, 48_000), sampling_rate=48_000)
    assert prediction.duration == pytest.approx(len(SPEECH) / RATE)
    assert prediction.scores == close(recognizer.predict(SPEECH_FILE), 0.01)


@pytest.mark.parametrize("seconds", [1 / RATE, 1, 40])
def test_digital_silence_is_no_voice(recognizer, seconds):
    prediction = recognizer.predict(silence(seconds), sampling_rate=RATE)
    assert (prediction.label, prediction.score) == ("no_voice", pytest.approx(1))
    assert [(s.start, s.end, s.label) for s in prediction.segments] == [(0, seconds, "no_voice")]
    assert prediction.embedding.shape == recognizer.embed(SPEECH_FILE).shape


@pytest.mark.parametrize("seconds", [3, 20])
def test_silence_that_rests_off_zero_is_no_voice(recognizer, tmp_path, seconds):
    a_law = write_wav(tmp_path / "a.wav", np.zeros(8000 * seconds), 8000, "ALAW")
    predictions = recognizer.predict([a_law, np.full(44_100 * seconds, 0.1)], 44_100)
    assert [(p.label, p.score) for p in predictions] == [("no_voice", pytest.approx(1))] * 2


def test_chosen_labels_share_the_probability(seteab, recognizer):
    chosen, every = Recognizer(seteab, labels=["sad", "angry"]), recognizer.predict(SPEECH_FILE).scores
    share = every["angry"] / (every["angry"] + every["sad"])
    assert chosen.predict(SPEECH_FILE).scores == pytest.approx(
        {"angry": share, "sad": 1 - share, "no_voice": 0}, abs=1e-6
    )
    assert chosen.predict(silence(1), RATE).label == "no_voice"
    with pytest.raises(EmotoneError, match=r"does not say 'cross'.*angry, happy, neutral, sad"):
        Recognizer(seteab, labels=["cross"])


def test_a_checkpoint_that_asks_for_trimming_gets_it(hybrid, tmp_path):
    from emotone.audio import trim_silence

    edit_json(shutil.copytree(hybrid, tmp_path / "m") / "config.json", trim_silence=True)
    padded, plain = np.concatenate([silence(0.7), SPEECH]), Recognizer(hybrid)
    trimmed = Recognizer(tmp_path / "m").embed(padded, RATE)
    assert trimmed == pytest.approx(plain.embed(trim_silence(padded), RATE))
    assert trimmed != pytest.approx(plain.embed(padded, RATE), abs=1e-3)


def test_a_missing_silero_stops_the_loading(hybrid, tmp_path, monkeypatch):
    from emotone.audio import trimming

    edit_json(shutil.copytree(hybrid, tmp_path / "m") / "config.json", trim_silence=True)
    trimming._silero.cache_clear()
    monkeypatch.setattr(trimming, "find_spec", lambda _: None)
    with pytest.raises(EmotoneError, match=r"Trimming silence needs.*\[train\]"):
        Recognizer(tmp_path / "m")


def test_int8_hybrid_is_close_and_ignores_its_batch(hybrid):
    int8 = Recognizer(hybrid, int8=True)
    alone = int8.predict(SPEECH_FILE)
    assert alone.scores == close(Recognizer(hybrid).predict(SPEECH_FILE), 0.05)
    assert alone.scores == int8.predict(CLIPS[:4], RATE)[0].scores
    assert int8.precision == "int8"


def test_compact_in_int8_gives_nearly_the_same_scores_on_real_speech(sample_data):
    files = sorted((sample_data / "emodb").rglob("*.wav"))
    exact, rounded = (
        np.array([list(each.scores.values()) for each in Recognizer(int8=int8).predict(files)])
        for int8 in (False, True)
    )
    assert 0 < np.abs(exact - rounded).max(axis=1).mean() < 0.03


@pytest.mark.slow
def test_the_bundled_hybrid_in_int8_does_too(sample_data):
    files = sorted((sample_data / "emodb").rglob("*.wav"))[::3]
    exact, rounded = (
        np.array([list(each.scores.values()) for each in Recognizer("hybrid", int8=int8).predict(files)])
        for int8 in (False, True)
    )
    assert 0 < np.abs(exact - rounded).max(axis=1).mean() < 0.03


def test_a_batch_that_runs_out_of_memory_is_halved(hybrid):
    recognizer, clips = Recognizer(hybrid), [SPEECH[: 30_000 + 100 * number] for number in range(5)]
    expected, sizes = recognizer.predict(clips, RATE), []

    def with_room_for(most):
        def refuse(_, __, batch):
            sizes.append(len(batch["input_values"]))
            if sizes[-1] > most:
                raise torch.OutOfMemoryError

        return recognizer.scorer.engine.model.register_forward_pre_hook(refuse, with_kwargs=True)

    with with_room_for(2):
        assert [each.scores for each in recognizer.predict(clips, RATE)] == list(map(close, expected))
    assert sizes == [5, 2, 3, 1, 2]
    with with_room_for(0), pytest.raises(EmotoneError, match="no memory left for one clip"):
        recognizer.predict(clips, RATE)


def test_a_long_recording_is_shared_among_threads_and_gets_the_same_answer(seteab, monkeypatch):
    monkeypatch.setattr("emotone.inference.opening.available_cores", lambda: 2)
    call, two, workers = np.resize(np.pad(SPEECH, (0, 9_000)), 200 * RATE), Recognizer(seteab, 2), set()
    engine = two.scorer.engine
    two.scorer.engine = lambda clips: workers.add(threading.current_thread().name) or engine(clips)
    shared, alone = two.predict(call, RATE), Recognizer(seteab, 1).predict(call, RATE)
    assert shared.scores == close(alone) and len(workers) > 2
    assert [(each.end, each.label) for each in shared.segments] == [
        (each.end, each.label) for each in alone.segments
    ]


def test_an_exported_file_is_a_model(seteab, tmp_path):
    graph, whole = Recognizer(shutil.copy(seteab / "model.onnx", tmp_path / "mine.onnx")), Recognizer(seteab)
    assert pickle.loads(pickle.dumps(graph)).predict(SPEECH_FILE) == whole.predict(SPEECH_FILE)
    assert graph.identity == whole.identity
    for other, message in (
        (NETWORK, "not written by `emotone export`"),
        (tmp_path / "a.onnx", "no such file"),
    ):
        with pytest.raises(EmotoneError, match=message):
            Recognizer(other)


@pytest.mark.skipif(not cpu_runs_bfloat16(), reason="this processor has no bfloat16")
def test_bfloat16_is_close_to_float32_and_is_not_float32(hybrid):
    rounded, exact = (Recognizer(hybrid, bfloat16=half).predict(SPEECH_FILE) for half in (True, False))
    assert rounded.scores == close(exact, 0.05) and rounded.scores != exact.scores
    with pytest.raises(EmotoneError, match="Choose one"):
        Recognizer(hybrid, int8=True, bfloat16=True)


def test_many_recordings_keep_their_order_and_their_own_errors(recognizer):
    clips = [CLIPS[0][: 2_000 + 10 * number] if number != 301 else b"" for number in range(600)]
    outcomes = list(recognizer.predict_each(clips, RATE))
    assert "index 301" in str(outcomes.pop(301))
    assert [found.duration for (found,) in outcomes] == [len(clip) / RATE for clip in clips if len(clip)]


def test_a_folder_gives_a_list_and_a_bad_file_costs_only_itself(recognizer, tmp_path):
    files = [write_wav(tmp_path / f"{i}.wav", clip) for i, clip in enumerate(CLIPS[:3])]
    good = recognizer.predict(tmp_path)
    assert [prediction.file for prediction in good] == [str(file) for file in files]
    assert good[0].segments == recognizer.predict(files[0]).segments
    files[1].write_text("not audio")
    first, error, last = recognizer.predict_each(files)
    assert (first, last) == ([good[0]], [good[2]])
    assert str(error).startswith(str(files[1]))
    with pytest.raises(EmotoneError, match="input at index 1: the samples hold NaN"):
        recognizer.predict([SPEECH, SPEECH * np.nan], RATE)
    assert recognizer.predict([]) == []


def test_a_folder_that_cannot_be_read_costs_only_itself(recognizer, tmp_path, monkeypatch):
    locked, good = tmp_path / "lost+found", write_wav(tmp_path / "z.wav")
    locked.mkdir()

    def scandir(folder, real=os.scandir):  # permissions do not bind root
        if str(folder) == str(locked):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    error, (prediction,) = recognizer.predict_each(tmp_path)
    assert (str(error).split(":")[0], prediction.file) == (str(locked), str(good))


def test_a_late_timeline_is_never_another_recordings(recognizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept, replaced = recognizer.predict([write_wav("a.wav"), write_wav("b.wav")])
    write_wav("b.wav", silence(1))
    monkeypatch.chdir(tmp_path.parent)
    assert kept.segments == recognizer.predict(SPEECH_FILE).segments
    with pytest.raises(EmotoneError, match=r"b\.wav: the file has changed"):
        replaced.to_dict(timeline=True)


def test_a_reused_buffer_does_not_change_a_timeline(recognizer):
    buffer = SPEECH.copy()
    prediction = recognizer.predict(buffer, RATE)
    buffer[:] = 0
    assert prediction.segments == recognizer.predict(SPEECH_FILE).segments


def test_threads_share_one_recognizer(seteab, recognizer):
    clips = [*CLIPS, np.tile(SPEECH, 20)] * 3
    expected = Recognizer(seteab, threads=1).predict(clips, RATE)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda clip: recognizer.predict(clip, RATE), clips)) == expected
    assert recognizer.predict(clips, RATE) == expected


def test_a_recognizer_and_its_predictions_can_be_pickled(recognizer):
    prediction = pickle.loads(pickle.dumps(recognizer)).predict(SPEECH_FILE)
    copied = pickle.loads(pickle.dumps(prediction))
    assert copied.to_dict(timeline=True) == recognizer.predict(SPEECH_FILE).to_dict(timeline=True)


def test_a_worker_in_another_folder_opens_the_same_model(seteab, recognizer, tmp_path, monkeypatch):
    monkeypatch.chdir(seteab.parent)
    sent = pickle.dumps(Recognizer(seteab.name))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(sent).predict(SPEECH_FILE) == recognizer.predict(SPEECH_FILE)


def test_onnx_runtime_is_told_not_to_report_before_it_loads():
    code = "import os, sys, emotone; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=unset, text=True) == "1 False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_after_loading(recognizer):
    expected, context = recognizer.predict(CLIPS, RATE), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(recognizer.predict(CLIPS, RATE) != expected), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_predicting_imports_neither_torch_nor_the_hub(seteab):
    code = "import sys, emotone; emotone.Recognizer(sys.argv[1]).predict(sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, seteab, SPEECH_FILE], text=True).split()
    assert "onnxruntime" in loaded
    assert not {"torch", "transformers", "huggingface_hub"} & set(loaded)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_limit_is_respected(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert threads.available_cores() == expected


def test_a_device_that_is_not_there(seteab):
    with pytest.raises(EmotoneError, match="device 'cuda:99' cannot be used"):
        Recognizer(seteab, device="cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", ["seteab", "hybrid"])
def test_a_gpu_agrees_with_the_cpu(family, request):
    folder = request.getfixturevalue(family)
    on_gpu = Recognizer(folder, device="cuda").predict(CLIPS, RATE)
    for there, here in zip(on_gpu, Recognizer(folder).predict(CLIPS, RATE), strict=True):
        assert there.scores == close(here, 0.02)
