"""What the benchmark measures. Each function gives a figure, and the parts that make it up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean
from typing import Literal

import numpy as np
import pandas as pd

from emotone.corpora import HELD_OUT, column
from emotone.evaluation.scored_clips import ScoredClips
from emotone.labels import NO_VOICE
from emotone.publishing.card_results import SEXES
from emotone.training.synthesis import SOUNDS
from research.robustness.bench import (
    EXCERPT_SECONDS,
    FOUR,
    NOISE_SNR_DB,
    NOISES,
    READ_SPEECH,
    TEST_CORPORA,
    VALIDATION_CORPORA,
    Bench,
    Missing,
    Split,
)

Figure = tuple[float, dict[str, float]]
Measure = Callable[[ScoredClips], float]
ALARMING = ("sad", "disgust", "fear")


@dataclass(frozen=True)
class Measurement:
    key: str
    title: str
    measure: Callable[[Bench], Figure]
    unit: Literal["%", "points", "error", "an hour"] = "%"
    only: Split | None = None  # where its corpora serve one split alone


def averaged(parts: dict[str, float]) -> Figure:
    return mean(parts.values()), parts


def mean_over(sets: dict[str, ScoredClips], measure: Measure) -> Figure:
    """The mean of the corpora. Each sex gets one too, if every corpus has every class in both."""
    value, parts = averaged({corpus: measure(each) for corpus, each in sets.items()})
    for_sexes = [[each.where(each.clips["sex"] == sex) for each in sets.values()] for sex in SEXES]
    classes = [each.classes for each in sets.values()]
    if all([each.classes for each in subsets] == classes for subsets in for_sexes):
        parts |= {sex: mean(map(measure, subsets)) for sex, subsets in zip(SEXES, for_sexes, strict=True)}
    return value, parts


def as_recorded(bench: Bench, corpora: Sequence[str], measure: Measure) -> Figure:
    value, parts = mean_over({corpus: bench.predictions(corpus) for corpus in corpora}, measure)
    return value, {name: part for name, part in parts.items() if [name] != list(corpora)}


def best_of_four(predictions: ScoredClips) -> float:
    return predictions.among(FOUR).scores()["ua"]


def sample_ua(bench: Bench, condition: str) -> Figure:
    return mean_over({corpus: bench.paired(corpus, condition) for corpus in VALIDATION_CORPORA}, best_of_four)


def points_lost(bench: Bench, condition: str) -> Figure:
    (clean, before), (changed, after) = sample_ua(bench, "clean"), sample_ua(bench, condition)
    return clean - changed, {name: before[name] - after[name] for name in before}


def excerpt_ua(bench: Bench, condition: str) -> Figure:
    value, parts = sample_ua(bench, condition)
    return value, parts | {"the same clips whole": sample_ua(bench, "clean")[0]}


def labels_changed(bench: Bench, condition: str) -> Figure:
    def share(corpus: str) -> float:
        return float(np.mean(bench.paired(corpus, "clean").said != bench.paired(corpus, condition).said))

    return averaged({corpus: share(corpus) for corpus in VALIDATION_CORPORA})


def worst_recall(bench: Bench, corpora: Sequence[str]) -> Figure:
    recalls = [bench.predictions(corpus).recalls() for corpus in corpora]
    parts = {label: mean(found) for label in FOUR if (found := [r[label] for r in recalls if label in r])}
    return min(parts.values()), parts


def calibration(bench: Bench) -> Figure:
    sets = {corpus: bench.predictions(corpus) for corpus in VALIDATION_CORPORA}
    pooled = ScoredClips.pooled(list(sets.values()))
    parts = {name: each.scores()["ece"] for name, each in sets.items()}
    return pooled.scores()["ece"], parts | {"best of four": pooled.among(FOUR).scores()["ece"]}


def sounds_rejected(bench: Bench) -> Figure:
    corpora = [corpus for corpus in (*NOISES, "music", "sounds") if HELD_OUT[corpus][bench.split]]
    recorded = {corpus: bench.predictions(corpus).share_called(NO_VOICE) for corpus in corpora}
    generated = {kind: bench.generated_called_no_voice(kind) for kind in SOUNDS}
    # Training draws from the same generator, so those easy sounds must not lift the recorded ones' figure.
    return min(mean(generated.values()), mean(recorded.values())), generated | recorded


def voices_rejected(bench: Bench, acted: Sequence[str], read: Sequence[str] = ()) -> Figure:
    groups = {
        "as recorded": [bench.predictions(corpus) for corpus in acted],
        "quiet": [bench.paired(corpus, "quiet") for corpus in acted],
        "shouted": [bench.paired(corpus, "shouted") for corpus in acted],
        "read speech": [bench.predictions(corpus) for corpus in read],
    }
    parts = {name: ScoredClips.pooled(sets).share_called(NO_VOICE) for name, sets in groups.items() if sets}
    return max(parts.values()), parts


def alarming_time(bench: Bench) -> Figure:
    segments = bench.recording_segments("ami")
    seconds: pd.Series[float] = segments.groupby("label")["seconds"].sum()
    if not (voiced := float(seconds.drop(NO_VOICE, errors="ignore").sum())):
        raise Missing("the model found no voice in ami")
    parts = {label: float(seconds.get(label, 0)) / voiced for label in ALARMING}
    return sum(parts.values()), parts | {"share of the time that is voiced": voiced / float(seconds.sum())}


def false_angry(bench: Bench) -> Figure:
    def hourly(corpus: str) -> float:
        hours = sum(column(bench.sample(corpus), "duration")) / 3600
        return float((bench.call_segments(corpus)["label"] == "angry").sum() / hours)

    return averaged({corpus: hourly(corpus) for corpus in READ_SPEECH})


def four_class_ua(corpora: Sequence[str]) -> Callable[[Bench], Figure]:
    return partial(as_recorded, corpora=corpora, measure=best_of_four)


def called_neutral(*corpora: str) -> Callable[[Bench], Figure]:
    return partial(as_recorded, corpora=corpora, measure=lambda each: each.share_called("neutral"))


def score_on(corpus: str, metric: str) -> Callable[[Bench], Figure]:
    return partial(as_recorded, corpora=[corpus], measure=lambda each: each.scores()[metric])


def loss_row(condition: str, where: str) -> Measurement:
    return Measurement(
        f"lost_{condition}", f"UA lost {where}", partial(points_lost, condition=condition), "points"
    )


def change_row(condition: str, cause: str) -> Measurement:
    measure = partial(labels_changed, condition=condition)
    return Measurement(f"changed_{condition}", f"labels that change with {cause}", measure)


def excerpt_row(seconds: float) -> Measurement:
    return Measurement(f"ua_{seconds}s", f"UA from {seconds} s", partial(excerpt_ua, condition=f"{seconds}s"))


SOUNDS_ROW = Measurement("sounds_no_voice", "unseen sounds called no_voice", sounds_rejected)

SPEECH_ROWS = [
    Measurement(
        "strangers_ua", "UA over four classes: RAVDESS, EMOVO, URDU", four_class_ua(VALIDATION_CORPORA)
    ),
    Measurement(
        "test_ua", "UA over four classes: EmoTale, Lithuanian", four_class_ua(TEST_CORPORA), only="test"
    ),
    Measurement(
        "worst_recall",
        "recall of the worst class: RAVDESS, EMOVO, URDU",
        partial(worst_recall, corpora=VALIDATION_CORPORA),
    ),
    Measurement(
        "worst_recall_all",
        "recall of the worst class: all five unseen corpora",
        partial(worst_recall, corpora=VALIDATION_CORPORA + TEST_CORPORA),
        only="test",
    ),
    Measurement("cremad_ua", "UA over six classes: CREMA-D's unseen actors", score_on("cremad", "ua")),
    Measurement("everyday_neutral", "unseen read speech called neutral", called_neutral(*READ_SPEECH)),
    Measurement(
        "conversation_neutral",
        "unseen conversation called neutral",
        called_neutral("breton-talk"),
        only="test",
    ),
    Measurement(
        "sarawak_neutral", "Sarawak conversation called neutral", called_neutral("sarawak"), only="validation"
    ),
    Measurement(
        "talks_neutral", "unseen talks and radio called neutral", called_neutral("pansori", "siminchik")
    ),
    Measurement("meetings_alarming", "AMI's voiced time called sad, disgust or fear", alarming_time),
    change_row("shifted", "a shift of under 20 ms"),
    change_row("padded", "1 s of faint noise on each side"),
    loss_row("phone", "through a phone line"),
    loss_row("noise", f"in noise at {NOISE_SNR_DB} dB"),
    loss_row("room", "in a living room"),
    Measurement("calibration_error", "calibration error: RAVDESS, EMOVO, URDU", calibration, "error"),
    SOUNDS_ROW,
    Measurement(
        "voices_no_voice",
        "speech called no_voice, at worst",
        partial(voices_rejected, acted=(*VALIDATION_CORPORA, "cremad"), read=READ_SPEECH),
    ),
    *map(excerpt_row, EXCERPT_SECONDS),
    Measurement("false_angry", "false angry segments on the phone", false_angry, "an hour"),
]

BURST_ROWS = [
    Measurement("top1", "top-1 of 30 on unseen speakers", score_on("emogator", "wa")),
    Measurement("top3", "top-3 of 30 on unseen speakers", score_on("emogator", "top3")),
    Measurement("calibration_error", "calibration error", score_on("emogator", "ece"), "error"),
    SOUNDS_ROW,
    Measurement(
        "voices_no_voice", "bursts called no_voice, at worst", partial(voices_rejected, acted=["emogator"])
    ),
]
