"""`emotone predict`"""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from emotone.cli.options import with_home
from emotone.cli.progress import Progress
from emotone.errors import EmotoneError, notify

if TYPE_CHECKING:
    from emotone.annotations.rows import Rows
    from emotone.annotations.span_sources import SpanSource
    from emotone.cli.destinations import Screen
    from emotone.inference import Recognizer
    from emotone.results import Outcome

PIPE = "-"
PICTURES = (".png", ".svg", ".pdf", ".jpg")
MANIFESTS = (".csv", ".tsv", ".jsonl", ".xlsx")
CONVERSATIONS, RUNNING = "Conversations", "How it runs"

Format = Literal["table", "jsonl", "csv", "tsv"]
Channels = Literal["mix", "split"]
ARCHIVES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    "": "jsonl",
}
Predict = Callable[..., Generator["Outcome", None, None]]


def predict(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Recordings, folders, a manifest, or - for a pipe.")
    ],
    model: Annotated[
        str | None,
        typer.Option(help="A bundled name (see `emotone models`), a folder, an ONNX file or a Hub id."),
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="A table, unless --output implies another.")
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="A,B", help="Choose only between these.")] = None,
    min_score: Annotated[
        float, typer.Option(metavar="P", help="Label an emotion with a lower score as unsure.")
    ] = 0,
    timeline: Annotated[bool, typer.Option("--timeline", help="Also give each segment.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw one recording.", callback=with_home)
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=".csv, .tsv or .jsonl, which resume; or .json, .srt, .vtt, .TextGrid or Audacity's .txt.",
            callback=with_home,
        ),
    ] = None,
    channels: Annotated[
        Channels, typer.Option(help="Split scores each side of a call.", rich_help_panel=CONVERSATIONS)
    ] = "mix",
    spans: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Score the lines or turns in an RTTM, SRT, VTT, JSON, TextGrid or table, or a folder.",
            callback=with_home,
            rich_help_panel=CONVERSATIONS,
        ),
    ] = None,
    summary: Annotated[
        bool,
        typer.Option(
            "--summary",
            help="With spans, give each speaker and not each line.",
            rich_help_panel=CONVERSATIONS,
        ),
    ] = False,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[WHO=]AUDIO",
            help="The speaker's ordinary speech, or a stored baseline. Repeat it for each speaker.",
            rich_help_panel=CONVERSATIONS,
        ),
    ] = None,
    no_baseline: Annotated[
        bool,
        typer.Option(
            "--no-baseline", help="Do not learn each speaker's ordinary voice.", rich_help_panel=CONVERSATIONS
        ),
    ] = False,
    encoding: Annotated[
        Literal["pcm16", "mulaw", "alaw"] | None,
        typer.Option(help="Read the pipe as mono samples with no header.", rich_help_panel=RUNNING),
    ] = None,
    rate: Annotated[
        int | None,
        typer.Option(
            metavar="HZ", help="Their rate; 8000 for mulaw and alaw unless given.", rich_help_panel=RUNNING
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most cores to use.", rich_help_panel=RUNNING)
    ] = None,
    device: Annotated[
        str, typer.Option(help="cpu, or a torch device such as cuda.", rich_help_panel=RUNNING)
    ] = "cpu",
    int8: Annotated[
        bool, typer.Option("--int8", help="Run with 8-bit weights.", rich_help_panel=RUNNING)
    ] = False,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Run a model on torch in bfloat16.", rich_help_panel=RUNNING)
    ] = False,
) -> None:
    """Tell the emotion in recordings."""
    from emotone.annotations.rows import FORMATS
    from emotone.checkpoint import DEFAULT_MODEL
    from emotone.cli.archive import Archive
    from emotone.cli.destinations import AnnotationFiles, JsonArray, Screen
    from emotone.cli.workers import FEWEST_FILES, predict_in_processes
    from emotone.inference import Recognizer

    form, kind = _output_kind(form, output)
    model = DEFAULT_MODEL if model is None else model
    files, bad_folders, lines = _list_inputs(paths, spans, output)
    _check(files, plot, output)
    if summary and (timeline or not lines):
        raise EmotoneError("--summary replaces the lines of --spans. Add --spans, and leave out --timeline.")
    if baseline and no_baseline:
        raise EmotoneError("--baseline and --no-baseline contradict each other. Leave one out.")
    pipe = _open_pipe(files, encoding, rate)
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or torch's idle threads spin, at others' cost
    opener = partial(
        Recognizer, model, device=device, int8=int8, bfloat16=bfloat16, labels=labels, min_score=min_score
    )
    recognizer = opener(jobs)
    baselines: Any = False if no_baseline else _baselines(recognizer, baseline or [])
    timeline = timeline or (bool(lines) and not summary)
    rows = FORMATS[form](
        recognizer.labels,
        timeline,
        channels == "split",
        bool(lines),
        bool(min_score or lines),
        recognizer.ratings,
    )
    options: dict[str, Any] = {
        "channels": channels,
        "spans": lines,
        "baseline": baselines,
        "timeline": rows.needs_segments,
    }
    each: Predict = partial(recognizer.predict_each, **options)
    screen, counts = Screen(rows), Counter[str]()
    destination: Screen | Archive | JsonArray | AnnotationFiles = screen
    if output and kind == "archive":
        identity = recognizer.identity | {"precision": recognizer.precision}
        settings = {"baseline": baselines, "min_score": min_score, "spans": bool(lines)}
        destination = Archive(output, rows, {"name": model, "identity": identity | settings}, lines)
    elif output:
        destination = JsonArray(output, rows) if kind == "array" else AnnotationFiles(output)

    def report(file: str, outcome: "Outcome") -> None:
        if isinstance(outcome, EmotoneError):
            notify(f"error: {outcome}")
        elif plot:
            _save_plot(plot, recognizer, file, outcome)
        counts["failed" if isinstance(outcome, EmotoneError) else "scored"] += 1

    with destination.resume(files) as waiting:
        if isinstance(destination, Archive) and destination.replaced:
            notify(
                f"{destination.replaced:,} of the files, or their rows, have changed since they were scored. "
                f"Their old rows are now in {destination.replaced_rows}."
            )
        for folder, error in bad_folders.items():
            if not isinstance(destination, Archive):
                destination.write(folder, error)
            report(folder, error)
        if pipe:
            report(PIPE, _follow_pipe(each, pipe, screen, rows))
        elif len(waiting) >= FEWEST_FILES and _gains_from_processes(recognizer):
            shared = partial(
                predict_in_processes, partial(opener(1).predict_each, **options), recognizer.threads
            )
            _score_files(shared, waiting, destination.write, report)
        else:
            _score_files(each, waiting, destination.write, report)
    if plot and files and not waiting:  # its rows were already in the archive
        (found,) = each(files)
        _save_plot(plot, recognizer, files[0], found)
    if output:
        done = f", {destination.done:,} already done" if isinstance(destination, Archive) else ""
        notify(
            f"{counts['scored']:,} scored, {counts['failed']:,} failed{done}. The results are in {output}."
        )
    if counts["failed"]:
        raise typer.Exit(1)


def _output_kind(form: Format | None, output: Path | None) -> tuple[Format, str]:
    """The format of the rows, and what `--output` is: an archive, an array, or annotations."""
    from emotone.annotations.writers import WRITERS
    from emotone.cli.destinations import NAME

    if output is None:
        return form or "table", ""
    if NAME in str(output) and (form or output.suffix.lower() not in WRITERS):
        raise EmotoneError(
            f"{output}: {NAME} is for subtitles, TextGrids and labels. Rows all go to one file: name it."
        )
    if form == "table":
        raise EmotoneError("--output takes jsonl or csv, which can be resumed. Redirect a table with >.")
    if form := form or ARCHIVES.get(suffix := output.suffix.lower()):
        return form, "archive"
    if suffix != ".json" and suffix not in WRITERS:
        raise EmotoneError(
            f"{output}: --output does not write {output.suffix} files. End the name in .csv, .tsv, .jsonl, "
            ".json, .srt, .vtt, .TextGrid, or .txt for Audacity; or keep it and add --format csv or jsonl."
        )
    return "jsonl", "array" if suffix == ".json" else "annotations"


def _list_inputs(
    paths: list[str], spans: Path | None, output: Path | None
) -> tuple[list[str], dict[str, EmotoneError], "SpanSource | None"]:
    """The recordings, the folders that have none, and the spans to score."""
    from emotone.annotations.span_sources import SpanSource
    from emotone.annotations.spans import read_table

    if not (
        manifests := [
            path for path in paths if Path(path).suffix.lower() in MANIFESTS and Path(path).is_file()
        ]
    ):
        files, bad_folders = _list_files(paths, output)
        return files, bad_folders, SpanSource(spans, len(files) > 1) if spans else None
    if len(paths) > 1:
        raise EmotoneError(f"{manifests[0]} is a manifest, which lists the recordings itself. Give it alone.")
    if not (listed := read_table(Path(manifests[0]), "audio")):
        raise EmotoneError(f"{manifests[0]} lists no recordings. Add a row for each.")
    files = list(dict.fromkeys(str(span.recording) for span in listed))
    if not any(span.start or span.end is not None or span.channel for span in listed):
        return files, {}, SpanSource(spans, len(files) > 1) if spans else None
    if spans:
        raise EmotoneError(f"{manifests[0]} has spans of its own. Leave out --spans.")
    return files, {}, SpanSource(listed, several=len(files) > 1)


def _baselines(recognizer: "Recognizer", given: list[str]) -> Any:
    """`AUDIO` is for every speaker, and `WHO=AUDIO` for one speaker or channel."""
    from emotone.annotations.sheets import read_text
    from emotone.inference.baseline import listed

    by_name: dict[str | None, list[str]] = {}
    for text in given:
        who, _, path = text.partition("=")
        name, path = (who, path) if path and not os.path.lexists(text) else (None, text)
        by_name.setdefault(name, []).append(str(with_home(Path(path))))
    if None in by_name and len(by_name) > 1:
        raise EmotoneError("Give every --baseline as WHO=AUDIO, or none of them.")
    found = {}
    for name, paths in by_name.items():
        if len(paths) > 1 or not paths[0].lower().endswith(".json"):
            found[name] = recognizer.baseline(_list_files(paths, None)[0])
            continue
        text = read_text(Path(paths[0]))
        try:
            listed(stored := json.loads(text))
        except (ValueError, EmotoneError) as error:
            raise EmotoneError(
                f"{paths[0]} is not a stored baseline. Give audio, or store it again."
            ) from error
        found[name] = stored
    return found.get(None, found) if found else None


def _open_pipe(files: list[str], encoding: Any, rate: int | None) -> Any:
    from emotone.audio.raw import RawPipe

    if (encoding or rate) and not (encoding and files == [PIPE]):
        raise EmotoneError("--encoding and --rate describe a pipe with no header. Give - and an --encoding.")
    if encoding == "pcm16" and not rate:
        raise EmotoneError("Raw pcm16 does not say its rate. Add it, as in --rate 16000.")
    if files != [PIPE]:
        return None
    return RawPipe(sys.stdin.buffer, encoding, rate or 8000) if encoding else sys.stdin.buffer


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
            notify(f"Files in {path} skipped as not audio: {len(others):,}, such as {others[0]}")
        if not recordings:
            bad_folders[path] = EmotoneError(
                f"{path}: there are no recordings in this folder. Check the path."
            )
    return files, bad_folders


def _check(files: list[str], plot: Path | None, output: Path | None) -> None:
    if PIPE in files and (len(files) > 1 or plot or output):
        raise EmotoneError("A pipe (-) is read once, and alone. Leave out other paths, --plot and --output.")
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


def _gains_from_processes(recognizer: "Recognizer") -> bool:
    """Beside a large model decoding is little, and each process would hold a copy of the model."""
    from emotone.inference.engines import OnnxEngine

    engine = recognizer.scorer.engine
    return recognizer.threads > 1 and isinstance(engine, OnnxEngine) and not engine.is_large


def _score_files(
    each: Predict, files: list[str], write: Callable[[str, "Outcome"], None], report: Callable[..., None]
) -> None:
    with closing(Progress(len(files))) as progress:
        outcomes = each(
            files, on_block=lambda recording: progress.reading(recording.path, recording.fraction_read)
        )
        with closing(outcomes):
            for file, outcome in zip(files, outcomes, strict=True):
                write(file, outcome)
                progress.finished(file)
                report(file, outcome)


def _follow_pipe(each: Predict, pipe: Any, screen: "Screen", rows: "Rows") -> "Outcome":
    """With --timeline each segment is written as soon as it is final; the overall row comes at the end."""
    is_live = rows.timeline and not rows.spans
    show = (lambda channel, segment: screen.show(rows.segment(PIPE, channel, segment))) if is_live else None
    (outcome,) = each([pipe], on_segment=show)
    screen.show((rows.after_segments if is_live else rows.outcome)(PIPE, outcome))
    return outcome


def _save_plot(plot: Path, recognizer: "Recognizer", file: str, predictions: Any) -> None:
    from emotone.apps.pictures import draw_recording
    from emotone.files import atomic

    with atomic(plot) as draft:
        draw_recording(recognizer, file, predictions).savefig(draft, dpi=120)
