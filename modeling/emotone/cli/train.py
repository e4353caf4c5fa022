"""`emotone train`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from emotone.checkpoint import RUN, read_config, read_record
from emotone.cli.options import (
    AudioColumn,
    Corpus,
    Data,
    LabelColumn,
    Overrides,
    RatingColumns,
    RunOutput,
    SpeakerColumn,
    failing_if_unreadable,
)
from emotone.labels import NO_VOICE, VOICE
from emotone.text import printable


def train(
    recipe: Annotated[
        str, typer.Argument(help="A recipe's name, such as seteab-r4 or hybrid, or a YAML file.")
    ],
    output: RunOutput,
    overrides: Overrides = None,
    data: Data = None,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
    rating_columns: RatingColumns = None,
) -> None:
    """Train a model on labelled clips, and score it on speakers that it was not trained on."""
    from emotone import training
    from emotone.corpora import DataSource, load_data, make_splits

    settings = training.load_recipe(recipe, overrides or ())
    source = DataSource(
        data, corpus, audio_column, label_column, speaker_column, rating_columns=rating_columns
    )
    with failing_if_unreadable(training.is_main_process()):
        training.train(settings, make_splits(load_data(source)), output)
        if training.is_main_process():
            _print_scores(output)


def _print_scores(run: Path) -> None:
    from emotone.evaluation.concordance import CCC_KEY
    from emotone.evaluation.metrics import UA_KEY

    record = read_record(run, RUN)
    has_emotions = read_config(run)["labels"] != [VOICE, NO_VOICE]
    for split in (split for split in ("validation", "test") if split in record):
        scores, clips = record[split], record["data"][split]
        figures = [
            f"UA {scores['ua']:.1%}, WA {scores['wa']:.1%}, macro F1 {scores['macro_f1']:.1%}"
        ] * has_emotions
        figures += [f"CCC of {name} {each['ccc']:.3f}" for name, each in scores.get("ratings", {}).items()]
        print(
            printable(f"{split}: {', '.join(figures)} ")
            + f"(clips: {clips['clips']}, labels: {len(clips['labels'])})"
            + (f"; optimistic, because {clips['optimistic']}" if "optimistic" in clips else "")
        )
    print(" ".join([UA_KEY] * has_emotions + [CCC_KEY] * bool(read_config(run).get("ratings"))))
    print(printable(f"The model is in {run}"))
    if has_emotions and (scored := [split for split in ("test", "validation") if split in record]):
        _warn_of_chance(record, scored[0])


def _warn_of_chance(record: dict[str, Any], split: str) -> None:
    """Always answering one label gives a UA of one in K. Guessing strays from that, the more on few clips."""
    counts = list(record["data"][split]["labels"].values())
    chance = 1 / len(counts)
    deviation = chance * math.sqrt(sum(chance * (1 - chance) / count for count in counts))
    if len(counts) > 1 and record[split]["ua"] <= chance + 1.96 * deviation:
        print(
            f"As far as {sum(counts)} {split} clips can tell, this model is no better than always "
            f"answering the majority class, which scores a UA of {chance:.1%}. Training needs thousands of "
            "clips. With fewer, run `emotone adapt compact` on the same data."
        )
