"""`emotone evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from emotone.cli.options import (
    AudioColumn,
    Corpus,
    Data,
    LabelColumn,
    SpeakerColumn,
    failing_if_unreadable,
    with_home,
)
from emotone.errors import EmotoneError, needs_extra


def evaluate(
    model: Annotated[
        str, typer.Argument(help="A bundled name, a folder, or any audio classifier on the Hub.")
    ],
    output: Annotated[
        Path,
        typer.Option(help="A folder for metrics.json, predictions.csv and report.html.", callback=with_home),
    ],
    data: Data = None,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
    split: Annotated[
        str | None,
        typer.Option(
            help="train, validation, test or all. By default the data's own test split, or else all."
        ),
    ] = None,
    labels: Annotated[
        str, typer.Option(metavar="A,B", help="Score only these, and choose between them.")
    ] = "",
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL_LABEL=DATA_LABEL", help="Count one of the model's labels as the data's."),
    ] = None,
    include_training: Annotated[
        bool, typer.Option("--include-training", help="Also score clips that the model was trained on.")
    ] = False,
    device: Annotated[str, typer.Option(help="cpu, or a torch device such as cuda.")] = "cpu",
    int8: Annotated[bool, typer.Option("--int8", help="Score the hybrid with 8-bit weights.")] = False,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Leave the mistakes' audio out of report.html, to pass it on.")
    ] = False,
) -> None:
    """Score a model on labelled clips that it was not trained on."""
    with needs_extra("train", "emotone evaluate"):
        from emotone.annotations.columns import plain
        from emotone.corpora import DataSource, load_data
        from emotone.errors import notify
        from emotone.evaluation.classifier import Classifier
        from emotone.evaluation.evaluating import check_output, evaluate_model
        from emotone.evaluation.report import summary_table

    if wrong := [pair for pair in rename or () if "=" not in pair]:
        raise EmotoneError(f"--rename {wrong[0]} lacks an equals sign. Write MODEL_LABEL=DATA_LABEL.")
    if output.is_file():
        raise EmotoneError(f"{output} is a file. Give --output a folder, for the scores and the report.")
    check_output(output)
    classifier = Classifier(model, device, int8)
    # The data's labels were made plain on reading. A model's may have capitals.
    spelled = {plain(label): label for label in classifier.labels}
    renamed = {
        old if old in classifier.labels else spelled.get(plain(old), old): plain(new)
        for old, new in (pair.split("=", 1) for pair in rename or ())
    }
    with failing_if_unreadable():
        summary = evaluate_model(
            classifier,
            load_data(DataSource(data, corpus, audio_column, label_column, speaker_column)),
            output,
            split=split,
            labels=[plain(label) for label in labels.split(",") if label.strip()],
            renamed=renamed,
            include_training=include_training,
            audio=not no_audio,
        )
        print(summary_table(summary))
        for caveat in summary["caveats"]:
            notify(caveat)
        notify(f"Scored {summary['clips']} clips. The report is {output / 'report.html'}")
