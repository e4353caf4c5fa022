"""Accuracy against time, for the hybrid at each depth and precision and for the small models.

python -m research.measure_pruning --corpus emodb --data DIR --output RUNS --results DIR

Training and scoring resume. The timing is done anew, so run it once more on a quiet machine.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from datasets import DatasetDict

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE
from emotone.cli import run
from emotone.cli.options import Corpus, Data
from emotone.corpora import DataSource, Fold, folds, load_data, waveforms
from emotone.evaluation.plots import new_figure, save
from emotone.evaluation.scored_clips import ScoredClips
from emotone.files import write_json, write_text
from emotone.text import folder_name, markdown_table, percent
from emotone.training import load_recipe, train
from emotone.training.cross_validation import SECONDS, fold_tests
from research.speed.command import machine
from research.speed.material import speech
from research.speed.measuring import Work, side_by_side
from research.speed.report import amount

FOLDS = 2
FROZEN, SMALL = ("steps=300",), ("steps=600",)
# A family's members differ in depth alone. Each is a recipe and its overrides.
FAMILIES = {
    "hybrid": {
        "3 + 2 layers": (
            "hybrid-wav2vec2",
            "model.semantic_layers=[2, 3]",
            "model.acoustic_layers=[1, 2]",
            *FROZEN,
        ),
        "6 + 4 layers": ("hybrid-wav2vec2", *FROZEN),
        "12 + 12 layers": (
            "hybrid-wav2vec2",
            "model.semantic_layers=[3, 6, 9, 12]",
            "model.acoustic_layers=[4, 8, 12]",
            *FROZEN,
        ),
    },
    "Whisper alone": {
        "3 layers": ("ablation-whisper", "model.semantic_layers=[2, 3]", *FROZEN),
        "6 layers": ("ablation-whisper", *FROZEN),
    },
    "Wav2Vec2 probe": {"": ("wav2vec2-probe", *FROZEN)},
    "SETEAB": {"": ("seteab-r4", *SMALL)},
    "TIM-Net": {"": ("timnet", *SMALL)},
    "MS-SENet": {"": ("ms-senet", *SMALL)},
}
PRUNED = ("hybrid", "Whisper alone")


def measure_pruning(
    output: Annotated[Path, typer.Option(help="A folder for the runs.")],
    results: Annotated[Path, typer.Option(help="A folder for the table and the plot.")],
    data: Data = None,
    corpus: Corpus = None,
) -> None:
    parts = folds(load_data(DataSource(data, corpus)), "speakers", count=FOLDS)
    points: list[dict[str, Any]] = []
    works: dict[str, Work] = {}
    for family, members in FAMILIES.items():
        for depth, (name, *overrides) in members.items():
            runs = [
                train(
                    load_recipe(name, overrides),
                    DatasetDict(train=fold["train"], validation=fold["validation"]),
                    output / folder_name(family, depth, str(number)),
                )
                for number, fold in enumerate(parts, 1)
            ]
            for precision in ("float32", "int8") if family in PRUNED else ("float32",):
                pooled = ScoredClips.pooled(list(map(partial(score_fold, precision), runs, parts)))
                scores = {"ua": pooled.scores()["ua"], "interval": pooled.intervals()["ua"]}
                works[str(len(points))] = partial(
                    recognizer(runs[0], precision).predict, speech(SECONDS), SAMPLING_RATE
                )
                points.append({"model": family, "depth": depth, "precision": precision, **scores})
    for point, seconds in zip(points, side_by_side(5, **works).values(), strict=True):
        point["seconds"] = seconds
    write_json(results / "pruning.json", {"corpus": corpus, "machine": machine(), "points": points})
    write_text(results / "pruning.md", table(points))
    plot(points, results / "pruning.png")


def recognizer(folder: Path, precision: str) -> Recognizer:
    return Recognizer(folder, threads=1, int8=precision == "int8")


def score_fold(precision: str, folder: Path, fold: Fold) -> ScoredClips:
    model = recognizer(folder, precision)
    scores = {row: model.predict(clip, SAMPLING_RATE).scores for row, clip in waveforms(fold["test"])}
    answers = pd.DataFrame.from_dict(scores, "index").sort_index()
    return fold_tests(fold, "test", answers)[fold.name]


def table(points: list[dict[str, Any]]) -> str:
    rows = [
        [
            *(point[key] for key in ("model", "depth", "precision")),
            percent(point["ua"]),
            " to ".join(map(percent, point["interval"])),
            amount(point["seconds"], "s"),
        ]
        for point in points
    ]
    return markdown_table(["model", "depth", "precision", "UA (%)", "95% interval", "5 s take"], rows) + "\n"


def plot(points: list[dict[str, Any]], file: Path) -> None:
    figure = new_figure(9, 4.4)
    axes = figure.subplots()
    for colour, family in enumerate(FAMILIES):
        for precision, style in (("float32", "o-"), ("int8", "s--")):
            if line := [each for each in points if (each["model"], each["precision"]) == (family, precision)]:
                places = [(1000 * each["seconds"], 100 * each["ua"]) for each in line]
                label = f"{family}, {precision}" if family in PRUNED else family
                axes.plot(*zip(*places, strict=True), style, color=f"C{colour}", label=label)
                for each, place in zip(line, places, strict=True):
                    depth = each["depth"].removesuffix(" layers")
                    axes.annotate(depth, place, (0, 6), textcoords="offset points", fontsize=7, ha="center")
    axes.set(xscale="log", xlabel="milliseconds for 5 s of audio, on one core", ylabel="UA (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    save(figure, file)


if __name__ == "__main__":
    run(measure_pruning)
