import numpy as np
import pytest
import torch
from datasets import ClassLabel
from transformers import TrainingArguments

from emotone.corpora import column, take
from emotone.errors import EmotoneError
from emotone.training import EmotionTrainer, Recipe
from emotone.training.clips import collate
from tests.tiny_hybrid import save_backbones, tiny_hybrid

LABELS = ["high", "low", "neutral"]


@pytest.fixture
def table(splits):
    return splits["train"].cast_column("label", ClassLabel(names=LABELS))


def shifting(table, folder, chance=1):
    model, extractor = tiny_hybrid(save_backbones(folder), LABELS)
    recipe = Recipe(augmentation={"speaker": chance}, precision="float32")
    args = TrainingArguments(folder / "run", use_cpu=True)
    return EmotionTrainer(model, args, processing_class=extractor, train_dataset=table, recipe=recipe)


def test_a_clip_moves_whole_along_the_difference_between_two_speakers(table, tmp_path):
    speakers = np.array(column(table, "speaker"))
    rows = np.flatnonzero(np.isin(speakers, np.unique(speakers)[:2]))
    trainer = shifting(take(table, rows), tmp_path)
    items = [trainer.clips[row] for row in range(len(rows))]
    batch = collate(items)
    batch["labels"][0] = len(LABELS)  # no_voice
    shifted, unshifted = (trainer.augmented(batch, training)["features"] for training in (True, False))
    for name, frames in shifted.items():
        means = torch.stack([item["features"][name].float().mean(0) for item in items])
        neutral = trainer.clips.targets == 2
        first, second = (
            means[neutral & (speakers[rows] == each)].mean(0) for each in np.unique(speakers)[:2]
        )
        moves, lengths = (frames - unshifted[name]).float(), batch["lengths"][name]
        assert not moves[0].any()
        assert not any(move[length:].any() for move, length in zip(moves, lengths, strict=True))
        largest = moves.norm(dim=(1, 2)).argmax()
        assert torch.cosine_similarity(moves[largest, : lengths[largest]], first - second).abs().min() > 0.9


def test_one_speaker_is_refused(table, tmp_path):
    speakers = np.array(column(table, "speaker"))
    with pytest.raises(EmotoneError, match="at least two speakers"):
        shifting(take(table, np.flatnonzero(speakers == speakers[0])), tmp_path)
