"""What the yardstick measures, and what it asks of each family of models.

A row's function gives its figure, and the parts that the figure is made of.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean
from typing import Literal

from emotone.corpora import column
from emotone.evaluation.predictions import Predictions
from emotone.evaluation.sounds import SOUNDS
from emotone.evaluation.yardstick_sets import EVERYDAY, EXCERPT_SECONDS, FOUR, NOISES, STRANGERS, Bench
from emotone.inference import NO_VOICE

Figure = tuple[float, dict[str, float]]
SEXES = ("female", "male")
ACTED = (*STRANGERS, "cremad")


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    measure: Callable[[Bench], Figure]
    unit: Literal["%", "points", "error", "an hour"] = "%"
    bound: Literal["at least", "at most"] | None = None
    targets: tuple[float, float] | None = None  # for SETEAB and other small models, and for the hybrid


def averaged(parts: dict[str, float]) -> Figure:
    return mean(parts.values()), parts


def with_sexes(
    figure: Figure, sets: Sequence[Predictions], measure: Callable[[Predictions], float]
) -> Figure:
    """Add the figure for each sex: the mean over the corpora that have every class in both."""
    known = []
    for each in sets:
        parts = each.by("sex")
        if all(sex in parts and parts[sex].classes == each.classes for sex in SEXES):
            known.append(parts)
    by_sex = {sex: mean(measure(parts[sex]) for parts in known) for sex in SEXES if known}
    return figure[0], figure[1] | by_sex


def over(
    bench: Bench, corpora: Sequence[str], measure: Callable[[Predictions], float], condition: str = "clean"
) -> Figure:
    sets = {corpus: bench.predictions(corpus, condition) for corpus in corpora}
    return with_sexes(
        averaged({name: measure(each) for name, each in sets.items()}), list(sets.values()), measure
    )


def best_of_four(predictions: Predictions) -> float:
    return predictions.among(FOUR).scores()["ua"]


def strangers_ua(bench: Bench, condition: str = "clean") -> Figure:
    return over(bench, STRANGERS, best_of_four, condition)


def worst_recall(bench: Bench) -> Figure:
    recalls = [bench.predictions(corpus).recalls() for corpus in STRANGERS]
    parts = {label: mean(found) for label in FOUR if (found := [r[label] for r in recalls if label in r])}
    return min(parts.values()), parts


def everyday_neutral(bench: Bench) -> Figure:
    return over(bench, EVERYDAY, lambda predictions: predictions.share_called("neutral"))


def one_corpus(bench: Bench, corpus: str, metric: str) -> Figure:
    value, parts = over(bench, [corpus], lambda predictions: predictions.scores()[metric])
    return value, {name: part for name, part in parts.items() if name != corpus}


def points_lost(bench: Bench, condition: str) -> Figure:
    (clean, before), (changed, after) = strangers_ua(bench), strangers_ua(bench, condition)
    return clean - changed, {name: before[name] - after[name] for name in before}


def calibration(bench: Bench) -> Figure:
    sets = {corpus: bench.predictions(corpus) for corpus in STRANGERS}
    pooled = Predictions.pooled(list(sets.values()))
    parts = {name: each.scores()["ece"] for name, each in sets.items()}
    return pooled.scores()["ece"], parts | {"best of four": pooled.among(FOUR).scores()["ece"]}


def sounds_rejected(bench: Bench) -> Figure:
    recorded = {corpus: bench.predictions(corpus).share_called(NO_VOICE) for corpus in (*NOISES, "music")}
    generated = {kind: bench.generated_called_no_voice(kind) for kind in SOUNDS}
    # Training draws from the same generator, so those easy sounds must not lift the recorded ones' figure.
    return min(mean(generated.values()), mean(recorded.values())), generated | recorded


def voices_rejected(bench: Bench, acted: Sequence[str], everyday: Sequence[str] = ()) -> Figure:
    groups = {
        "as recorded": [bench.predictions(corpus) for corpus in acted],
        "quiet": [bench.predictions(corpus, "quiet") for corpus in acted],
        "shouted": [bench.predictions(corpus, "shouted") for corpus in acted],
        "everyday": [bench.predictions(corpus) for corpus in everyday],
    }
    parts = {name: Predictions.pooled(sets).share_called(NO_VOICE) for name, sets in groups.items() if sets}
    return max(parts.values()), parts


def false_angry(bench: Bench) -> Figure:
    hours = {corpus: sum(column(bench.table(corpus), "duration")) / 3600 for corpus in EVERYDAY}
    return averaged({corpus: bench.angry_segments(corpus) / hours[corpus] for corpus in EVERYDAY})


def loss_row(condition: str, where: str) -> Row:
    measure = partial(points_lost, condition=condition)
    return Row(f"lost_{condition}", f"UA lost {where}", measure, "points", "at most", (0.05, 0.05))


SOUNDS_ROW = Row("sounds_no_voice", "sounds called no_voice", sounds_rejected, "%", "at least", (0.95, 0.95))

SPEECH_ROWS = [
    Row("strangers_ua", "UA on strangers, best of four", strangers_ua, "%", "at least", (0.58, 0.68)),
    Row("worst_recall", "recall of the worst of the four", worst_recall, "%", "at least", (0.35, 0.45)),
    Row(
        "everyday_neutral", "everyday speech called neutral", everyday_neutral, "%", "at least", (0.85, 0.90)
    ),
    Row(
        "cremad_ua",
        "UA on CREMA-D's unseen speakers",
        partial(one_corpus, corpus="cremad", metric="ua"),
        bound="at least",
        targets=(0.70, 0.76),
    ),
    loss_row("phone", "through a phone line"),
    loss_row("noise", "in noise at 15 dB"),
    loss_row("room", "in a living room"),
    Row("calibration_error", "calibration error on strangers", calibration, "error", "at most", (0.10, 0.10)),
    SOUNDS_ROW,
    Row(
        "voices_no_voice",
        "speech called no_voice, at worst",
        partial(voices_rejected, acted=ACTED, everyday=EVERYDAY),
        bound="at most",
        targets=(0.005, 0.005),
    ),
    *(
        Row(
            f"ua_{seconds}s",
            f"UA on strangers from {seconds} s",
            partial(strangers_ua, condition=f"{seconds}s"),
        )
        for seconds in EXCERPT_SECONDS
    ),
    Row("false_angry", "false angry segments on the phone", false_angry, "an hour"),
]

on_bursts = partial(one_corpus, corpus="emogator")
BURST_ROWS = [
    Row(
        "top1",
        "top-1 of 30 on unseen speakers",
        partial(on_bursts, metric="wa"),
        "%",
        "at least",
        (0.35, 0.40),
    ),
    Row("top3", "top-3 of 30 on unseen speakers", partial(on_bursts, metric="top3")),
    Row(
        "calibration_error",
        "calibration error",
        partial(on_bursts, metric="ece"),
        "error",
        "at most",
        (0.1, 0.1),
    ),
    SOUNDS_ROW,
    Row(
        "voices_no_voice",
        "bursts called no_voice, at worst",
        partial(voices_rejected, acted=["emogator"]),
        bound="at most",
        targets=(0.005, 0.005),
    ),
]
