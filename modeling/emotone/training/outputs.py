"""A trained model's outputs for a table of clips, through the feature cache."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from emotone.inference import load_model
from emotone.training.cache import FeatureCache
from emotone.training.clips import CachedClips, collate
from emotone.training.machine import uses_bfloat16

BATCH_SIZE = 32


class Outputs(NamedTuple):
    logits: Tensor
    emotion_logits: Tensor
    embedding: Tensor


@torch.no_grad()
def run_clips(model: Any, clips: CachedClips) -> Outputs:
    order = np.argsort(clips.seconds, kind="stable")
    results = []
    for start in range(0, len(order), BATCH_SIZE):
        batch = collate([clips[int(index)] for index in order[start : start + BATCH_SIZE]])
        inputs = (
            {name: x.to(model.device) for name, x in batch[key].items()} for key in ("features", "lengths")
        )
        results.append(model.eval().forward_cached(*inputs))
    rows = torch.from_numpy(np.argsort(order))
    return Outputs(*(torch.cat([result[name] for result in results]).cpu()[rows] for name in Outputs._fields))


def run_checkpoint(checkpoint: str | Path, table: Dataset) -> tuple[Any, Outputs]:
    """The checkpoint's config, and its outputs."""
    model, extractor = load_model(checkpoint)
    model = model.to("cuda" if torch.cuda.is_available() else "cpu")
    cache = FeatureCache(model, extractor, uses_bfloat16("auto", model.device))
    return model.config, run_clips(model, CachedClips(table, model.config.emotions, cache))
