"""A clip table as the Trainer reads it: cached frames, a target, and the order in which clips are drawn."""

import hashlib
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Sampler

from emotone.audio import Waveform
from emotone.corpora import column, label_names, survey, take, waveforms
from emotone.corpora.table import VOTES, named_numbers, rating_matrix
from emotone.errors import EmotoneError
from emotone.models import NO_VOICE
from emotone.training import synthesis
from emotone.training.cache import FeatureCache
from emotone.training.recipe import MixEntry, Recipe

NO_LABEL, UNLABELLED = "", -1  # as a label, and as a target
GENERATED = "generated"
GENERATED_CLIPS = 600
NOISES_FOR_COPIES = 120
# Longer clips are scored on their middle: attention grows with the square of the length.
LONGEST_SCORED_SECONDS = 30.0


# Sorting within pools this large leaves little padding, and still varies the batches between epochs.
BATCHES_PER_POOL = 24
CROP_SECONDS = (1.0, 3.0)


@dataclass(frozen=True)
class CachedClip:
    key: str
    corpus: str
    target: int
    seconds: float
    row: int | None = None  # None for a generated sound
    seed: int | None = None  # of a generated sound or a degraded copy


class Crop(NamedTuple):
    """At most `seconds` of a clip, from `position` (0 to 1) within the room that this leaves."""

    clip: int
    seconds: float = LONGEST_SCORED_SECONDS
    position: float = 0.5


def trusted_labels(table: Dataset, mix: Mapping[str, MixEntry]) -> list[str]:
    """Each row's label, or `NO_LABEL` where the mix calls its corpus unlabelled. `no_voice` always counts."""
    unlabelled = {corpus for corpus, source in mix.items() if not source.labelled}
    named = zip(label_names(table), column(table, "corpus"), strict=True)
    return [NO_LABEL if corpus in unlabelled and label != NO_VOICE else label for label, corpus in named]


def mix_weights(cells: Sequence[tuple[str, str]], mix: Mapping[str, MixEntry]) -> np.ndarray:
    """From each clip's corpus and label. A corpus gets its share, which its labels divide by weight."""
    sizes = Counter(cells)
    entries = {corpus: mix.get(corpus) or MixEntry() for corpus, _ in sizes}
    parts = {(corpus, label): entries[corpus].weights.get(label, 1) for corpus, label in sizes}
    wholes = {corpus: sum(parts[cell] for cell in parts if cell[0] == corpus) for corpus in entries}
    each = {cell: entries[cell[0]].share * parts[cell] / wholes[cell[0]] / n for cell, n in sizes.items()}
    return np.array([each[cell] for cell in cells])


class CachedClips(torch.utils.data.Dataset[dict[str, Any]]):
    """A target is an index into `emotions`, one past them for `no_voice`, or `UNLABELLED`.

    Where the table has them, a clip also has its share of the `votes` for each emotion, and its `ratings`.
    """

    def __init__(
        self,
        table: Dataset,
        emotions: Sequence[str],
        cache: FeatureCache,
        mix: Mapping[str, MixEntry] | None = None,
        ratings: Sequence[str] = (),
    ) -> None:
        self.table, unreadable = survey(table)
        if unreadable:
            raise EmotoneError("\n".join(unreadable))
        self.cache, self.mix, self.no_voice = cache, mix or {}, len(emotions)
        self.labels = [*emotions, NO_VOICE]
        self.clips = self._recorded({label: index for index, label in enumerate(self.labels)})
        self.noise_rows = [clip.row for clip in self.clips if clip.target == self.no_voice]
        self.noise_rows = self.noise_rows[:: len(self.noise_rows) // NOISES_FOR_COPIES + 1]
        self.clips += self._generated()
        self.clips += self._degraded()
        self.teacher_cache: FeatureCache | None = None
        self.anchors: Container[str] = ()
        self._fill(cache)
        first = next(iter(cache.parts.values()))
        self.seconds = (
            np.array([first.frames(clip.key) for clip in self.clips]) / first.part.frames_per_second
        )
        self.targets = np.array([clip.target for clip in self.clips])
        self.judged = {"votes": self._votes()} if VOTES in self.table.column_names else {}
        if ratings:
            self.judged["ratings"] = self._of_each_clip(rating_matrix(self.table, ratings), np.nan)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, item: int | Crop) -> dict[str, Any]:
        index, seconds, position = item if isinstance(item, Crop) else Crop(item)
        clip = self.clips[index]
        caches = {"features": self.cache, "teacher_features": self.teacher_cache}
        excerpts = {name: cache.read(clip.key, seconds, position) for name, cache in caches.items() if cache}
        return {
            **excerpts,
            **{name: values[index] for name, values in self.judged.items()},
            "labels": torch.tensor(clip.target),
            "anchors": torch.tensor(clip.corpus in self.anchors),
        }

    def shortest_first(self) -> list[int]:
        return list(np.argsort(self.seconds, kind="stable").tolist())

    def add_teacher(self, cache: FeatureCache) -> None:
        self._fill(cache)
        self.teacher_cache = cache

    def weights(self) -> np.ndarray:
        if not self.mix:
            return np.ones(len(self))
        names = dict(enumerate(self.labels))
        return mix_weights([(clip.corpus, names.get(clip.target, NO_LABEL)) for clip in self.clips], self.mix)

    def _votes(self) -> Tensor:
        """Votes for a label that the model does not say are left out. A clip without any has its label's."""
        emotions = self.labels[:-1]
        rows = [[votes.get(label, 0) for label in emotions] for votes in named_numbers(self.table, VOTES)]
        votes = self._of_each_clip(np.array(rows, float).reshape(-1, len(emotions)), 0)
        hard = torch.from_numpy(self.targets[:, None] == np.arange(len(emotions)))
        return F.normalize(torch.where(votes.any(1, keepdim=True), votes, hard), p=1, dim=1)

    def _of_each_clip(self, by_row: np.ndarray, generated: float) -> Tensor:
        """A degraded copy has its original's values."""
        values = np.vstack([by_row, np.full(by_row.shape[1], generated)])
        return torch.from_numpy(values[[-1 if clip.row is None else clip.row for clip in self.clips]]).float()

    def _fill(self, cache: FeatureCache) -> None:
        cache.fill({clip.key: clip.seconds for clip in self.clips}, self._load)

    def _recorded(self, targets: Mapping[str, int]) -> list[CachedClip]:
        columns = (column(self.table, name) for name in ("digest", "corpus", "duration"))
        rows = zip(*columns, trusted_labels(self.table, self.mix), strict=True)
        return [
            CachedClip(digest, corpus, targets.get(label, UNLABELLED), seconds, row)
            for row, (digest, corpus, seconds, label) in enumerate(rows)
        ]

    def _generated(self) -> list[CachedClip]:
        source = self.mix.get(GENERATED)
        count = (source.limit or GENERATED_CLIPS) if source and source.share else 0
        return [
            CachedClip(
                f"{GENERATED}-{synthesis.SOUNDS_VERSION}-{seed}", GENERATED, self.no_voice, 3.0, seed=seed
            )
            for seed in range(count)
        ]

    def _degraded(self) -> list[CachedClip]:
        """Chosen and seeded by the audio's digest, so that runs on other rows share the cached copies."""
        noises = "".join(self.clips[row].key for row in self.noise_rows if row is not None)
        variant = f"degraded-{synthesis.COPIES_VERSION}-{hashlib.sha256(noises.encode()).hexdigest()[:8]}"
        shares = {corpus: source.degraded for corpus, source in self.mix.items()}
        return [
            replace(clip, key=f"{clip.key}-{variant}-{copy}", seed=int(clip.key[8:16], 16) + copy)
            for clip in self.clips
            if clip.row is not None
            # The digest also decides which clips get the fraction of a copy.
            for copy in range(int(shares.get(clip.corpus, 0) + int(clip.key[-8:], 16) / 16**8))
        ]

    def _load(self, keys: set[str]) -> Iterator[tuple[str, Waveform]]:
        by_row: dict[int, list[CachedClip]] = {}
        noises: list[Waveform] | None = None
        for clip in {clip.key: clip for clip in self.clips if clip.key in keys}.values():
            if clip.row is None:
                yield clip.key, synthesis.non_voice(clip.seed or 0)
            else:
                by_row.setdefault(clip.row, []).append(clip)
        wanted = list(by_row.values())
        for index, waveform in waveforms(take(self.table, by_row)):
            for clip in wanted[index]:
                if clip.seed is None:
                    yield clip.key, waveform
                    continue
                if noises is None:
                    rows = [row for row in self.noise_rows if row is not None]
                    noises = [noise for _, noise in waveforms(take(self.table, rows))]
                yield clip.key, synthesis.degrade(waveform, noises, clip.seed)


def collate(items: list[dict[str, Any]]) -> dict[str, Any]:
    stacked = (key for key, value in items[0].items() if isinstance(value, Tensor))
    batch: dict[str, Any] = {key: torch.stack([item[key] for item in items]) for key in stacked}
    for key, lengths in (("features", "lengths"), ("teacher_features", "teacher_lengths")):
        if key in items[0]:
            parts = {name: [item[key][name] for item in items] for name in items[0][key]}
            batch[key] = {name: pad_sequence(clips, batch_first=True) for name, clips in parts.items()}
            batch[lengths] = {name: torch.tensor(list(map(len, clips))) for name, clips in parts.items()}
    return batch


class EpochSampler(Sampler[Crop]):
    """An epoch depends on the seed and its number alone, so a resumed run sees what an unbroken one does."""

    def __init__(self, clips: CachedClips, recipe: Recipe, batch_size: int, epoch: Callable[[], int]) -> None:
        self.recipe, self.batch_size, self.epoch = recipe, batch_size, epoch
        self.seconds, self.weights = clips.seconds, clips.weights()

    def __len__(self) -> int:
        return self.recipe.clips_per_epoch or len(self.seconds)

    def __iter__(self) -> Iterator[Crop]:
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
            yield Crop(int(drawn[index]), float(limits[index]), float(positions[index]))

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        """Evenly spaced draws: each clip comes as often as its weight says, to within one."""
        shuffled = rng.permutation(len(self.weights))
        edges = np.cumsum(self.weights[shuffled])
        points = (np.arange(len(self)) + 0.5) * edges[-1] / len(self)
        return np.asarray(rng.permutation(shuffled[np.searchsorted(edges, points)]))
