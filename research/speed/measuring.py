"""Clocks, cores and memory."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from emotone.errors import EmotoneError

EMOTONE = (sys.executable, "-c", "from emotone.cli import main; main()")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
SHORTEST_TURN = 0.05

Work = Callable[[], object]


@dataclass(frozen=True)
class Setting:
    model: str
    hybrid: str
    scratch: Path
    quick: bool
    speech: Path | None = None

    def size(self, full: int, least: int = 1) -> int:
        return least if self.quick else full


@dataclass
class Timing:
    """The `ratio` is theirs over ours if `kind` is `faster`, and the reverse if it is `within`."""

    work: str
    ours: float
    against: str
    theirs: float
    kind: Literal["faster", "within"] = "faster"
    unit: Literal["s", "MB"] = "s"
    ratio: float = field(init=False)

    def __post_init__(self) -> None:
        self.ratio = self.theirs / self.ours if self.kind == "faster" else self.ours / self.theirs


def use_cores(wanted: int) -> int:
    """Limit this process and its children, and say how many cores that left."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:wanted])
    cores = min(wanted, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else wanted)
    os.environ |= dict.fromkeys(THREAD_VARIABLES, str(cores))
    return cores


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(rounds: int, **works: Work) -> dict[str, float]:
    """Each work's median time, after one call to warm up. They take turns, so drift touches all alike."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for work in works.values():
        work()
    for _ in range(rounds):
        for name, work in works.items():
            ends = time.perf_counter() + SHORTEST_TURN
            times[name].append(seconds(work))
            while time.perf_counter() < ends:
                times[name].append(seconds(work))
    return {name: statistics.median(taken) for name, taken in times.items()}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run_process(*command: object) -> Cost:
    """A whole process's time, and its and its children's memory at the highest of ten readings a second."""
    started, finished, peaks = time.perf_counter(), threading.Event(), [0]
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )

    def watch() -> None:
        watched = psutil.Process(process.pid)
        while not finished.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                peaks.append(sum(each.memory_info().rss for each in (watched, *watched.children())))

    threading.Thread(target=watch, daemon=True).start()
    _, messages = process.communicate()
    finished.set()
    if process.returncode:
        raise EmotoneError(f"{' '.join(map(str, command))} failed:\n{messages[-2000:]}")
    return Cost(time.perf_counter() - started, max(peaks) / 1e6)


def scaling_rows(work: str, large: Cost, smaller: str, small: Cost) -> list[Timing]:
    """For ten times the input."""
    return [
        Timing(work, large.seconds, smaller, small.seconds, "within"),
        Timing(f"{work}: memory", large.megabytes, smaller, small.megabytes, "within", "MB"),
    ]
