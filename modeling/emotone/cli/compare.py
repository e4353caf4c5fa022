"""`emotone compare`."""

from pathlib import Path
from typing import Annotated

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

PROTOCOL_HELP = "speakers, leave-one-speaker-out, stratified, emobox, cross-corpus or emobox-cross-corpus."


def compare(
    recipes: Annotated[
        list[str],
        typer.Argument(metavar="RECIPE... [KEY=VALUE]...", help="Recipes, and overrides for them all."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            help="A folder for the runs and tables. Repeat the command to resume.", callback=with_home
        ),
    ],
    data: Data = None,
    corpus: Corpus = None,
    audio_column: AudioColumn = None,
    label_column: LabelColumn = None,
    speaker_column: SpeakerColumn = None,
    rating_columns: RatingColumns = None,
    protocol: Annotated[str, typer.Option(help=PROTOCOL_HELP)] = "speakers",
    folds: Annotated[int, typer.Option(min=2, help="How many folds by speaker.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the folds. A recipe has its own seed.")] = 0,
    lists: Annotated[
        Path | None, typer.Option(help="A clone of EmoBox. Otherwise it is downloaded.", callback=with_home)
    ] = None,
    split: Annotated[
        str, typer.Option(help="test; or validation, to choose a recipe without the test.")
    ] = "test",
    clips: Annotated[
        str,
        typer.Option(metavar="N,N", help="Train on these numbers of clips, and plot accuracy against them."),
    ] = "",
) -> None:
    """Train several recipes on the same folds, and compare them."""
    overrides = [each for each in recipes if "=" in each and not Path(each).is_file()]
    names = [each for each in recipes if each not in overrides]
    sizes = clips.replace(",", " ").split()
    if not names:
        raise EmotoneError("Name at least one recipe, such as seteab-r4.")
    if not all(size.isdecimal() for size in sizes):
        raise EmotoneError(f"--clips is {clips!r}. Give whole numbers with commas, such as 20,50,100.")
    if split not in ("test", "validation") or (sizes and split != "test"):
        raise EmotoneError(f"--split is {split!r}. Give test, or (without --clips) validation.")
    with needs_extra("train", "emotone compare"):
        from emotone import corpora
        from emotone.training import comparison, load_recipe

    loaded = [load_recipe(name, overrides) for name in names]
    source = corpora.DataSource(
        data, corpus, audio_column, label_column, speaker_column, lists, rating_columns
    )
    with failing_if_unreadable():
        parts = corpora.folds(corpora.load_data(source), protocol, count=folds, seed=seed, lists=lists)
        if sizes:
            curve = comparison.accuracy_by_clips(loaded, parts, [int(size) for size in sizes], output, seed)
            print(comparison.curve_markdown(curve), end="")
        else:
            print(comparison.comparison_markdown(comparison.compare(loaded, parts, output, split)), end="")
