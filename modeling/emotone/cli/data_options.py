"""The DATA options that train, adapt, evaluate and compare share: the fields of `DataSource`, in order."""

from typing import Annotated, Any

import typer


def _option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=description, rich_help_panel="Data", show_default=False)


Data = Annotated[
    str | None,
    _option(
        "--data",
        "PATH",
        "A folder for each label, a manifest (CSV, TSV, JSONL, xlsx), a Hub dataset, or a corpus's folder.",
    ),
]
Corpus = Annotated[
    str | None,
    _option("--corpus", "NAME", "A public corpus, such as cremad or emogator; or several, with commas."),
]
AudioColumn = Annotated[str | None, _option("--audio-column", "NAME", "The column that holds the audio.")]
LabelColumn = Annotated[str | None, _option("--label-column", "NAME", "The column that holds the label.")]
SpeakerColumn = Annotated[
    str | None, _option("--speaker-column", "NAME", "The column that names the speaker.")
]
