"""The yardstick's test audio, and a model's saved answers on it."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from datasets import Dataset

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.corpora import HELD_OUT, column, combine, label_names, load_corpus, shared_name, take, waveforms
from emotone.corpora.notices import notify
from emotone.corpora.splits import readable
from emotone.evaluation import conditions
from emotone.evaluation.classifier import Classifier
from emotone.evaluation.heard import Heard, listed_as
from emotone.evaluation.labels import is_burst_model
from emotone.evaluation.predictions import Guesses, Predictions, clip_frame, remembered
from emotone.evaluation.records import fingerprint
from emotone.evaluation.sampling import stratified_sample
from emotone.evaluation.sounds import generate_sound
from emotone.inference import NO_VOICE

STRANGERS = ("ravdess", "emovo", "urdu")
EVERYDAY = ("speechocean", "commonvoice")
NOISES = ("noise", "ambience")
FOUR = ["angry", "happy", "neutral", "sad"]
EXCERPT_SECONDS = (0.5, 1, 2)
NOISE_SNR_DB = 15
GENERATED_CLIPS = 100
CLIPS_PER_CALL, PAUSE_SECONDS = 20, 0.6

CHANGES: dict[str, Callable[[Waveform], Waveform]] = {
    "clean": lambda waveform: waveform,
    "phone": conditions.phone_line,
    "room": conditions.LIVING_ROOM,
    "quiet": conditions.quietened,
    "shouted": conditions.overdriven,
    **{f"{seconds}s": partial(conditions.loudest_stretch, seconds=seconds) for seconds in EXCERPT_SECONDS},
}


class Missing(Exception):
    """A corpus that a figure needs is not there."""


class Bench:
    """Scores a set of clips under a condition when first asked, and saves the answers under `folder`."""

    def __init__(
        self, classifier: Classifier, root: Path, folder: Path, limit: int | None, seed: int
    ) -> None:
        self.classifier, self.root, self.folder, self.limit, self.seed = classifier, root, folder, limit, seed
        self.is_bursts = is_burst_model(classifier.labels)
        self.heard = Heard.by(classifier.folder)
        self.tables: dict[str, Dataset] = {}
        self.caveats: list[str] = []
        self._predictions: dict[tuple[str, str], Predictions] = {}

    def rng(self, name: str) -> np.random.Generator:
        """Seeded by name, so that a clip meets the same noise whatever else is scored."""
        return np.random.default_rng([self.seed, *hashlib.sha256(name.encode()).digest()[:8]])

    def held_out(self, corpus: str) -> Dataset:
        if not (self.root / corpus).is_dir():
            raise Missing(f"no {corpus} folder")
        table = combine(load_corpus(corpus, self.root / corpus).values())
        kept = listed_as(table) if corpus in HELD_OUT else np.ones(len(table), bool)
        if corpus in STRANGERS:
            kept &= np.isin(label_names(table), FOUR)
        if not kept.any():
            raise Missing(f"no test clips in {corpus}")
        return take(table, np.flatnonzero(kept))

    def table(self, corpus: str) -> Dataset:
        if corpus not in self.tables:
            sample = self.held_out(corpus)
            sample = stratified_sample(sample, self.limit or len(sample), self.seed)
            table = readable({"test": sample})["test"]
            trained = self.heard.mask(table)
            if trained.all():
                raise Missing(f"the model trained on {corpus}")
            if len(table) < len(sample):
                self.caveats.append(f"{corpus}: {len(sample) - len(table)} unreadable clips were left out.")
            if trained.any():
                self.caveats.append(f"{corpus}: {trained.sum()} clips that trained the model were left out.")
            table = take(table, np.flatnonzero(~trained))
            if corpus not in HELD_OUT and corpus in self.heard.corpora:
                self.caveats.append(f"{corpus} is no stranger to this model, which trained on part of it.")
            elif reason := self.heard.why_optimistic(table):
                self.caveats.append(f"{corpus}: the score is optimistic, because {reason}.")
            self.tables[corpus] = table
        return self.tables[corpus]

    @cached_property
    def noises(self) -> list[list[Waveform]]:
        """The clips of each held-out kind of noise."""
        table = readable({"test": combine(self.held_out(corpus) for corpus in NOISES)})["test"]
        kinds, by_kind = column(table, "speaker"), defaultdict(list)
        for row, waveform in waveforms(table):
            by_kind[kinds[row]].append(waveform)
        return [by_kind[kind] for kind in sorted(by_kind)]

    def predictions(self, corpus: str, condition: str = "clean") -> Predictions:
        if (corpus, condition) not in self._predictions:
            table = self.table(corpus)
            ids = column(table, "id")

            def change(row: int, waveform: Waveform) -> Waveform:
                if condition != "noise":
                    return CHANGES[condition](waveform)
                rng = self.rng(ids[row])
                kind = self.noises[rng.integers(len(self.noises))]
                return conditions.add_noise(waveform, kind[rng.integers(len(kind))], NOISE_SNR_DB, rng)

            guess = partial(self.classifier.guess_table, table, change)
            guesses = self._saved(f"{corpus}-{condition}", fingerprint(table), guess)
            self._predictions[corpus, condition] = Predictions.of(clip_frame(table), guesses, self.names)
        return self._predictions[corpus, condition]

    @cached_property
    def names(self) -> dict[str, str]:
        """Other people's models may say `Anger` or `ang`."""
        return {} if self.is_bursts else {label: shared_name(label) for label in self.classifier.labels}

    def generated_called_no_voice(self, kind: str) -> float:
        count = self.generated_clips
        sounds = (generate_sound(kind, self.rng(f"{kind}/{number}")) for number in range(count))
        labels, probabilities = self._saved(kind, str(count), partial(self.classifier.guess, sounds, count))
        return float(np.mean(probabilities.argmax(axis=1) == labels.index(NO_VOICE)))

    @property
    def generated_clips(self) -> int:
        return min(self.limit or GENERATED_CLIPS, GENERATED_CLIPS)

    def angry_segments(self, corpus: str) -> int:
        """In the timelines of calls, each made of several clips with pauses, through the phone line."""
        table = self.table(corpus)

        def guess() -> Guesses:
            timelines = self.classifier.predict(map(conditions.phone_line, calls(table)), timeline=True)
            segments = [segment for prediction in timelines for segment in prediction.segments]
            labels = list(segments[0].scores)
            return labels, np.array([[segment.scores[label] for label in labels] for segment in segments])

        labels, probabilities = self._saved(f"{corpus}-calls", fingerprint(table), guess)
        return sum(self.names.get(labels[index]) == "angry" for index in probabilities.argmax(axis=1))

    def _saved(self, name: str, key: str, guess: Callable[[], Guesses]) -> Guesses:
        def announced() -> Guesses:
            notify(f"Scoring {name}")
            return guess()

        return remembered(self.folder / f"{name}.npz", key, announced)


def calls(table: Dataset) -> Iterator[Waveform]:
    pause = np.zeros(round(PAUSE_SECONDS * SAMPLING_RATE), np.float32)
    for first in range(0, len(table), CLIPS_PER_CALL):
        turns = take(table, range(first, min(first + CLIPS_PER_CALL, len(table))))
        yield np.concatenate([part for _, clip in waveforms(turns) for part in (clip, pause)])
