"""The textbook SETEAB as one would first run it: librosa for each clip, and a stock Trainer."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import librosa
import torch
from transformers import Trainer, TrainingArguments

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.models import SeteabConfig
from emotone.models.configuration_emotone import label_options
from research.speed.material import LABELS, REPOSITORY

sys.path.append(str(REPOSITORY))  # it lives with the tests that hold our SETEAB to it

from tests.textbook import TextbookSeteab, log_mel


def new_network() -> torch.nn.Module:
    return TextbookSeteab(SeteabConfig(**label_options(list(LABELS))))


def textbook_classifier() -> Callable[[Waveform], object]:
    network = new_network().eval()
    return torch.inference_mode()(lambda waveform: network(log_mel(waveform)[None])["logits"].softmax(-1))


def collate(clips: list[tuple[str, int]]) -> dict[str, Any]:
    features = [log_mel(librosa.load(file, sr=SAMPLING_RATE)[0]) for file, _ in clips]
    padded = torch.nn.utils.rnn.pad_sequence(features, batch_first=True)
    return {"input_features": padded, "labels": torch.tensor([label for _, label in clips])}


def textbook_epoch(clips: list[tuple[str, int]], batch_size: int, scratch: Path) -> float:
    """The seconds of one epoch in random batches, with no augmentation and no validation."""
    collate(clips[:1])  # librosa compiles on first use
    arguments = TrainingArguments(
        str(scratch),
        per_device_train_batch_size=batch_size,
        num_train_epochs=1,
        save_strategy="no",
        remove_unused_columns=False,
        disable_tqdm=True,
        use_cpu=True,
    )
    trainer = Trainer(new_network(), arguments, data_collator=collate, train_dataset=clips)
    return float(trainer.train().metrics["train_runtime"])
