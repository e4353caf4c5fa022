"""Writes what this release saves, for later ones to open: python -m tests.formats.record

Run it once for each new format. A format's folder is never written again.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from emotone import Recognizer
from emotone.corpora import DataSource, load_data, make_splits
from emotone.models import HybridConfig, HybridFeatureExtractor, HybridForAudioClassification
from emotone.models.configuration_emotone import FORMAT_VERSION, label_options
from emotone.training import load_recipe, train
from tests.evaluation.pitches import write_manifest, write_tone
from tests.export.tiny import save_shaken
from tests.tiny_hybrid import COMPACT, tiny_wav2vec2, tiny_whisper

LABELS = ["angry", "happy", "sad"]
QUICK = ["epochs=4", "batch_size=6", "learning_rate=0.01", "precision=float32", "augmentation={}"]
QUICK += ["mix.generated={share: 0.2, limit: 6}", "max_seconds=1"]


def save_tiniest_hybrid(folder):
    """A whole checkpoint that is small enough to commit, and names no folder."""
    torch.manual_seed(0)
    config = HybridConfig(
        acoustic_backbone="tiny-w2v-bert",
        semantic_backbone="tiny-whisper",
        acoustic_config=tiny_wav2vec2(
            width=8, layers=2, inner=8, channels=4, kind="wav2vec2-bert", mask_time_prob=0.0
        ),
        semantic_config=tiny_whisper(width=8, layers=1, inner=8, max_source_positions=100),
        acoustic_layers=[1, 2],
        semantic_layers=[1],
        width=8,
        attention_heads=2,
        **label_options(["angry", "neutral", "sad"]),
    )
    save_shaken(HybridForAudioClassification(config), HybridFeatureExtractor(shortens_pauses=False), folder)


def save_tiniest_compact(folder):
    torch.manual_seed(0)
    config = HybridConfig(
        **COMPACT,
        semantic_backbone="tiny-whisper",
        semantic_config=tiny_whisper(width=8, layers=1, inner=32, max_source_positions=100),
        semantic_layers=[1],
        temporal="relu",
        width=8,
        **label_options(["angry", "neutral", "sad"]),
    )
    save_shaken(HybridForAudioClassification(config), HybridFeatureExtractor(shortens_pauses=False), folder)


def record(folder):
    folder.mkdir()
    # Relative names throughout, so that no file records a place on this machine.
    with TemporaryDirectory() as scratch, chdir(scratch):
        manifest = write_manifest(
            Path("clips"), [(who, label, label) for who in "abcde" for label in LABELS * 2]
        )
        splits = make_splits(load_data(DataSource(manifest)))
        tiny = "model={hidden_size: 4, num_levels: 2, normalization: robust}"
        train(load_recipe("seteab-r4", [*QUICK, tiny]), splits, "seteab")
        save_tiniest_hybrid(Path("hybrid"))
        save_tiniest_compact(Path("compact"))
        train(load_recipe("adapt-hybrid", [*QUICK, "base=./hybrid", "lora.rank=2"]), splits, "adapted")
        write_tone(folder / "tone.wav", 600, seconds=0.4)
        answers = {
            name: Recognizer(Path(name)).predict(folder / "tone.wav").scores
            for name in ("seteab", "hybrid", "compact", "adapted")
        }
        for name in ("seteab", "hybrid", "compact", "adapted/adapter"):
            shutil.copytree(
                name, folder / Path(name).name, ignore=shutil.ignore_patterns("curves.png", "*.npz")
            )
    (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(__file__).resolve().with_name(str(FORMAT_VERSION)))
