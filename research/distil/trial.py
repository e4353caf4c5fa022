"""The clips on which learners are compared while the GPU is at hand. None is a test clip."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from datasets import Dataset

from emotone.audio import SAMPLING_RATE
from emotone.corpora import combine, label_names, load_corpus, take
from emotone.corpora.table import stratified_sample
from emotone.training import Recipe
from research.distil.pack import Clip, recorded_clips
from research.robustness.bench import FOUR, VALIDATION_CORPORA

VALIDATION_CLIPS, TALKS = 2000, {"pansori": 200, "siminchik": 80, "ami": 14}
MEETING_EXCERPT = 3 * SAMPLING_RATE


def trial_clips(validation: Dataset, recipe: Recipe, root: Path) -> Iterator[Clip]:
    yield from recorded_clips(stratified_sample(validation, VALIDATION_CLIPS, 0), recipe)
    for corpus in (*VALIDATION_CORPORA, *TALKS):
        table = combine(load_corpus(corpus, root / corpus).values())
        table = take(table, np.flatnonzero(np.isin(label_names(table), FOUR)))
        for clip in recorded_clips(stratified_sample(table, TALKS.get(corpus, len(table)), 0), recipe):
            count = len(clip.waveform) // MEETING_EXCERPT if corpus == "ami" else 1
            yield from (clip._replace(waveform=part) for part in np.array_split(clip.waveform, count))
