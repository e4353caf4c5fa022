"""Augmentation of a frozen backbone's features, by the differences between speakers' ordinary voices.

A voice and its microphone move all of a clip's features. A head that is left to read that move takes some
recordings for sad, whatever is said in them.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from emotone.corpora import column
from emotone.errors import EmotoneError
from emotone.labels import NEUTRAL
from emotone.models.masking import valid_frames
from emotone.training.clips import CachedClips

# The standard deviation of a shift, as a share of the speaker's own. Speakers also differ in how lively
# they are, so a much larger one hides anger.
SPREAD = 0.5


class SpeakerShifts:
    def __init__(self, clips: CachedClips, chance: float) -> None:
        speakers = column(clips.table, "speaker")
        neutral = {
            index: f"{clip.corpus} {speakers[clip.row]}"
            for index, clip in enumerate(clips.clips)
            if clip.row is not None and clip.seed is None and clips.labels[clip.target] == NEUTRAL
        }
        groups, names = pd.factorize(np.array(list(neutral.values())))
        if len(names) < 2:
            raise EmotoneError(
                f"augmentation.speaker needs {NEUTRAL} training clips of at least two speakers. "
                "Name each clip's speaker, or set it to 0."
            )
        members, weights = torch.from_numpy(groups), torch.from_numpy(clips.weights()[list(neutral)]).float()
        self.chance, self.shares = chance, members.bincount(weights)
        self.offsets = {}
        for name, cache in clips.cache.parts.items():
            means = torch.stack([cache.read(clips.clips[index].key).float().mean(0) for index in neutral])
            totals = torch.zeros(len(names), means.shape[1]).index_add(0, members, means * weights[:, None])
            own = totals / self.shares[:, None]
            self.offsets[name] = own - F.normalize(self.shares, p=1, dim=0) @ own

    def __call__(
        self, features: Mapping[str, Tensor], lengths: Mapping[str, Tensor], voiced: Tensor
    ) -> dict[str, Tensor]:
        """Each voiced clip moves towards or away from one speaker, in every stream alike."""
        count = len(voiced)
        drawn = self.shares.multinomial(count, replacement=True)
        amounts = torch.randn(count) * SPREAD * (torch.rand(count) < self.chance) * voiced.cpu()
        shifted = {}
        for name, frames in features.items():
            shifts = (self.offsets[name][drawn] * amounts[:, None]).to(frames)
            shifted[name] = frames + shifts[:, None] * valid_frames(frames, lengths[name])[..., None]
        return shifted
