import numpy as np
import pytest

from emotone import Recognizer
from emotone.inference.engines import Scores
from tests.audio.recordings import RATE
from tests.export.tiny import SMALL_SETEAB, hybrid_checkpoint, mel_checkpoint, with_onnx


@pytest.fixture(scope="session")
def seteab(tmp_path_factory):
    return with_onnx(mel_checkpoint(tmp_path_factory.mktemp("seteab"), voice_sensitivity=0.0, **SMALL_SETEAB))


@pytest.fixture(scope="session")
def hybrid(tmp_path_factory):
    return hybrid_checkpoint(tmp_path_factory.mktemp("hybrid"))


@pytest.fixture(scope="session")
def recognizer(seteab):
    return Recognizer(seteab)


def by_pitch(waveforms):
    """An engine with known answers: the HIGH tone is angry, the LOW one neutral, and neither no voice."""
    results = []
    for waveform in waveforms:
        power = np.abs(np.fft.rfft(waveform)) ** 2
        band = np.digitize(np.fft.rfftfreq(len(waveform), 1 / RATE), [60, 100])
        low, high, rest = np.bincount(band, power, minlength=3) * [1, 1, 0.001] + [0, 0, 1e-30]
        probabilities = np.array([high, 0, low, 0, rest]) / (low + high + rest)
        results.append(Scores(probabilities, probabilities))
    return results


@pytest.fixture(scope="session")
def pitch_recognizer(seteab):
    recognizer = Recognizer(seteab)
    recognizer.scorer.engine = by_pitch
    return recognizer
