"""`emotone publish`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from emotone.cli.options import AudioColumn, Corpus, LabelColumn, SpeakerColumn, failing_if_unreadable
from emotone.errors import EmotoneError

if TYPE_CHECKING:
    from emotone.publishing import Published


def publish(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A bundled name or a folder; with --dataset, the data."),
    ],
    repo_id: Annotated[str, typer.Argument(metavar="REPO_ID", help="Such as your-name/seteab-calls.")],
    public: Annotated[
        bool, typer.Option("--public", help="Make a new repository public, or write to a public one.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files, and send nothing.")] = False,
    licence: Annotated[
        str | None, typer.Option("--license", metavar="ID", help="For the card, such as apache-2.0.")
    ] = None,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Only the LoRA adapter of an adapted run.")
    ] = False,
    dataset: Annotated[bool, typer.Option("--dataset", help="Labelled clips, with their audio.")] = False,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
) -> None:
    """Upload a model with its card, code and ONNX file to the Hugging Face Hub, in one commit."""
    data_options = (corpus, audio_column, label_column, speaker_column)
    if adapter and dataset:
        raise EmotoneError("--adapter and --dataset are two uploads. Give one.")
    if any(data_options) and not dataset:
        raise EmotoneError("--corpus and the column options describe data. Add --dataset, or leave them out.")
    if not dataset and Path(model).is_file():
        raise EmotoneError(
            f"{model} is a file. Give a run's folder, or add --dataset to upload a manifest's clips."
        )
    from emotone import publishing

    if dataset:
        from emotone.corpora import DataSource, load_data, make_splits

        if not dry_run:
            publishing.check_access(repo_id, "dataset", public=public, licence=licence)
        with failing_if_unreadable():
            splits = make_splits(load_data(DataSource(model, *data_options)))
            result = publishing.publish_dataset(
                splits, repo_id, public=public, dry_run=dry_run, licence=licence
            )
            _report(result, public)
    else:
        send = publishing.publish_adapter if adapter else publishing.publish_model
        result = send(model, repo_id, public=public, dry_run=dry_run, licence=licence)
        _report(result, public)
        if result.commit and not adapter:
            print(f"To pin this version, load {repo_id}@{result.commit}", file=sys.stderr)


def _report(result: "Published", public: bool) -> None:
    for name, size in result.files.items():
        print(f"{size:>13,}  {name}")
    if result.url is None:
        print("This was a dry run: nothing was sent.", file=sys.stderr)
        return
    print(f"Published {result.url}, which is {'private' if result.private else 'public'}.", file=sys.stderr)
    if result.private and public:
        print(
            "The repository already existed, and keeps its visibility. Change it on the Hub.", file=sys.stderr
        )
