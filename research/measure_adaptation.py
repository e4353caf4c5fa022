"""What `emotone adapt` gains with its defaults: python -m research.measure_adaptation ROOT --model compact

ROOT has a folder for each corpus. A draw deals a corpus's speakers into two halves, adapts on some clips of
the larger, and scores both models on the other. Only labels that the starting model knows take part, so no
gain comes from a new label. Cells that the results already hold for these weights are not measured again.
"""

import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from datasets import Dataset

from emotone import Recognizer
from emotone.audio import SAMPLING_RATE, Waveform
from emotone.checkpoint import ADAPTATION, checkpoint_hash, locate, read_config
from emotone.cli import run
from emotone.cli.adapt import adapt
from emotone.corpora import column, combine, label_names, load_corpus, survey, take, waveforms
from emotone.corpora.splits import deal, listed_splits, widest_groups
from emotone.corpora.table import stratified_sample
from emotone.evaluation.scored_clips import clip_frame
from emotone.files import read_json, write_json, write_text
from emotone.labels import NEUTRAL, NO_VOICE
from emotone.text import markdown_table

RESULTS = Path(__file__).with_name("results") / "adaptation"
# Audio that neither model was trained on, and the label that it should keep.
KEPT = {"commonvoice": NEUTRAL, "pansori": NEUTRAL, "noise": NO_VOICE}
LONGEST_SECONDS = 5
Listed = Annotated[str, typer.Option(help="With commas between.")]


def measure_adaptation(
    root: Path,
    model: str = "compact",
    corpora: Listed = "ravdess,emovo,urdu",
    clips: Listed = "200,60,20",
    draws: Listed = "0,1,2",
    scored: Annotated[int, typer.Option(help="The most clips of other speakers to score.")] = 360,
    kept: Annotated[int, typer.Option(help="The most clips of ordinary speech and of noise.")] = 80,
    results: Path = RESULTS,
) -> None:
    file, weights = results / f"{Path(model).name}.json", checkpoint_hash(locate(model))
    saved = read_json(file) if file.exists() else {}
    cells = saved["cells"] if saved.get("checkpoint_sha256") == weights else []
    for size, draw, corpus in product(clips.split(","), draws.split(","), corpora.split(",")):
        cell = {"corpus": corpus, "clips": int(size), "draw": int(draw)}
        if not any(cell.items() <= each.items() for each in cells):
            cells.append(cell | _measure(root, model, corpus, int(size), int(draw), scored, kept))
            write_json(file, {"checkpoint_sha256": weights, "cells": cells})
            write_text(file.with_suffix(".md"), _tables(cells))
    print(_tables(cells))


def _measure(
    root: Path, model: str, corpus: str, size: int, draw: int, scored: int, kept: int
) -> dict[str, Any]:
    table = _corpus(root, corpus)
    table = take(table, np.flatnonzero(np.isin(label_names(table), read_config(locate(model))["labels"])))
    others, pool = sorted(deal(table, widest_groups(table), 2, draw), key=len)
    train = stratified_sample(take(table, pool), size, draw)
    test = stratified_sample(take(table, others), scored, draw)
    audio = {corpus: _audio(test)} | {name: _kept_audio(root, name, kept) for name in KEPT}
    with tempfile.TemporaryDirectory() as scratch:
        manifest, output = Path(scratch) / "clips.csv", Path(scratch) / "run"
        clip_frame(train)[["file", "label", "speaker"]].to_csv(manifest, index=False)
        began = time.process_time()
        adapt(model, output, data=str(manifest))
        seconds, report = time.process_time() - began, read_json(output / ADAPTATION)
        figures = {}
        for when, name in (("before", model), ("after", output)):
            recognizer = Recognizer(name, labels=sorted(set(label_names(train))))
            said = {
                part: pd.Series([each.label for each in recognizer.predict(sounds, SAMPLING_RATE)])
                for part, sounds in audio.items()
            }
            truth = pd.Series(label_names(test))
            figures[when] = {"ua": (said[corpus] == truth).groupby(truth).mean().mean()}
            figures[when] |= {part: (said[part] == label).mean() for part, label in KEPT.items()}
    return figures | {
        "speakers": len(set(column(train, "speaker"))),
        "scored": len(test),
        "kept": kept,
        "processor_seconds": round(seconds),
        **{key: report[key] for key in ("winner", "gain", "verdict")},
    }


@cache
def _corpus(root: Path, name: str) -> Dataset:
    return survey(combine(load_corpus(name, root / name).values()))[0]


@cache
def _kept_audio(root: Path, name: str, count: int) -> list[Waveform]:
    """Of the test speakers, where bundled models are trained on the corpus."""
    table = combine(load_corpus(name, root / name).values())
    if (held_out := listed_splits(table) == "test").any():
        table = take(table, np.flatnonzero(held_out))
    return [clip[: LONGEST_SECONDS * SAMPLING_RATE] for clip in _audio(stratified_sample(table, count))]


def _audio(table: Dataset) -> list[Waveform]:
    clips = dict(waveforms(table))
    return [clips[row] for row in range(len(table))]


def _tables(cells: list[dict[str, Any]]) -> str:
    frame = pd.json_normalize(cells).sort_values(["clips", "corpus", "draw"])
    frame["points"] = 100 * (frame["after.ua"] - frame["before.ua"])
    rows = [
        [
            corpus,
            str(size),
            *(f"{100 * part[f'{when}.ua'].mean():.1f}" for when in ("before", "after")),
            f"{part['points'].mean():+.1f}",
            ", ".join(f"{points:+.1f}" for points in part["points"]),
            *(f"{part[f'before.{name}'].mean():.0%} to {part[f'after.{name}'].mean():.0%}" for name in KEPT),
            f"{part['processor_seconds'].max()} s",
        ]
        for (size, corpus), part in frame.groupby(["clips", "corpus"])
    ]
    header = ["corpus", "clips", "UA before", "UA after", "mean gain", "gain in each draw"]
    header += [*(f"{name} called {label}" for name, label in KEPT.items()), "most processor time"]
    return markdown_table(header, rows) + "\n"


if __name__ == "__main__":
    run(measure_adaptation)
