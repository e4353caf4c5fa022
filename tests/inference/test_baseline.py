import json

import numpy as np
import pytest

from emotone import EmotoneError, Recognizer
from emotone.inference.engines import Scores
from tests.audio.recordings import HIGH, LOW, RATE, SPEECH, babble, silence
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx
from tests.inference.conftest import by_pitch

LABELS = ["angry", "neutral", "sad"]


def scripted(folder, calm, upset, **options):
    """A model with these log-odds of angry, neutral and sad for the LOW tone, and those for the HIGH one."""

    def engine(waveforms):
        for heard in by_pitch(waveforms):
            odds = np.exp(upset if heard.probabilities.argmax() == 0 else calm)
            yield Scores(np.append(odds / odds.sum(), 0), heard.embedding)

    recognizer = Recognizer(folder, **options)
    recognizer.scorer.engine = recognizer._every_label.engine = lambda waveforms: list(engine(waveforms))
    return recognizer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return with_onnx(
        mel_checkpoint(tmp_path_factory.mktemp("m"), emotions=LABELS, voice_sensitivity=0.0, **SMALL_SETEAB)
    )


def talk(*pitches):
    return np.concatenate([part for pitch in pitches for part in (babble(pitch, 3), silence(1.5))])


def said(segments):
    return [segment.label for segment in segments if segment.label != "no_voice"]


def test_a_given_baseline_makes_a_low_voice_neutral_in_a_clip_a_timeline_and_a_stream(model):
    recognizer = scripted(model, calm=[-4, 0, 0.4], upset=[-0.3, 0, -1])
    calm = json.loads(json.dumps(recognizer.baseline([talk(LOW, LOW), talk(LOW)], RATE)))
    assert calm["seconds"] == pytest.approx(9, abs=0.3)
    assert calm["log_odds"] == pytest.approx({"angry": -4, "neutral": 0, "sad": 0.4}, abs=1e-3)
    assert recognizer.predict(talk(LOW), RATE).label == "sad"
    assert recognizer.predict(talk(LOW), RATE, baseline=calm).label == "neutral"
    assert said(recognizer.predict(talk(LOW, HIGH), RATE, baseline=calm).segments) == ["neutral", "angry"]
    stream = recognizer.stream(RATE, baseline=calm)
    live = stream.feed(talk(LOW, HIGH)) + stream.flush()
    assert said(segment for segment in live if segment.final) == ["neutral", "angry"]
    without_neutral = scripted(model, calm=[-4, 0, 0.4], upset=[-0.3, 0, 0], labels="angry,sad")
    assert without_neutral.predict(talk(HIGH), RATE, baseline=calm).label == "angry"


def test_a_reserved_speakers_mild_anger_is_found_once_their_voice_is_known(model):
    recognizer, call = scripted(model, calm=[-6, 0, -3], upset=[-0.3, 0, -3]), talk(HIGH, *[LOW] * 12, HIGH)
    assert said(recognizer.predict(call, RATE).segments) == ["neutral"] * 13 + ["angry"]
    assert said(recognizer.predict(call, RATE, baseline=False).segments) == ["neutral"] * 14


@pytest.mark.parametrize("odds", [[1.5, 0, -2], [-2, 0, 1.5]])
def test_someone_who_is_emotional_throughout_stays_so(model, odds):
    prediction = scripted(model, odds, odds).predict(talk(*[LOW] * 15), RATE)
    assert said(prediction.segments) == [LABELS[np.argmax(odds)]] * 15


@pytest.mark.parametrize("seed", range(3))
def test_a_file_and_its_stream_learn_the_same(model, seed):
    rng, recognizer = np.random.default_rng(seed), scripted(model, calm=[-6, 0, -3], upset=[-0.3, 0, -3])
    call, stream = talk(*rng.choice([LOW, LOW, HIGH], 9)), recognizer.stream(RATE)
    chunks = np.split(call, np.sort(rng.integers(len(call), size=30)))
    live = [segment for chunk in chunks for segment in stream.feed(chunk) if segment.final] + stream.flush()
    whole = recognizer.predict(call, RATE).segments
    assert said(live) == said(whole)
    assert [each.score for each in live] == pytest.approx([each.score for each in whole], abs=1e-6)


def test_each_speaker_and_channel_has_their_own(model):
    recognizer = scripted(model, calm=[-4, 0, 0.4], upset=[0, 0, 0])
    calm, call = recognizer.baseline(talk(LOW, LOW), RATE), talk(LOW, LOW)
    turns = recognizer.predict(call, RATE, spans=[(0, 3, "A"), (4.5, 7.5, "B")], baseline={"B": calm})
    assert [summary.label for summary in turns.speakers.values()] == ["sad", "neutral"]
    stereo = np.stack([np.concatenate([talk(LOW), silence(4.5)]), np.concatenate([silence(4.5), talk(LOW)])])
    sides = recognizer.predict(stereo, RATE, channels="split", baseline={1: calm})
    assert [side.label for side in sides] == ["neutral", "sad"]
    with pytest.raises(EmotoneError, match=r"baselines are for A, b, but its speakers .* A, B"):
        recognizer.predict(call, RATE, spans=[(0, 3, "A"), (4.5, 7.5, "B")], baseline={"A": calm, "b": calm})
    with pytest.raises(EmotoneError, match="baselines are for 1"):
        recognizer.stream(RATE, baseline={1: calm})


def test_what_cannot_be_a_baseline_is_refused(model):
    recognizer = scripted(model, [0, 1, 0], [0, 1, 0])
    with pytest.raises(EmotoneError, match="too little for a baseline"):
        recognizer.baseline(silence(5), RATE)
    with pytest.raises(EmotoneError, match="made with another model"):
        recognizer.predict(SPEECH, RATE, baseline=Recognizer().baseline(SPEECH, RATE))
    for wrong in ("calm.wav", True, {"A": "calm.wav"}):
        with pytest.raises(EmotoneError, match="not a baseline"):
            recognizer.predict(SPEECH, RATE, baseline=wrong)
