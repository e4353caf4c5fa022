from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone import Recognizer
from emotone.audio import read_audio
from emotone.models import SeteabFeatureExtractor
from emotone.models.alignment import PERIOD, align_frames
from tests.export.tiny import mel_checkpoint

SPEECH = read_audio(Path(__file__).parents[2] / "examples/speech.wav")


def aligned(samples):
    return align_frames(torch.from_numpy(samples)[None])[0].numpy()


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(1, 3 * PERIOD), st.integers(0, 2**16))
def test_every_sample_is_kept_and_none_moves_over_20_ms(length, seed):
    samples = np.random.default_rng(seed).normal(size=length).astype(np.float32)
    moved = aligned(samples)
    assert any(np.array_equal(moved, np.roll(samples, by)) for by in range(-PERIOD // 2, PERIOD // 2 + 1))


@pytest.mark.parametrize("late", [1, 77, 319, 500])
def test_the_loudest_sample_keeps_its_place_in_a_frame(late):
    place, later = (np.abs(aligned(clip)).argmax() for clip in (SPEECH, SPEECH[late:]))
    assert (place - later + 2) % PERIOD <= 4


@pytest.mark.parametrize("steady", [0, 0.3, np.sin(np.arange(16_000) * 2 * np.pi * 440 / 16_000)])
def test_a_steady_sound_stays_where_it_is(steady):
    samples = (np.zeros(16_000) + steady).astype(np.float32)
    assert np.array_equal(aligned(samples), samples)


@pytest.mark.parametrize("name", ["compact", "seteab-r4"])
def test_a_recording_that_starts_a_little_later_keeps_its_scores(name, sample_data):
    recognizer = Recognizer(name)
    changes = []
    for number, file in enumerate(sorted(sample_data.glob("emodb/**/*.wav"))[:12]):
        samples = read_audio(file)
        first, later = recognizer.predict([samples, samples[25 * (number + 1) :]], sampling_rate=16_000)
        changes.append(max(abs(first.scores[label] - later.scores[label]) for label in first.scores))
    assert np.mean(changes) < 0.015


def test_new_checkpoints_align_and_those_that_do_not_say_so_do_not(tmp_path):
    assert SeteabFeatureExtractor.from_pretrained(mel_checkpoint(tmp_path)).aligns_frames
    assert not SeteabFeatureExtractor.from_dict({"shortens_pauses": False}).aligns_frames
