"""`emotone evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from emotone.cli.options import (
    AudioColumn,
    Corpus,
    Data,
    LabelColumn,
    RatingColumns,
    SpeakerColumn,
    failing_if_unreadable,
    with_home,
)
from emotone.errors import EmotoneError, needs_extra


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A bundled name, a folder, or any audio classifier on the Hub. Several are compared.",
        ),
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
    rating_columns: RatingColumns = None,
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
    int8: Annotated[
        bool, typer.Option("--int8", help="Score a hybrid or compact in 8-bit integers.")
    ] = False,
    no_audio: Annotated[
        bool, typer.Option("--no-audio", help="Leave the mistakes' audio out of report.html, to pass it on.")
    ] = False,
) -> None:
    """Score models on labelled clips that they were not trained on."""
    with needs_extra("train", "emotone evaluate"):
        from emotone.annotations.columns import plain
        from emotone.corpora import DataSource, load_data
        from emotone.errors import notify
        from emotone.evaluation.classifier import Classifier
        from emotone.evaluation.evaluating import OUTPUTS, check_output, evaluate_model
        from emotone.evaluation.peers import COMPARISON, evaluate_models, peers_markdown
        from emotone.evaluation.report import summary_table

    if wrong := [pair for pair in rename or () if "=" not in pair]:
        raise EmotoneError(f"--rename {wrong[0]} lacks an equals sign. Write MODEL_LABEL=DATA_LABEL.")
    if output.is_file():
        raise EmotoneError(f"{output} is a file. Give --output a folder, for the scores and the report.")
    check_output(output, OUTPUTS if len(models) == 1 else COMPARISON)
    classifiers = [Classifier(model, device, int8) for model in models]
    renamed = _renamings([each.labels for each in classifiers], rename or ())
    source = DataSource(
        data, corpus, audio_column, label_column, speaker_column, rating_columns=rating_columns
    )
    options: dict[str, Any] = {
        "split": split,
        "labels": [plain(label) for label in labels.split(",") if label.strip()],
        "include_training": include_training,
        "audio": not no_audio,
    }
    with failing_if_unreadable():
        if len(models) > 1:
            comparison = evaluate_models(classifiers, load_data(source), output, renamed=renamed, **options)
            print(peers_markdown(comparison), end="")
            notify(f"Each model's report is in a folder of its own in {output}")
            return
        summary = evaluate_model(classifiers[0], load_data(source), output, renamed=renamed[0], **options)
        print(summary_table(summary))
        for caveat in summary["caveats"]:
            notify(caveat)
        notify(f"Scored {summary['clips']} clips. The report is {output / 'report.html'}")


def _renamings(labels: list[list[str]], pairs: Sequence[str]) -> list[dict[str, str]]:
    """For each model, the pairs that name one of its labels. One that fits none is left to be refused."""
    from emotone.annotations.columns import plain

    # The data's labels were made plain on reading. A model's may have capitals.
    spellings = [{plain(label): label for label in own} for own in labels]
    renamed: list[dict[str, str]] = [{} for _ in labels]
    for old, new in (pair.split("=", 1) for pair in pairs):
        for own, spelled, found in zip(labels, spellings, renamed, strict=True):
            if plain(old) in spelled or not any(plain(old) in each for each in spellings):
                found[old if old in own else spelled.get(plain(old), old)] = plain(new)
    return renamed
