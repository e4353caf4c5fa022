"""Progress on standard error, for a run that turns out to take a while."""

import sys
import threading
import time
from typing import Any

QUIET_SECONDS = 1.0
LOG_SECONDS = 5.0


class Progress:
    """A bar on a terminal, and a line now and then in a log. A short run shows nothing and loads nothing."""

    def __init__(self, total: int) -> None:
        self.total, self.done = total, 0
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (QUIET_SECONDS if self._on_terminal else LOG_SECONDS)
        self._partial: dict[str | None, float] = {}
        self._bar: Any = None
        self._lock = threading.Lock()

    def reading(self, file: str | None, fraction: float) -> None:
        with self._lock:
            self._partial[file] = fraction
            if time.monotonic() >= self._due:
                self._show(self.done + sum(self._partial.values()))

    def finished(self, file: str) -> None:
        with self._lock:
            self._partial.pop(file, None)
            self.done += 1
            if time.monotonic() >= self._due:
                self._show(self.done + sum(self._partial.values()))

    def close(self) -> None:
        with self._lock:
            self._due = float("inf")
            if self._bar:
                self._bar.stop()

    def _show(self, completed: float) -> None:
        counts = f"{self.done:,} of {self.total:,} files"
        if not self._on_terminal:
            self._due = time.monotonic() + LOG_SECONDS
            print(f"{completed / self.total:.0%}, {counts}", file=sys.stderr, flush=True)
            return
        if self._bar is None:
            from rich import console, progress

            screen = console.Console(stderr=True, soft_wrap=True, highlight=False)
            self._bar = progress.Progress(console=screen, transient=True, redirect_stdout=sys.stdout.isatty())
            self._bar.add_task(counts, total=self.total)
            self._bar.start()
        self._due = time.monotonic() + 0.1
        self._bar.update(0, completed=completed, description=counts)
