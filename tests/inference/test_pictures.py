import numpy as np
import pytest

from emotone import Recognizer
from emotone.apps.pictures import draw_recording
from tests.audio.recordings import HIGH, LOW, RATE, SPEECH, babble, silence


def test_the_timeline_lies_under_the_waveform(pitch_recognizer):
    audio = np.concatenate([babble(LOW, 20, 0.1), silence(3), babble(HIGH, 4, 0.5)])
    figure = draw_recording(pitch_recognizer, audio, [pitch_recognizer.predict(audio, RATE)], RATE)
    waveform, timeline = figure.axes
    outline = waveform.collections[0].get_paths()[0].vertices
    assert outline[outline[:, 0] < 22, 1].max() == pytest.approx(audio[: 20 * RATE].max())
    assert outline[:, 1].max() == pytest.approx(audio.max())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["angry", "neutral", "no_voice"]
    assert timeline.patches[0].get_xy()[:, 0].min() == pytest.approx(23, abs=0.1)


def test_the_hybrid_adds_trimming_and_attention(hybrid):
    recognizer, audio = Recognizer(hybrid), np.concatenate([silence(2), SPEECH])
    figure = draw_recording(recognizer, audio, [recognizer.predict(audio, RATE)], RATE)
    _, _, before, after, _, matrix, _ = figure.axes
    assert before.lines[0].get_xdata()[-1] - after.lines[0].get_xdata()[-1] == pytest.approx(2, abs=0.4)
    assert np.asarray(matrix.images[0].get_array()).sum(axis=1) == pytest.approx(1, abs=1e-4)
