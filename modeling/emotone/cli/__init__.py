"""The `emotone` command. Each command is the function NAME in the module `cli/NAME.py`."""

import atexit
import gc
import io
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from emotone.errors import EmotoneError
from emotone.text import printable

COMMANDS: list[str] = [
    "predict",
    "adapt",
    "evaluate",
    "compare",
    "models",
    "train",
    "export",
    "publish",
    "serve",
    "demo",
]


def build_app(commands: list[Callable[..., None]]) -> typer.Typer:
    built = typer.Typer(
        help="Tells the emotion in a voice.",
        no_args_is_help=len(commands) > 1,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in commands:
        built.command()(command)
    return built


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"emotone {version('emotone')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Tells the emotion in a voice."""


def app_of(names: list[str]) -> typer.Typer:
    built = build_app([getattr(import_module(f"emotone.cli.{name}"), name) for name in names])
    built.callback()(_options)
    return built


def main() -> None:
    # Typer prepares the options of every command that it is given, which takes longer than scoring a clip.
    _launch(app_of([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS))


def run(command: Callable[..., None]) -> None:
    """Run one command as a script of its own, with the same handling of errors."""
    _launch(build_app([command]))


def _launch(application: typer.Typer) -> None:
    """Typer already ends quietly on Ctrl-C and on a closed pipe."""
    atexit.register(gc.freeze)  # or Python's last collections take a fifth of a short command's time
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in its code page, which lacks most of the world's letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        application()
    except EmotoneError as error:
        sys.exit(f"error: {printable(str(error), keep_lines=True)}")
    except OSError as error:
        sys.exit(f"error: {printable(str(error))}. Check the path, its permissions and the free space.")


app = app_of(COMMANDS)
