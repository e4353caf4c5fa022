"""The answer depends on the voice, and not on what surrounds it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.evaluation import conditions
from emotone.inference import voiced_audio
from emotone.inference.engines import Scores
from emotone.inference.pieces import voiced_pieces
from emotone.inference.voice import FRAME, Finder
from tests.audio.recordings import RATE, SPEECH, hiss, silence


def chord(time):
    notes = sum(np.sin(2 * np.pi * hertz * time) for hertz in (262, 330, 392))
    return notes * (1.2 + np.sin(2 * np.pi * 2 * time))


def engine_noise(time):
    return (np.cumsum(130 + 40 * np.sin(time)) / RATE % 1 - 0.5) + hiss(len(time), 0.1)


# Each sound, and how many decibels it is above the voice.
SURROUNDINGS = {
    "chord": (chord, -10),
    "engine": (engine_noise, -10),
    "hiss": (lambda time: hiss(len(time), 1), -10),
    "hum": (lambda time: np.sin(2 * np.pi * 50 * time), 20),
}


def surroundings(kind, seconds):
    make, decibels = SURROUNDINGS[kind]
    sound = make(np.arange(round(seconds * RATE)) / RATE)
    return (sound / sound[:RATE].std() * SPEECH.std() * 10 ** (decibels / 20)).astype(np.float32)


def amid(kind, seconds):
    audio = surroundings(kind, seconds)
    audio[2 * RATE : 2 * RATE + len(SPEECH)] += SPEECH
    return audio


@pytest.fixture(scope="module")
def sentences(sample_data):
    files = sorted((sample_data / "cremad").rglob("*_TIE_*.wav"))[::3]
    return [read_audio(file) for file in files]


@pytest.mark.parametrize("kind", SURROUNDINGS)
def test_a_sentence_gets_one_answer_in_any_length_of_noise(recognizer, kind):
    first, *others = recognizer.predict([amid(kind, seconds) for seconds in (8, 14.9, 15.1, 60)], RATE)
    assert first.label != "no_voice"
    assert [other.scores for other in others] == [first.scores] * 3
    _, voice, _ = others[-1].segments
    assert (voice.start, voice.end) == pytest.approx((2, 2 + len(SPEECH) / RATE), abs=0.4)


@pytest.mark.parametrize("kind", SURROUNDINGS)
def test_noise_alone_has_no_emotion_even_for_a_model_that_takes_anything_for_a_voice(recognizer, kind):
    for prediction in recognizer.predict([surroundings(kind, seconds) for seconds in (3, 100)], RATE):
        assert [prediction.label, *(segment.label for segment in prediction.segments)] == ["no_voice"] * 2


@pytest.mark.parametrize("width", [1, 40])
@pytest.mark.parametrize("seconds", [0.1, 3, 20])
def test_a_click_in_digital_silence_is_no_voice(recognizer, width, seconds):
    audio = silence(seconds)
    audio[len(audio) // 2 :][:width] = 0.8
    assert recognizer.predict(audio, RATE).label == "no_voice"


def test_one_doubtful_second_does_not_speak_for_minutes_of_noise(recognizer, sample_data):
    bursts = [read_audio(file) for file in sorted((sample_data / "emogator").rglob("*-02-*.mp3"))]
    noise = surroundings("engine", 60)
    for burst in bursts[:3]:
        burst = np.pad(burst * noise.std() / burst.std(), 2 * RATE)
        quiet, loud = recognizer.predict([np.concatenate([gain * noise, burst]) for gain in (0.01, 1)], RATE)
        assert quiet.label != loud.label == "no_voice"


@pytest.mark.parametrize("sentence_first", [True, False])
def test_doubtful_sounds_do_not_outvote_a_sentence(recognizer, sample_data, sentence_first):
    bursts = [read_audio(file) for file in sorted((sample_data / "emogator").rglob("*-02-*.mp3"))]
    doubtful = [clip for clip in bursts if (found := voiced_pieces(clip, 0)) and not found[0].plain_frames]
    sounds = np.concatenate([np.pad(clip, 2 * RATE) for clip in doubtful * 4])
    sentence = np.pad(SPEECH, 3 * RATE)
    both = np.concatenate([sentence, sounds] if sentence_first else [sounds, sentence])
    prediction = recognizer.predict(both, RATE)
    assert prediction.scores == pytest.approx(recognizer.predict(sentence, RATE).scores, abs=0.02)
    assert sum(segment.label != "no_voice" for segment in prediction.segments) > 4


def distant(clip):
    response = hiss(19_200, 1) * 10 ** (-3 * np.arange(19_200) / 19_200)
    size = 2 ** (len(clip) + len(response)).bit_length()
    echoing = np.fft.irfft(np.fft.rfft(clip, size) * np.fft.rfft(response, size))[: len(clip)]
    return (echoing + hiss(len(clip), echoing.std() * 10 ** (-5 / 20), seed=1)).astype(np.float32)


@pytest.mark.parametrize(
    "change", [conditions.quietened, conditions.overdriven, conditions.phone_line, distant]
)
def test_a_voice_is_found_however_it_was_recorded(sentences, change):
    assert np.mean([len(voiced_audio(change(clip))) > 0.8 * RATE for clip in sentences]) > 0.95


def test_laughs_and_sighs_are_voices(sample_data):
    files = sorted((sample_data / "emogator").rglob("*.mp3"))[::4]
    said = [prediction.label for prediction in Recognizer("seteab-r4-bursts").predict(files)]
    assert said.count("no_voice") <= 1


def test_an_utterance_reaches_the_model_whole_and_once(seteab):
    recognizer, heard = Recognizer(seteab), []
    engine = recognizer.scorer.engine
    recognizer.scorer.engine = lambda clips: heard.extend(clips) or engine(clips)
    clip = np.concatenate([silence(0.3), SPEECH, silence(0.6), SPEECH, SPEECH, silence(0.5)])
    recognizer.predict(clip, RATE)
    np.testing.assert_array_equal(heard, [clip])
    recognizer.predict(amid("chord", 30), RATE)
    np.testing.assert_array_equal(heard[1:], [voiced_audio(amid("chord", 30))])


@pytest.mark.parametrize("seconds", [1.003, 20])
def test_digital_silence_around_a_clip_is_taken_off_again(seconds):
    clip = np.pad(SPEECH, RATE // 2) + hiss(len(SPEECH) + RATE, 1e-3)
    np.testing.assert_array_equal(voiced_audio(np.pad(clip, round(seconds * RATE))), clip)


def test_plain_speech_keeps_its_emotion_when_the_model_doubts_the_voice(seteab):
    doubting = Recognizer(seteab, labels=["angry", "happy"])
    doubting.scorer.engine = lambda clips: [
        Scores(np.array([3e-14, 1e-14, 0, 0, 1], np.float32), np.zeros(1)) for _ in clips
    ]
    prediction = doubting.predict(SPEECH, RATE)
    assert prediction.scores == pytest.approx({"angry": 0.75, "happy": 0.25, "no_voice": 0})
    assert [segment.label for segment in prediction.segments] == ["angry"]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 9 * RATE), st.lists(st.integers(0, 9 * RATE), max_size=8))
def test_the_verdicts_do_not_depend_on_how_the_audio_arrives(length, cuts):
    audio, finder = amid("engine", 9)[:length], Finder()
    parts = [finder.feed(part) for part in np.split(audio, sorted(cuts))]
    fed, whole = np.concatenate([*parts, finder.feed(silence(0), last=True)]), Finder().feed(audio, last=True)
    assert len(whole) == -(-length // FRAME)
    np.testing.assert_allclose(fed.tolist(), whole.tolist(), rtol=1e-5, atol=1e-5)
