from pathlib import Path

import numpy as np
import pytest
import soxr
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone.audio import read_audio
from emotone.models.log_mel import LogMel
from emotone.training import synthesis
from emotone.training.augmentation import Augmenter
from emotone.training.recipe import Augmentation

SPEECH = read_audio(Path(__file__).parents[2] / "examples/speech.wav")
KINDS = [kind for kind in Augmentation.model_fields if kind != "crop"]


def log_mel(waveform):
    return LogMel().unnormalized(torch.from_numpy(waveform))


def augment(frames, copies=64, **chances):
    torch.manual_seed(0)
    augmenter = Augmenter(Augmentation(**chances), None, frames.device)
    return augmenter(frames.repeat(copies, 1, 1), torch.full((copies,), len(frames)))[:2]


def test_without_chances_nothing_changes():
    frames = log_mel(SPEECH).clamp(min=-40)
    torch.testing.assert_close(augment(frames, 1)[0][0], frames)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("tempo", "silence")])
def test_each_change_is_made_as_often_as_asked(kind):
    frames = log_mel(SPEECH[8_000:20_000])
    changed, lengths = augment(frames, 300, **{kind: 0.2})
    differs = (lengths != len(frames)) | ((changed[:, : len(frames)] - frames).abs().amax((1, 2)) > 1e-3)
    assert differs.float().mean() == pytest.approx(0.2, abs=0.07)


def test_speeds_stretches_and_shifts_have_the_papers_ranges():
    frames = torch.zeros(200, 80)
    frames[100] = 5
    lengths = augment(frames, 300, speed=1)[1]
    assert (lengths.min(), lengths.max()) == pytest.approx((200 / 1.2, 200 / 0.8), abs=3)
    assert augment(frames, stretch=1)[1].unique().tolist() == [250]
    assert augment(frames, 300, shift=1)[0][:, :, 0].argmax(1).unique().tolist() == list(range(95, 106))


@pytest.mark.parametrize(("kind", "semitones"), [("pitch", (-2, 2)), ("vocal_tract", (-2, 4))])
def test_a_change_of_pitch_moves_a_tone_as_resampling_does(kind, semitones):
    tone = np.sin(2 * np.pi * 2_000 * np.arange(8_000) / 16_000).astype(np.float32)
    bands = augment(log_mel(tone), 200, **{kind: 1})[0].mean(1).argmax(1)
    ends = [log_mel(soxr.resample(tone, 16_000 * 2 ** (n / 12), 16_000)).mean(0).argmax() for n in semitones]
    assert [bands.min(), bands.max()] == ends


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 20_000), min_size=1, max_size=4), st.sampled_from([0, 1e-6, 1, 32_768]))
def test_any_batch_stays_finite_and_its_padding_is_never_heard(samples, gain):
    clips = [log_mel(SPEECH[8_000 : 8_000 + count] * np.float32(gain)) for count in samples]
    lengths, results = torch.tensor([len(clip) for clip in clips]), []
    for padding in (0.0, 9.0):
        torch.manual_seed(samples[0])
        augmenter = Augmenter(Augmentation(**dict.fromkeys(KINDS, 0.7)), None, lengths.device)
        results.append(augmenter(torch.nn.utils.rnn.pad_sequence(clips, True, padding), lengths)[:2])
    assert results[0][0].isfinite().all()
    assert results[0][1].max() == results[0][0].shape[1]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("seed", range(12))
def test_made_audio_follows_from_its_seed(seed):
    for make in (synthesis.non_voice, lambda seed: synthesis.degrade(SPEECH, [], seed)):
        made = make(seed)
        assert made.dtype == np.float32
        assert np.isfinite(made).all()
        assert np.array_equal(made, make(seed))
        assert not np.array_equal(made, make(seed + 6))
