"""A trained model's outputs for a table of clips, through the feature cache."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from emotone.training.clips import CachedClips, collate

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
