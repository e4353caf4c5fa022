"""The options of scripts/reproduce.py."""

from pathlib import Path
from typing import Annotated

import typer

from emotone.cli.options import failing_if_unreadable
from emotone.errors import EmotoneError, needs_extra


def names(listed: str) -> list[str]:
    return listed.replace(",", " ").split()


def reproduce(
    overrides: Annotated[list[str] | None, typer.Argument(help="KEY=VALUE, for every recipe.")] = None,
    data: Annotated[
        Path | None,
        typer.Option(help="Holds a folder for each corpus, and emobox. Without it, only redraws the tables."),
    ] = None,
    tables: Annotated[str, typer.Option(help="Some of 1,2,3,4,cross. All, by default.")] = "",
    corpora: Annotated[
        str, typer.Option(help="Such as cremad,ravdess. All that are there, by default.")
    ] = "",
    models: Annotated[str, typer.Option(help="Recipes, with commas. Each table's own, by default.")] = "",
    output: Annotated[Path, typer.Option(help="For the trained models.")] = Path("runs/reproduce"),
    results: Annotated[
        Path | None, typer.Option(help="For the scores, tables and figure. OUTPUT/results, by default.")
    ] = None,
) -> None:
    """Train what the paper's tables need, and set the results beside the paper's. Repeat it to resume."""
    with needs_extra("train", "Reproducing the paper"):
        from emotone.files import write_text
        from research.paper.figures import read_results
        from research.paper.plot import plot_accuracy_against_cost
        from research.paper.reproduction import plan, run_plan
        from research.paper.tables import paper_tables

    results = results or output / "results"
    if data is None and not results.is_dir():
        raise EmotoneError(f"{results} does not exist. Give the --results of an earlier run, or --data.")
    with failing_if_unreadable():
        if data is not None:
            work = plan(data, names(tables), names(corpora), names(models))
            run_plan(work, data, output, results, overrides or ())
        saved = read_results(results)
        text = paper_tables(saved)
        write_text(results / "seteab-tables.md", text)
        plot_accuracy_against_cost(saved, results / "accuracy-against-cost.png")
        print(text, end="")
