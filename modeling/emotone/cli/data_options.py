"""The options that train, adapt, evaluate and compare share. DATA's are `DataSource`'s fields, in order."""

from pathlib import Path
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

RunOutput = Annotated[
    Path, typer.Option(help="The run's folder. Give it again to resume a run that stopped.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe, such as epochs=10."),
]
