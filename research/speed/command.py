"""The list of cases, and running each in a process of its own with a fixed number of cores."""

import json
import os
import platform
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from emotone.errors import EmotoneError
from emotone.files import atomic
from research.speed.measuring import Setting, Timing, use_cores
from research.speed.report import markdown


class Case(NamedTuple):
    module: str
    cores: int
    by_default: bool = True


CASES = {
    "clip": Case("clips", 1),
    "hybrid": Case("clips", 1),
    "batches": Case("interfaces", 1),
    "lengths": Case("interfaces", 1),
    "threads": Case("interfaces", 2),
    "startup": Case("files", 2),
    "files": Case("files", 2),
    "epoch": Case("training", 1),
    "cache": Case("training", 1, by_default=False),
    "adapt": Case("training", 2, by_default=False),
    "archive": Case("files", 2, by_default=False),
    "hour": Case("files", 2, by_default=False),
    "conversation": Case("files", 2, by_default=False),
    "hybrid_files": Case("files", 2, by_default=False),
    "commands": Case("training", 2, by_default=False),
    "server": Case("serving", 2, by_default=False),
    "server_minute": Case("serving", 2, by_default=False),
    "gpu": Case("accelerator", 4, by_default=False),
}
LIBRARIES = ("emotone", "numpy", "onnxruntime", "torch", "transformers", "av")
FURTHER = ", ".join(name for name, case in CASES.items() if not case.by_default)


def benchmark(
    cases: Annotated[
        list[str] | None,
        typer.Argument(
            help=f"Of {', '.join(CASES)}; or all. By default, all but {FURTHER}.", show_default=False
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(help="A folder for CASE.json and speed.md. A case run again replaces its file."),
    ] = None,
    model: Annotated[str, typer.Option(help="The SETEAB to time.")] = "seteab-r4",
    hybrid: Annotated[str, typer.Option(help="The hybrid to time.")] = "hybrid",
    speech: Annotated[
        Path | None, typer.Option(help="A folder of real speech. The example recording, by default.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Small inputs, timed once: a test, not a figure.")
    ] = False,
) -> None:
    """Each figure is a ratio of two times taken side by side, on the same cores."""
    names = (
        [n for n in CASES if n != "gpu"]
        if cases == ["all"]
        else cases or [n for n, case in CASES.items() if case.by_default]
    )
    if unknown := [name for name in names if name not in CASES]:
        raise EmotoneError(f"There is no case named {unknown[0]!r}. Choose from: {', '.join(CASES)}.")
    results = []
    for name in names:
        print(f"{name}...", file=sys.stderr)
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            cores, rows = fresh.submit(
                run_case, name, Setting(model, hybrid, Path(scratch), quick, speech)
            ).result()
        about = {
            "cores": cores,
            "quick": quick,
            "speech": speech and speech.name,
            "seconds": round(time.perf_counter() - started),
        }
        results.append({"case": name, **about, "machine": machine(), "rows": [asdict(row) for row in rows]})
        if output:
            write(output / f"{name}.json", json.dumps(results[-1], indent=1) + "\n")
            saved = [file for case in CASES if (file := output / f"{case}.json").exists()]
            write(output / "speed.md", markdown([json.loads(file.read_bytes()) for file in saved]))
    print(markdown(results), end="")


def run_case(name: str, setting: Setting) -> tuple[int, list[Timing]]:
    """Cores are fixed before numpy or torch is imported, since they size their pools then."""
    cores = use_cores(CASES[name].cores)
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a Trainer prints, and the table is the only output
    if setting.speech:
        import_module("research.speed.material").speech_folder = setting.speech
    return cores, list(getattr(import_module(f"research.speed.{CASES[name].module}"), name)(setting))


def machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    versions = {library: version(library) for library in LIBRARIES}
    return {"processor": next(names, platform.machine()), "python": platform.python_version(), **versions}


def write(file: Path, text: str) -> None:
    with atomic(file) as draft:
        draft.write_text(text, encoding="utf-8")
