"""Speech labelled by the pitch of a tone in it, and a stand-in model that reads it: answers are known."""

import csv
import wave

import numpy as np

from emotone.evaluation.classifier import Classifier
from emotone.results import Prediction, Segment
from tests.audio.recordings import RATE, babble, hiss

PITCHES = {"angry": 400, "happy": 800, "neutral": 1200, "sad": 1600, "bored": 2000}


def write_tone(file, hertz, seconds=0.5, seed=0):
    samples = babble(hertz, seconds) + hiss(round(RATE * seconds), 0.003, seed)
    file.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(file), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes((samples * 32767).astype("<i2").tobytes())


def write_manifest(folder, rows):
    """Rows of (speaker, label, the label whose pitch the clip has)."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "clips.csv").open("w", newline="", encoding="utf-8") as lines:
        writer = csv.writer(lines)
        writer.writerow(["path", "speaker", "label"])
        for number, (speaker, label, sounds_like) in enumerate(rows):
            write_tone(folder / f"{number:03}.wav", PITCHES[sounds_like], seed=number)
            writer.writerow([f"{number:03}.wav", speaker, label])
    return folder / "clips.csv"


class PitchReader(Classifier):
    """Gives 0.7 to the label of the nearest pitch in `pitches`, and shares the rest equally."""

    def __init__(self, folder, pitches):
        self.name, self.folder, self.chosen, self.pitches = "pitch reader", folder, None, pitches
        self.labels = list(dict.fromkeys([*pitches, "no_voice"]))
        self.clips_heard, self.int8, self.bfloat16 = 0, False, False

    def predict(self, clips, timeline=False, baseline=None):
        for clip in clips:
            self.clips_heard += 1
            hertz = np.abs(np.fft.rfft(clip)).argmax() * 16000 / len(clip)
            label = min(self.pitches, key=lambda name: abs(self.pitches[name] - hertz))
            scores = {name: 0.7 if name == label else 0.3 / (len(self.labels) - 1) for name in self.labels}
            seconds = len(clip) / 16000
            yield Prediction(
                label, 0.7, scores, seconds, None, None, None, [Segment(0, seconds, label, 0.7, scores)]
            )
