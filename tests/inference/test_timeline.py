import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import Recognizer
from emotone.inference import voiced_audio
from emotone.inference.engines import Scores
from emotone.inference.scoring import WINDOW
from tests.audio.recordings import HIGH, LOW, RATE, SPEECH, SPEECH_FILE, babble, hiss, silence, write_wav

SCRIPT = [(None, 2), (LOW, 6), (None, 1.5), (HIGH, 3), (None, 2), (LOW, 3), (None, 1.5)]
EXPECTED = ["no_voice", "neutral", "no_voice", "angry", "no_voice", "neutral", "no_voice"]


def perform(script):
    return np.concatenate(
        [babble(pitch, seconds) if pitch else silence(seconds) for pitch, seconds in script]
    )


def labels(prediction):
    return [segment.label for segment in prediction.segments]


@pytest.mark.parametrize(("noise", "gain"), [(0, 1), (0.01, 1), (0.001, 0.001)])
def test_segments_follow_the_voice(pitch_recognizer, noise, gain):
    audio = perform(SCRIPT)
    prediction = pitch_recognizer.predict((audio + hiss(len(audio), noise)) * gain, RATE)
    assert labels(prediction) == EXPECTED
    assert [s.end for s in prediction.segments] == pytest.approx(np.cumsum([s for _, s in SCRIPT]), abs=0.35)
    assert prediction.label == "neutral"
    assert prediction.scores["no_voice"] < 0.02


def test_a_short_recording_has_a_timeline_too(pitch_recognizer):
    prediction = pitch_recognizer.predict(perform([(LOW, 2), (None, 1.5), (HIGH, 2)]), RATE)
    assert labels(prediction) == ["neutral", "no_voice", "angry"]


@pytest.mark.parametrize("seconds", [0.4, 2])
def test_one_utterance_is_one_segment_with_the_clips_scores(recognizer, seconds):
    prediction = recognizer.predict(babble(LOW, seconds), RATE)
    (segment,) = prediction.segments
    assert segment.scores == pytest.approx(prediction.scores, abs=1e-3)


def test_a_sound_that_is_not_a_voice_joins_the_pause(pitch_recognizer):
    audio = np.concatenate([babble(HIGH, 2), silence(2), hiss(12 * RATE, 0.3), silence(2)])
    prediction = pitch_recognizer.predict(audio, RATE)
    assert labels(prediction) == ["angry", "no_voice"]
    assert prediction.scores["angry"] > 0.99


def test_silence_around_a_clip_does_not_change_its_scores(recognizer):
    padded = recognizer.predict(np.concatenate([silence(10), SPEECH, silence(10)]), RATE)
    assert padded.scores == pytest.approx(recognizer.predict(SPEECH_FILE).scores, abs=0.01)


def test_a_long_files_scores_are_the_mean_over_its_voiced_time(pitch_recognizer):
    prediction = pitch_recognizer.predict(perform([(LOW, 30), (None, 60), (HIGH, 10)]), RATE)
    assert prediction.scores["angry"] == pytest.approx(0.25, abs=0.02)


def test_the_scores_do_not_jump_where_the_voice_outgrows_a_window(recognizer):
    audio = np.concatenate([babble(LOW, 7), babble(HIGH, 9)[::-1] / 4])
    scores = [recognizer.predict(audio[: WINDOW + more], RATE).scores for more in (0, 1, 800)]
    assert len(voiced_audio(audio)) == len(audio)
    assert scores[1] == pytest.approx(scores[0], abs=1e-5)
    assert scores[2] == pytest.approx(scores[0], abs=800 / WINDOW)


def test_an_outburst_in_unbroken_speech_is_found(pitch_recognizer):
    audio = np.concatenate([babble(LOW, 61.3, 0.1), babble(HIGH, 3), babble(LOW, 40, 0.1)])
    prediction = pitch_recognizer.predict(audio, RATE)
    assert labels(prediction) == ["neutral", "angry", "neutral"]
    assert prediction.segments[1].start == pytest.approx(61.3, abs=2)


def test_close_calls_do_not_flicker(seteab):
    leads = iter([0.52, 0.48] * 50)
    wavering = Recognizer(seteab)
    wavering.scorer.engine = lambda clips: [
        Scores(np.array([lead, 1 - lead, 0, 0, 0]), np.zeros(1))
        for _, lead in zip(clips, leads, strict=False)
    ]
    assert labels(wavering.predict(babble(LOW, 60), RATE)) in (["angry"], ["happy"])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.sampled_from([None, LOW, HIGH]), st.floats(0.001, 9)), min_size=1, max_size=8))
def test_segments_tile_any_recording(pitch_recognizer, script):
    prediction = pitch_recognizer.predict(perform(script), RATE)
    segments = prediction.segments
    assert (segments[0].start, segments[-1].end) == (0, prediction.duration)
    assert all(a.start < a.end == b.start and a.label != b.label for a, b in pairwise(segments))
    assert all(s.end - s.start > 0.15 for s in segments[:-1])
    for result in [prediction, *segments]:
        assert sum(result.scores.values()) == pytest.approx(1)
        assert result.scores[result.label] == result.score == max(result.scores.values())


def test_length_costs_time_and_not_memory(seteab, tmp_path):
    recognizer, lengths, peaks = Recognizer(seteab, threads=1), [], []
    engine = recognizer.scorer.engine
    recognizer.scorer.engine = lambda clips: lengths.extend(map(len, clips)) or engine(clips)
    for repeats in (15, 75):
        file = write_wav(tmp_path / f"{repeats}.wav", np.tile(SPEECH, repeats), subtype="PCM_16")
        tracemalloc.start()
        recognizer.predict(file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    assert max(lengths) <= WINDOW
    assert sum(lengths) <= 90 * len(SPEECH) + 2 * WINDOW


def leak(samples, decibels, delay):
    return np.roll(np.convolve(samples, [0.5, 0.3, 0.2], "same"), round(delay * RATE)) * 10 ** (decibels / 20)


@pytest.mark.parametrize(("decibels", "delay"), [(-15, 0), (-30, 0.12), (-45, 0.01)])
@pytest.mark.parametrize("repeats", [1, 5])
def test_crosstalk_is_not_a_voice(recognizer, decibels, delay, repeats):
    left = np.concatenate([*[SPEECH] * repeats, silence(0.5)])
    right = leak(left, decibels, delay) + hiss(len(left), 1e-4)
    speaker, listener = recognizer.predict(np.stack([left, right]), RATE, channels="split")
    assert (speaker.channel, listener.channel) == (1, 2)
    assert speaker.scores == pytest.approx(recognizer.predict(left, RATE).scores)
    assert [listener.label, *labels(listener)] == ["no_voice", "no_voice"]


def test_a_late_timeline_of_a_call_leaves_out_its_crosstalk_too(recognizer, tmp_path):
    file = write_wav(tmp_path / "call.wav", np.stack([SPEECH, leak(SPEECH, -20, 0)], axis=1))
    ((speaker, listener),) = recognizer.predict([file], channels="split")
    assert (labels(speaker), labels(listener)) == ([speaker.label], ["no_voice"])


def test_crosstalk_through_a_room_is_not_a_voice(recognizer):
    room = hiss(3000, 0.003) * np.exp(-np.arange(3000) / 700)
    call = np.stack([SPEECH, np.convolve(SPEECH, room)[: len(SPEECH)]])
    assert recognizer.predict(call, RATE, channels="split")[1].label == "no_voice"


def test_each_side_of_a_call_has_its_own_turns(pitch_recognizer):
    left, right = perform([(LOW, 4), (None, 4)]), perform([(None, 4), (HIGH, 4)])
    call = np.stack([left + 0.1 * right, right + 0.1 * left], axis=1)
    first, second = pitch_recognizer.predict(call, RATE, channels="split")
    assert (first.label, labels(first)) == ("neutral", ["neutral", "no_voice"])
    assert (second.label, labels(second)) == ("angry", ["no_voice", "angry"])


def test_an_echo_that_has_gone_hides_no_later_speaker(recognizer):
    left, quiet = np.tile(SPEECH, 4), SPEECH[::-1] / 10
    right = np.concatenate([SPEECH / 4, silence(2 * len(SPEECH) / RATE), quiet]) + hiss(len(left), 1e-4)
    _, second = recognizer.predict(np.stack([left, right]), RATE, channels="split")
    assert labels(second) == ["no_voice", second.label] != ["no_voice"] * 2


def test_a_quiet_speaker_under_a_loud_one_is_heard(recognizer):
    quiet = SPEECH[::-1] / 50
    _, second = recognizer.predict(np.stack([SPEECH, quiet]), RATE, channels="split")
    assert second.scores == pytest.approx(recognizer.predict(quiet, RATE).scores)
