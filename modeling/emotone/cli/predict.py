"""`emotone predict`"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from emotone.cli.options import with_home
from emotone.cli.progress import Progress
from emotone.errors import EmotoneError
from emotone.text import printable

if TYPE_CHECKING:
    from emotone.annotations.rows import Rows
    from emotone.cli.archive import Archive
    from emotone.inference import Recognizer
    from emotone.results import Outcome

PIPE = "-"
PICTURES = (".png", ".svg", ".pdf", ".jpg")

Format = Literal["table", "jsonl", "csv"]
Channels = Literal["mix", "split"]
ENDINGS: dict[str, Format] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", "": "jsonl"}


def predict(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Recordings, folders, or - for a pipe.")
    ],
    model: Annotated[
        str | None, typer.Option(help="A bundled name (see `emotone models`), a folder or a Hub id.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="A table, unless --output implies another.")
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="A,B", help="Choose only between these.")] = None,
    timeline: Annotated[bool, typer.Option("--timeline", help="Also give each segment.")] = False,
    channels: Annotated[Channels, typer.Option(help="Split scores each side of a call.")] = "mix",
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw one recording.", callback=with_home)
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write rows here; resumes.", callback=with_home)
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most cores to use.")] = None,
    device: Annotated[str, typer.Option(help="cpu, or a torch device such as cuda.")] = "cpu",
    int8: Annotated[bool, typer.Option("--int8", help="Run the hybrid with 8-bit weights.")] = False,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Run a model on torch in bfloat16.")] = False,
) -> None:
    """Tell the emotion in recordings."""
    from emotone.annotations.rows import FORMATS
    from emotone.checkpoint import DEFAULT_MODEL
    from emotone.inference import Recognizer

    form, model = form or _implied_format(output), DEFAULT_MODEL if model is None else model
    files, bad_folders = _list_files(paths, output)
    _check(files, form, plot, output)
    recognizer = Recognizer(model, jobs, device=device, int8=int8, bfloat16=bfloat16, labels=labels)
    rows = FORMATS[form](recognizer.labels, timeline, channels == "split")
    archive = _open_archive(output, rows, recognizer, model) if output else None
    show, counts = _open_screen(rows), Counter[str]()

    def write(file: str, outcome: "Outcome") -> None:
        if archive:
            archive.write(file, outcome)
        else:
            show(rows.outcome(file, outcome))

    def report(file: str, outcome: "Outcome") -> None:
        if isinstance(outcome, EmotoneError):
            _say(f"error: {outcome}")
        elif plot:
            _save_plot(plot, recognizer, file, outcome)
        counts["failed" if isinstance(outcome, EmotoneError) else "scored"] += 1

    with archive.resume(files) if archive else nullcontext(files) as waiting:
        if archive and archive.replaced:
            _say(
                f"{archive.replaced:,} of the files, or their rows, have changed since they were scored. "
                f"Their old rows are now in {archive.replaced_rows}."
            )
        for folder, error in bad_folders.items():
            if not archive:
                write(folder, error)
            report(folder, error)
        if files == [PIPE]:
            _follow_pipe(recognizer, rows, show, report)
        else:
            _score_files(recognizer, rows, waiting, write, report)
    if plot and files and not waiting:  # its rows were already in the archive
        found = recognizer.predict(files[0], channels=channels)
        _save_plot(plot, recognizer, files[0], found if rows.split else [found])
    if archive:
        _say(
            f"{counts['scored']:,} scored, {counts['failed']:,} failed, {archive.done:,} already done. "
            f"The rows are in {output}."
        )
    if counts["failed"]:
        raise typer.Exit(1)


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _implied_format(output: Path | None) -> Format:
    if output is None:
        return "table"
    if (form := ENDINGS.get(output.suffix.lower())) is None:
        raise EmotoneError(
            f"{output}: --output writes CSV or JSON lines, and not {output.suffix} files. End the name in "
            ".csv or .jsonl, or keep it and add --format csv or --format jsonl."
        )
    return form


def _list_files(paths: list[str], output: Path | None) -> tuple[list[str], dict[str, EmotoneError]]:
    from emotone.audio.inputs import search_folder

    files: list[str] = []
    bad_folders = {}
    for path in paths:
        if path == PIPE or not os.path.isdir(path):  # noqa: PTH112 (Path's raises on a bad name)
            files.append(path)
            continue
        recordings, others = search_folder(path, list_unreadable=True)
        files += map(str, recordings)
        if others := [file for file in others if not (output and file.name.startswith(output.name))]:
            _say(f"Files in {path} skipped as not audio: {len(others):,}, such as {others[0]}")
        if not recordings:
            bad_folders[path] = EmotoneError(
                f"{path}: there are no recordings in this folder. Check the path."
            )
    return files, bad_folders


def _check(files: list[str], form: Format, plot: Path | None, output: Path | None) -> None:
    if PIPE in files and (len(files) > 1 or plot or output):
        raise EmotoneError("A pipe (-) is read once, and alone. Leave out other paths, --plot and --output.")
    if output and form == "table":
        raise EmotoneError("--output takes jsonl or csv, which can be resumed. Redirect a table with >.")
    if plot:
        _check_plot(files, plot)


def _check_plot(files: list[str], plot: Path) -> None:
    if len(files) > 1:
        raise EmotoneError(f"--plot draws one recording, and {len(files)} were given. Give one.")
    if files and Path(files[0]).is_fifo():
        raise EmotoneError(f"{files[0]} is a pipe, and --plot reads a recording twice. Save it as a file.")
    if plot.suffix.lower() not in PICTURES:
        raise EmotoneError(
            f"{plot}: the kind of picture is not known. End its name in {', '.join(PICTURES)}."
        )
    if plot.exists():
        raise EmotoneError(f"{plot} already exists. Choose another name, or delete it.")
    import emotone.apps.pictures  # noqa: F401 (a missing extra is told before an hour is scored)


def _open_screen(rows: "Rows") -> Callable[[str], None]:
    header = [rows.header()]

    def show(text: str) -> None:
        if text:
            print(header.pop() if header else "", text, sep="", end="", flush=True)

    return show


def _open_archive(output: Path, rows: "Rows", recognizer: "Recognizer", name: str) -> "Archive":
    from emotone.checkpoint import graph_metadata
    from emotone.cli.archive import Archive

    identity = graph_metadata(recognizer.folder) | {"precision": recognizer.precision}
    return Archive(output, rows, {"name": name, "identity": identity})


def _score_files(
    recognizer: "Recognizer",
    rows: "Rows",
    files: list[str],
    write: Callable[[str, "Outcome"], None],
    report: Callable[..., None],
) -> None:
    with closing(Progress(len(files))) as progress:
        outcomes = recognizer.predict_each(
            files,
            channels="split" if rows.split else "mix",
            timeline=rows.timeline,
            on_block=lambda recording: progress.reading(recording.path, recording.fraction_read),
        )
        with closing(outcomes):
            for file, outcome in zip(files, outcomes, strict=True):
                write(file, outcome)
                progress.finished(file)
                report(file, outcome)


def _follow_pipe(
    recognizer: "Recognizer", rows: "Rows", show: Callable[[str], None], report: Callable[..., None]
) -> None:
    """With --timeline each segment is written as soon as it is final; the overall row comes at the end."""
    (outcome,) = recognizer.predict_each(
        [sys.stdin.buffer],
        channels="split" if rows.split else "mix",
        timeline=rows.timeline,
        on_segment=(lambda channel, segment: show(rows.segment(PIPE, channel, segment)))
        if rows.timeline
        else None,
    )
    show(rows.after_segments(PIPE, outcome))
    report(PIPE, outcome)


def _save_plot(plot: Path, recognizer: "Recognizer", file: str, predictions: Any) -> None:
    from emotone.apps.pictures import draw_recording
    from emotone.files import atomic

    with atomic(plot) as draft:
        draw_recording(recognizer, file, predictions).savefig(draft, dpi=120)
