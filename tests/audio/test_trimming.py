import numpy as np
import pytest

from emotone.audio import find_audio, read_audio, trim_silence
from emotone.audio.trimming import voiced_span
from tests.audio.recordings import RATE, SPEECH, hiss, silence

TWO_SENTENCES = np.concatenate([silence(2), SPEECH, silence(1), SPEECH, silence(2)])
NOISY = TWO_SENTENCES + hiss(len(TWO_SENTENCES), 0.001)


def test_only_the_ends_are_cut():
    start, end = voiced_span(NOISY)
    assert 1.6 < start / RATE <= 2.05
    assert 1.5 < (len(NOISY) - end) / RATE <= 2.2
    assert np.array_equal(trim_silence(NOISY), NOISY[start:end])


def test_the_level_does_not_move_the_cut():
    assert voiced_span(NOISY / 1000) == voiced_span(NOISY)


@pytest.mark.parametrize("clip", [silence(1), silence(1) + 0.5, hiss(RATE, 0.1), SPEECH[9000:9001]])
def test_a_clip_with_no_voice_stays_whole(clip):
    assert np.array_equal(trim_silence(clip), clip)


def test_bursts_keep_their_sound(sample_data):
    clips = [read_audio(file) for file in find_audio(sample_data / "emogator")[::9]]
    trimmed = [trim_silence(clip) for clip in clips]
    assert (
        min(
            np.square(after).sum() / np.square(before).sum()
            for before, after in zip(clips, trimmed, strict=True)
        )
        > 0.9
    )
    assert sum(map(len, trimmed)) < 0.97 * sum(map(len, clips))
