"""`emotone train`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from emotone.cli.data_options import AudioColumn, Corpus, Data, LabelColumn, SpeakerColumn
from emotone.text import printable


def train(
    recipe: Annotated[
        str, typer.Argument(help="A recipe's name, such as seteab-r4 or hybrid, or a YAML file.")
    ],
    output: Annotated[
        Path, typer.Option(help="The run's folder. Give it again to resume a run that stopped.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe, such as epochs=10."),
    ] = None,
    data: Data = None,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
) -> None:
    """Train a model on labelled clips, and score it on speakers that it did not hear."""
    from emotone import training
    from emotone.corpora import DataSource, load_data, make_splits

    settings = training.load_recipe(recipe, overrides or ())
    source = DataSource(data, corpus, audio_column, label_column, speaker_column)
    training.train(settings, make_splits(load_data(source)), output)
    if training.is_main_process():
        record = json.loads((output / "run.json").read_bytes())
        for split in (split for split in ("validation", "test") if split in record):
            caveat = record["data"][split].get("optimistic")
            print(
                f"{split}: UA {record[split]['ua']:.1%}, WA {record[split]['wa']:.1%}, "
                f"macro F1 {record[split]['macro_f1']:.1%}" + (f" (optimistic: {caveat})" if caveat else "")
            )
        print(printable(f"The model is in {output}"))
