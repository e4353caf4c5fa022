import numpy as np
import pytest

from emotone import Recognizer
from emotone.apps.pictures import draw_recording
from emotone.results import Prediction, Segment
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


@pytest.mark.parametrize("pause", [2.5, 70.5])
def test_the_hybrid_adds_attention_with_a_scale_and_no_trimming_that_it_does_not_do(hybrid, pause):
    recognizer, audio = Recognizer(hybrid), np.concatenate([silence(pause), SPEECH])
    figure = draw_recording(recognizer, audio, [recognizer.predict(audio, RATE)], RATE)
    _, _, _, matrix, _ = figure.axes
    assert np.asarray(matrix.images[0].get_array()).mean(axis=1) == pytest.approx(1, abs=1e-4)
    assert matrix.images[0].colorbar and matrix.get_xlabel().endswith({2.5: "0:02", 70.5: "1:10"}[pause])


def test_a_model_that_trims_shows_it(seteab):
    recognizer, audio = Recognizer(seteab), np.concatenate([silence(2), SPEECH])
    recognizer.scorer.trims = True
    _, _, before, after = draw_recording(recognizer, audio, [recognizer.predict(audio, RATE)], RATE).axes
    assert before.lines[0].get_xdata()[-1] - after.lines[0].get_xdata()[-1] == pytest.approx(2, abs=0.6)


def test_a_legend_of_thirty_labels_stays_in_the_picture(recognizer):
    segments = [Segment(i, i + 1, f"{i} surprise (positive) and more", 0.5, {}) for i in range(30)]
    prediction = Prediction("awe", 0.5, {}, 30, None, None, np.zeros(0), segments)
    figure = draw_recording(recognizer, silence(30), [prediction], RATE)
    figure.draw_without_rendering()
    assert all(figure.bbox.contains(*corner) for corner in figure.legends[0].get_window_extent().corners())
