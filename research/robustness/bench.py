"""The robustness benchmark's test audio, and a model's saved answers on it."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from datasets import Dataset
from scipy import signal

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.audio.degradation import add_noise, power
from emotone.corpora import HELD_OUT, column, combine, label_names, load_corpus, take, waveforms
from emotone.corpora.splits import readable
from emotone.corpora.table import fingerprint, stratified_sample
from emotone.errors import notify
from emotone.evaluation import conditions
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.overlap import TrainingData, listed_as
from emotone.evaluation.scored_clips import ScoredClips, clip_frame
from emotone.files import atomic
from emotone.labels import NO_VOICE, is_burst_model, shared_name
from emotone.training.synthesis import generate_sound

Split = Literal["validation", "test"]

VALIDATION_CORPORA = ("ravdess", "emovo", "urdu")  # no model trains on them, but they choose settings
TEST_CORPORA = ("emotale", "lithuanian")  # they choose nothing
READ_SPEECH = ("speechocean", "commonvoice")
NOISES = ("noise", "ambience")
FOUR = ["angry", "happy", "neutral", "sad"]
EXCERPT_SECONDS = (0.5, 1, 2)
NOISE_SNR_DB = 15
LONGEST_SHIFT = SAMPLING_RATE // 50
PADDING_BELOW_DB = 35
PAIRED_CLIPS, READ_CLIPS, GENERATED_CLIPS = 100, 500, 100  # of a corpus, or of a kind of sound
TALK_CLIPS = {"pansori": 300, "siminchik": 100}  # about 20 minutes of each
CLIPS_PER_CALL, PAUSE_SECONDS = 20, 0.6

CHANGES: dict[str, Callable[[Waveform], Waveform]] = {
    "phone": conditions.phone_line,
    "room": conditions.LIVING_ROOM,
    "quiet": conditions.quietened,
    "shouted": conditions.overdriven,
    **{f"{seconds}s": partial(conditions.loudest_stretch, seconds=seconds) for seconds in EXCERPT_SECONDS},
}


class Missing(Exception):
    """A corpus that a figure needs is not there."""


class Bench:
    """Scores a set of clips under a condition when first asked, and saves the answers under `folder`.

    Of the corpora that bundled models train on, it takes the speakers and kinds held out for `split`.
    """

    def __init__(
        self, classifier: Classifier, root: Path, folder: Path, limit: int | None, seed: int, split: Split
    ) -> None:
        self.classifier, self.root, self.folder = classifier, root, folder
        self.limit, self.seed, self.split = limit, seed, split
        self.is_bursts = is_burst_model(classifier.labels)
        self.trained_on = TrainingData.of(classifier.folder)
        self.tables: dict[str, Dataset] = {}
        self.caveats: list[str] = []
        self._predictions: dict[tuple[str, str], ScoredClips] = {}

    def rng(self, name: str) -> np.random.Generator:
        """Seeded by name, so that a clip meets the same noise whatever else is scored."""
        return np.random.default_rng([self.seed, *hashlib.sha256(name.encode()).digest()[:8]])

    def held_out(self, corpus: str) -> Dataset:
        if not (self.root / corpus).is_dir():
            raise Missing(f"no {corpus} folder")
        table = combine(load_corpus(corpus, self.root / corpus).values())
        kept = listed_as(table, (self.split,)) if corpus in HELD_OUT else np.ones(len(table), bool)
        if corpus in VALIDATION_CORPORA + TEST_CORPORA:
            kept &= np.isin(label_names(table), FOUR)
        if not kept.any():
            raise Missing(f"no {self.split} clips in {corpus}")
        return take(table, np.flatnonzero(kept))

    def table(self, corpus: str) -> Dataset:
        if corpus not in self.tables:
            sample = self.held_out(corpus)
            count = self.limited(READ_CLIPS if corpus in READ_SPEECH else TALK_CLIPS.get(corpus, len(sample)))
            sample = stratified_sample(sample, count, self.seed)
            table = readable({"test": sample})["test"]
            trained = self.trained_on.contains(table, validation_counts=self.split == "test")
            if trained.all():
                raise Missing(f"the model trained on {corpus}")
            if len(table) < len(sample):
                self.caveats.append(f"{corpus}: {len(sample) - len(table)} unreadable clips were left out.")
            if trained.any():
                self.caveats.append(f"{corpus}: {trained.sum()} clips that trained the model were left out.")
            table = take(table, np.flatnonzero(~trained))
            if corpus not in HELD_OUT and corpus in self.trained_on.corpora:
                self.caveats.append(f"{corpus} is not unseen: the model trained on part of it.")
            elif reason := self.trained_on.why_optimistic(table):
                self.caveats.append(f"{corpus}: the score is optimistic, because {reason}.")
            self.tables[corpus] = table
        return self.tables[corpus]

    def sample(self, corpus: str) -> Dataset:
        """The clips that are scored again under every condition."""
        return stratified_sample(self.table(corpus), PAIRED_CLIPS, self.seed)

    def limited(self, count: int) -> int:
        return min(self.limit or count, count)

    @cached_property
    def noises(self) -> list[list[Waveform]]:
        """The clips of each held-out kind of noise."""
        table = readable({"test": combine(self.held_out(corpus) for corpus in NOISES)})["test"]
        kinds, by_kind = column(table, "speaker"), defaultdict(list)
        for row, waveform in waveforms(table):
            by_kind[kinds[row]].append(waveform)
        return [by_kind[kind] for kind in sorted(by_kind)]

    def predictions(self, corpus: str) -> ScoredClips:
        """On the clips as they were recorded."""
        return self._scored(corpus, "clean", self.table(corpus))

    def paired(self, corpus: str, condition: str) -> ScoredClips:
        """On the corpus's sample, which has the same clips in the same order under every condition."""
        sample = self.sample(corpus)
        ids = column(sample, "id")
        if condition == "clean":
            whole = self.predictions(corpus)
            return whole.where(whole.clips["id"].isin(ids))
        noises = self.noises if condition == "noise" else []

        def change(row: int, waveform: Waveform) -> Waveform:
            return under(condition, waveform, noises, self.rng(ids[row]))

        return self._scored(corpus, condition, sample, change)

    @cached_property
    def names(self) -> dict[str, str]:
        """Other people's models may say `Anger` or `ang`."""
        return {} if self.is_bursts else {label: shared_name(label) for label in self.classifier.labels}

    def generated_called_no_voice(self, kind: str) -> float:
        count = self.limited(GENERATED_CLIPS)
        first = 0 if self.split == "test" else GENERATED_CLIPS
        sounds = (generate_sound(kind, self.rng(f"{kind}/{first + number}")) for number in range(count))
        answers = self._saved(kind, str(count), partial(self.classifier.score, sounds, count))
        return float(np.mean(answers.idxmax(axis=1) == NO_VOICE))

    def recording_segments(self, corpus: str) -> pd.DataFrame:
        """From the timelines of the corpus's recordings."""
        table = self.table(corpus)
        return self._segments(f"{corpus}-timelines", table, (clip for _, clip in waveforms(table)))

    def call_segments(self, corpus: str) -> pd.DataFrame:
        """From the timelines of calls, each made of several clips with pauses, through the phone line."""
        sample = self.sample(corpus)
        return self._segments(f"{corpus}-call-timelines", sample, map(conditions.phone_line, calls(sample)))

    def _segments(self, name: str, table: Dataset, recordings: Iterable[Waveform]) -> pd.DataFrame:
        """The `label` and the `seconds` of each segment. `measure_baseline` shows what a baseline changes."""

        def compute() -> pd.DataFrame:
            timelines = self.classifier.predict(recordings, timeline=True, baseline=False)
            segments = [segment for prediction in timelines for segment in prediction.segments]
            rows = [(self.names.get(each.label, each.label), each.end - each.start) for each in segments]
            return pd.DataFrame(rows, columns=["label", "seconds"])

        return self._saved(name, fingerprint(table), compute)

    def _scored(
        self,
        corpus: str,
        condition: str,
        table: Dataset,
        change: Callable[[int, Waveform], Waveform] | None = None,
    ) -> ScoredClips:
        if (corpus, condition) not in self._predictions:
            compute = partial(self.classifier.score_table, table, change)
            answers = self._saved(f"{corpus}-{condition}", fingerprint(table), compute)
            self._predictions[corpus, condition] = ScoredClips.of(clip_frame(table), answers, self.names)
        return self._predictions[corpus, condition]

    def _saved(self, name: str, key: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Run `compute` unless its result is saved under the same key, so that long jobs resume."""
        if not (file := self.folder / f"{name}-{key}.parquet").exists():
            notify(f"Scoring {name}")
            with atomic(file) as draft:
                compute().to_parquet(draft)
        return pd.read_parquet(file)


def under(
    condition: str, waveform: Waveform, noises: list[list[Waveform]], rng: np.random.Generator
) -> Waveform:
    if condition == "noise":
        kind = noises[rng.integers(len(noises))]
        return add_noise(waveform, kind[rng.integers(len(kind))], NOISE_SNR_DB, rng)
    if condition == "shifted":
        return waveform[min(int(rng.integers(1, LONGEST_SHIFT)), len(waveform) - 1) :]
    if condition == "padded":
        # A quiet room's noise is mostly low: this falls by 6 dB an octave from about 270 Hz.
        noise = signal.lfilter([1], [1, -0.9], rng.normal(size=(2, SAMPLING_RATE)))
        gain = np.sqrt(power(waveform) / power(noise) / 10 ** (PADDING_BELOW_DB / 10))
        return np.concatenate([gain * noise[0], waveform, gain * noise[1]], dtype=np.float32)
    return CHANGES[condition](waveform)


def calls(table: Dataset) -> Iterator[Waveform]:
    pause = np.zeros(round(PAUSE_SECONDS * SAMPLING_RATE), np.float32)
    for first in range(0, len(table), CLIPS_PER_CALL):
        turns = take(table, range(first, min(first + CLIPS_PER_CALL, len(table))))
        yield np.concatenate([part for _, clip in waveforms(turns) for part in (clip, pause)])
