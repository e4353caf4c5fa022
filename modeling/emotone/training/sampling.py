"""The order of an epoch: drawn by weight, cropped, and in batches of like length."""

from collections.abc import Callable, Iterator

import numpy as np
from torch.utils.data import Sampler

from emotone.training.clips import CachedClips, Excerpt
from emotone.training.recipe import Recipe

# Sorting within pools this large leaves little padding, and still varies the batches between epochs.
BATCHES_PER_POOL = 24
CROP_SECONDS = (1.0, 3.0)


class EpochSampler(Sampler[Excerpt]):
    """An epoch depends on the seed and its number alone, so a resumed run sees what an unbroken one does."""

    def __init__(self, clips: CachedClips, recipe: Recipe, batch_size: int, epoch: Callable[[], int]) -> None:
        self.recipe, self.batch_size, self.epoch = recipe, batch_size, epoch
        self.seconds, self.weights = clips.seconds, clips.weights()

    def __len__(self) -> int:
        return self.recipe.clips_per_epoch or len(self.seconds)

    def __iter__(self) -> Iterator[Excerpt]:
        rng = np.random.default_rng([self.recipe.seed, self.epoch()])
        drawn = self._draw(rng)
        cropped = rng.random(len(drawn)) < self.recipe.augmentation.crop
        limits = np.where(cropped, rng.uniform(*CROP_SECONDS, len(drawn)), np.inf)
        limits = np.minimum(limits, self.recipe.max_seconds)
        # Towards the middle, because the ends of a recording are often silence.
        positions = rng.triangular(0, 0.5, 1, len(drawn))
        pools = np.arange(len(drawn)) // (self.batch_size * BATCHES_PER_POOL)
        order = np.lexsort((np.minimum(self.seconds[drawn], limits), pools))
        whole = len(order) - len(order) % self.batch_size
        batches = rng.permutation(order[:whole].reshape(-1, self.batch_size))
        for index in (*batches.ravel(), *order[whole:]):
            yield Excerpt(int(drawn[index]), float(limits[index]), float(positions[index]))

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Evenly spaced draws: each clip comes as often as its weight says, to within one."""
        shuffled = rng.permutation(len(self.weights))
        edges = np.cumsum(self.weights[shuffled])
        points = (np.arange(len(self)) + 0.5) * edges[-1] / len(self)
        return np.asarray(rng.permutation(shuffled[np.searchsorted(edges, points)]))
