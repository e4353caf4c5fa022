"""What the commands on labelled data share: their options, and their exit status."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from emotone.errors import EmotoneError


def with_home(path: Path | None) -> Path | None:
    """A shell leaves the `~` of `--output=~/runs` alone, and a folder of that name is perilous to remove."""
    return path and Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on an unknown ~name)


def _no_data_among(overrides: list[str] | None) -> list[str] | None:
    for word in overrides or ():
        if "=" not in word and os.path.exists(word):  # noqa: PTH110 (Path's raises on long names)
            raise EmotoneError(f"{word!r} is not an override. To use its clips, put --data before it.")
    return overrides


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
LabelColumn = Annotated[
    str | None,
    _option("--label-column", "NAME", "The column that holds the label; or columns of votes, with commas."),
]
SpeakerColumn = Annotated[
    str | None, _option("--speaker-column", "NAME", "The column that names the speaker.")
]

RatingColumns = Annotated[
    str | None,
    _option(
        "--rating-columns", "A,B", "Columns of numeric ratings. By default: arousal, valence, dominance."
    ),
]

RunOutput = Annotated[
    Path,
    typer.Option(help="The run's folder. Give it again to resume a run that stopped.", callback=with_home),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Changes to the recipe, such as epochs=10.", callback=_no_data_among
    ),
]


@contextmanager
def failing_if_unreadable(reports: bool = True) -> Iterator[None]:
    """Let the work finish, and then exit with 1 if it left out a file.

    Of several processes only the first `reports`: accelerate stops them all as soon as one fails.
    """
    from emotone.errors import notify, unreadable_files

    with unreadable_files() as problems:
        yield
    if problems and reports:
        notify(
            f"Finished without the files that could not be read ({len(problems)}), such as {min(problems)}"
        )
        raise typer.Exit(1)
