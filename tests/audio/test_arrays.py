from datetime import timedelta

import numpy as np
import pytest
import soxr
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import EmotoneError
from emotone.audio import read_audio, read_spans
from tests.audio.recordings import RATE, SPEECH, SPEECH_FILE, hiss

INT16 = (SPEECH * 32768).astype(np.int16)
FORMS = {
    "int16": INT16,
    "int32": INT16.astype(np.int32) << 16,
    "big-endian": INT16.astype(">i2"),
    "float64": SPEECH.astype(np.float64),
    "list": SPEECH.tolist(),
    "tensor": torch.from_numpy(SPEECH)[None].requires_grad_(),
    "channels first": np.stack([SPEECH, SPEECH]),
    "channels last": np.stack([INT16, INT16], axis=1),
    "opposite phase": np.stack([SPEECH, -SPEECH]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_array(form):
    assert np.array_equal(read_audio(FORMS[form], sampling_rate=RATE), SPEECH)


@pytest.mark.parametrize(
    "source",
    [
        (RATE, SPEECH),
        (SPEECH, RATE),
        {"array": SPEECH, "sampling_rate": RATE, "path": "gone.wav"},
        {"raw": SPEECH, "sampling_rate": RATE},
        {"audio": {"bytes": None, "path": str(SPEECH_FILE)}, "label": 3},
        {"bytes": SPEECH_FILE.read_bytes(), "path": "gone.wav"},
        {"array": SPEECH, "sample_rate": RATE},
        {"path": "gone.wav", "audio": {"array": SPEECH, "sampling_rate": RATE}},
        {"path": str(SPEECH_FILE), "audio": {"bytes": None, "path": None}},
        {"audio": SPEECH_FILE, "start": float("nan"), "end": None, "channel": ""},
    ],
)
def test_a_rate_that_travels_with_the_audio_wins(source):
    assert np.array_equal(read_audio(source, sampling_rate=8000), SPEECH)


@pytest.mark.parametrize(
    ("source", "rate", "cause"),
    [
        (SPEECH, None, "sampling_rate="),
        (SPEECH, 16, "hertz"),
        (SPEECH, float("nan"), "hertz"),
        (SPEECH[:0], RATE, "no samples"),
        (SPEECH + np.inf, RATE, "infinite"),
        (SPEECH.astype(complex), RATE, "complex"),
        (np.zeros((2, 2, 999)), RATE, "batch as a list"),
        (np.zeros((64, 999)), RATE, "limit of 32"),
        (None, RATE, "NoneType is not audio"),
        ({"text": "hello"}, RATE, "dict is not audio"),
        ({"audio": SPEECH, "start": 1, "end": 1}, RATE, "from 1 to 1 s is empty"),
        ({"audio": SPEECH, "start": 100}, RATE, "start is 100.0 and its end None, but its audio lasts"),
        ({"audio": SPEECH, "start": 1, "end": 2000}, RATE, "Give them in seconds"),
        ({"audio": SPEECH, "start": -1}, RATE, "start is '-1', which is not a time"),
        ({"audio": SPEECH, "channel": "news"}, RATE, r"not a channel's number.*row\["),
        ({"audio": SPEECH, "channel": 0}, RATE, "count from 1"),
        ({"audio": SPEECH, "channel": 2}, RATE, "no channel 2"),
    ],
)
def test_bad_arrays(source, rate, cause):
    with pytest.raises(EmotoneError, match=cause):
        read_audio(source, sampling_rate=rate)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from([8000, 11_025, 44_100, 48_000]), st.floats(0.01, 35))
def test_resampling_in_blocks_equals_resampling_at_once(rate, seconds):
    samples = hiss(round(rate * seconds), 0.1)
    expected = soxr.resample(samples, rate, RATE)
    np.testing.assert_allclose(read_audio(samples, sampling_rate=rate), expected, atol=1e-5)


def test_a_recording_that_opens_on_an_offset_is_resampled_as_any_other():
    samples = np.concatenate([np.zeros(4000), hiss(8000, 0.1)]).astype(np.float32) + 0.01
    expected = soxr.resample(samples, 8000, RATE)
    np.testing.assert_allclose(read_audio((8000, samples))[400:-400], expected[400:-400], atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.none() | st.floats(0, 20), st.none() | st.floats(20.01, 32), st.sampled_from([None, 1, 2]))
def test_a_row_is_its_span_and_channel(start, end, channel):
    call = (8000, np.stack([hiss(32 * 8000, 0.1, seed) for seed in (1, 2)]))
    row = {"audio": call, "start": start, "end": end, "channel": channel}
    assert np.array_equal(read_audio(row), read_spans(call, [(start, end, channel)])[0])


def test_a_rows_times_may_be_durations_text_or_tensors():
    row = {"audio": SPEECH_FILE, "start": timedelta(seconds=1), "end": "2", "channel": torch.tensor(1)}
    assert np.array_equal(read_audio(row), SPEECH[RATE : 2 * RATE])
