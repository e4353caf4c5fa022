import numpy as np
import pytest

from emotone.audio.degradation import Room, add_noise, mu_law, power
from emotone.evaluation.conditions import LIVING_ROOM, loudest_stretch, overdriven, phone_line, quietened
from emotone.training.synthesis import SOUNDS, generate_sound


def tone(hertz, seconds=1.0, level=0.3):
    return (level * np.sin(2 * np.pi * hertz * np.arange(int(16000 * seconds)) / 16000)).astype(np.float32)


def decibels(first, second):
    return 10 * np.log10(power(first) / power(second))


@pytest.mark.parametrize("condition", [phone_line, LIVING_ROOM, quietened, overdriven])
@pytest.mark.parametrize("samples", [1, 2, 401, 16000])
@pytest.mark.parametrize("level", [0, 0.1])
def test_a_condition_keeps_length_and_type(condition, samples, level):
    changed = condition(np.random.default_rng(0).normal(0, level, samples).astype(np.float32))
    assert (changed.shape, changed.dtype) == ((samples,), np.float32)
    assert np.isfinite(changed).all()


def test_the_phone_line_passes_only_the_voice_band():
    gains = {hertz: decibels(phone_line(tone(hertz)), tone(hertz)) for hertz in (100, 1000, 5000)}
    assert gains[1000] == pytest.approx(0, abs=0.2)
    assert gains[100] < -30 and gains[5000] < -30


@pytest.mark.parametrize("level", [0.9, 0.05])
def test_mu_law_adds_about_38_db_of_quantisation_noise_at_any_speaking_level(level):
    clean = tone(1013, level=level)
    assert decibels(clean[500:-500], (mu_law(clean) - clean)[500:-500]) == pytest.approx(38, abs=3)


@pytest.mark.parametrize("seed", range(3))
def test_noise_arrives_at_the_ratio_asked_even_from_a_short_padded_clip(seed):
    rng = np.random.default_rng(seed)
    noise, clean = np.pad(rng.normal(size=3000).astype(np.float32), (0, 70000)), tone(200)
    assert decibels(clean, add_noise(clean, noise, 15, rng) - clean) == pytest.approx(15, abs=0.01)


@pytest.mark.parametrize("room", [LIVING_ROOM, *(Room.random(np.random.default_rng(n)) for n in range(3))])
def test_a_room_decays_in_the_time_that_it_states(room):
    remaining = 10 * np.log10(np.cumsum(room.response[::-1].astype(float) ** 2)[::-1] + 1e-20)
    thirty_decibels = (np.argmax(remaining < -40) - np.argmax(remaining < -10)) / 16000
    assert 2 * thirty_decibels == pytest.approx(room.decay_seconds, rel=0.15)


def test_an_excerpt_holds_the_voice():
    voice = tone(200, 0.5) + 1
    np.testing.assert_array_equal(loudest_stretch(np.pad(voice, (30000, 900)), 0.5), voice)
    np.testing.assert_array_equal(loudest_stretch(voice, 2), voice)


@pytest.mark.parametrize("kind", SOUNDS)
def test_generated_sounds_are_seeded_and_within_full_scale(kind):
    for seed in range(12):
        sound = generate_sound(kind, np.random.default_rng(seed))
        np.testing.assert_array_equal(sound, generate_sound(kind, np.random.default_rng(seed)))
        assert 16000 <= len(sound) <= 80000
        low, high = (0, 0.006) if kind == "silence" else (0.005, 1)
        assert low <= np.abs(sound).max() < high
