"""python -m research.robustness MODEL --data ROOT --output DIR"""

from pathlib import Path
from typing import Annotated

import typer

from emotone.cli import run
from emotone.cli.options import failing_if_unreadable, with_home
from emotone.errors import needs_extra


def robustness(
    model: Annotated[
        str, typer.Argument(help="A bundled name, a folder, or any audio classifier on the Hub.")
    ],
    data: Annotated[
        Path,
        typer.Option(metavar="ROOT", help="Holds a folder for each corpus, by its name.", callback=with_home),
    ],
    output: Annotated[
        Path,
        typer.Option(help="A folder for the results. Repeat the command to resume.", callback=with_home),
    ],
    limit: Annotated[
        int | None, typer.Option(min=4, help="Score at most this many clips of each set.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses those clips, the noises and the sounds.")] = 0,
    validation: Annotated[
        bool, typer.Option("--validation", help="Read no test clip, so that the result may choose a model.")
    ] = False,
    device: Annotated[str, typer.Option(help="cpu, or a torch device such as cuda.")] = "cpu",
    int8: Annotated[bool, typer.Option("--int8", help="Score the hybrid with 8-bit weights.")] = False,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Run a model on torch in bfloat16.")] = False,
) -> None:
    """Score a model on unseen corpora, ordinary speech, poor channels and sounds with no voice."""
    with needs_extra("train", "The robustness benchmark"):
        from emotone.evaluation.classifier import Classifier
        from emotone.publishing.card_results import robustness_markdown
        from research.robustness.measuring import measure_robustness

    with failing_if_unreadable():
        classifier = Classifier(model, device, int8, bfloat16)
        result = measure_robustness(
            classifier, data, output, limit, seed, "validation" if validation else "test"
        )
        print(robustness_markdown(result), end="")


if __name__ == "__main__":
    run(robustness)
