"""`emotone export`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from emotone.cli.options import with_home
from emotone.errors import EmotoneError
from emotone.text import printable


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A bundled name, a folder or a Hub id.")],
    output: Annotated[
        Path, typer.Option("--output", metavar="FILE.onnx", help="The file to write.", callback=with_home)
    ],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise the weights, for a smaller file.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write one ONNX file, waveform to probabilities, and check it against torch."""
    from emotone.checkpoint import CONFIG, PREPROCESSOR, WEIGHTS, checkpoint_path
    from emotone.export import export_onnx

    if output.is_dir():
        raise EmotoneError(
            f"{output} is a folder. Give --output a file name, such as {output / 'model.onnx'}."
        )
    if output.name in (CONFIG, PREPROCESSOR, WEIGHTS) and output.exists():
        raise EmotoneError(f"{output} is part of a checkpoint. Give --output a name that ends in .onnx.")
    if output.exists() and not overwrite:
        raise EmotoneError(f"{output} already exists. Choose another name, or pass --overwrite.")
    difference = export_onnx(checkpoint_path(model), output, int8)
    print(
        f"Wrote {printable(str(output))} ({output.stat().st_size / 1e6:.1f} MB). "
        f"On the probe clips its outputs are within {difference:.1e} of torch's.",
        file=sys.stderr,
    )
