"""`emotone adapt`."""

from typing import Annotated

import typer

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
from emotone.text import printable


def adapt(
    model: Annotated[
        str, typer.Argument(help="A bundled name, such as compact or hybrid, a folder or a Hub id.")
    ],
    output: RunOutput,
    overrides: Overrides = None,
    data: Data = None,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
    rating_columns: RatingColumns = None,
    fraction: Annotated[
        float | None, typer.Option(help="Train on this share of each label's training clips, such as 0.1.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="A recipe's name or file. By default, the one that suits the model.")
    ] = None,
) -> None:
    """Teach a trained model your labels, language or microphones, and say whether that made it better."""
    from emotone.corpora import DataSource, load_data
    from emotone.errors import notify
    from emotone.training import adaptation, is_main_process
    from emotone.training.verdict import report_tables

    changes = [*(overrides or ()), *([] if fraction is None else [f"fraction={fraction}"])]
    settings = adaptation.adaptation_recipe(model, recipe, changes)
    source = DataSource(
        data, corpus, audio_column, label_column, speaker_column, rating_columns=rating_columns
    )
    with failing_if_unreadable(is_main_process()):
        if report := adaptation.adapt(settings, load_data(source), output):
            print(report_tables(report), end="\n\n", flush=True)
            for caveat in report["caveats"]:
                notify(caveat)
            print(printable(f"The model is in {output}"))
            print(printable(report["verdict"]))
