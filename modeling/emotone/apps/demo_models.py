"""The models that the demo offers: what each is for, and fetching a hybrid without holding up the page."""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from functools import cache

from emotone.checkpoint import locate, needs_assembly, read_config
from emotone.errors import some
from emotone.inference import Recognizer
from emotone.labels import NO_VOICE

PURPOSES = {
    "compact": "speech; fast",
    "seteab-r4": "speech; smallest",
    "hybrid": "speech; most accurate, slow",
    "seteab-r4-bursts": "laughs, sighs; fast",
    "hybrid-bursts": "laughs, sighs; slow",
}
DOWNLOAD_SIZES = {"hybrid": "0.6 GB", "hybrid-bursts": "0.3 GB"}
# A thread could not be stopped in the middle of a file. SIGTERM is an interrupt, which leaves no draft.
FETCH = """
import signal, sys
from emotone import EmotoneError, checkpoint_path
signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.stderr.isatty = lambda: True  # or tqdm would draw no bar
try:
    checkpoint_path(sys.argv[1])
except EmotoneError as error:
    sys.exit(" ".join(str(error).split()))
"""
SECONDS_TO_STOP = 3
PROGRESS_BAR = re.compile(r"(.*?)(\d+)%\|")


class BackboneDownload:
    """A process that fetches and assembles one model. `latest` is its last message, and `done` its bar's."""

    def __init__(self, model: str) -> None:
        self.model, self.latest, self.cancelled, self.started = model, "", False, time.monotonic()
        self.done: float | None = None
        self.process = subprocess.Popen(
            [sys.executable, "-c", FETCH, model], stderr=subprocess.PIPE, text=True, errors="replace"
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self.process:
            for line in self.process.stderr or ():
                if bar := PROGRESS_BAR.match(line):
                    self.latest, self.done = bar[1].strip(": ") or self.latest, int(bar[2]) / 100
                elif line.strip():
                    self.latest, self.done = line.strip(), None

    def is_running(self, wait: float = 0) -> bool:
        self._reader.join(wait)
        return self._reader.is_alive()

    def cancel(self) -> None:
        self.cancelled = True
        self.process.terminate()
        if self.is_running(SECONDS_TO_STOP):
            self.process.kill()


class DemoModels:
    """Shared by all tabs. A wrong name fails here, before there is a page."""

    def __init__(self, names: Sequence[str]) -> None:
        self._folders = {name: locate(name) for name in names}
        self.choices = [(f"{name}: {self._purpose(name)}", name) for name in names]
        self.open = cache(Recognizer)
        self._download: BackboneDownload | None = None
        self._starting = threading.Lock()

    def _purpose(self, name: str) -> str:
        labels = [label for label in read_config(self._folders[name])["labels"] if label != NO_VOICE]
        return PURPOSES.get(name) or f"says {some(labels, 4)}"

    def download_notice(self, name: str) -> str:
        """Empty if the model is ready."""
        if not needs_assembly(self._folders[name]):
            return ""
        size = f"about {DOWNLOAD_SIZES[name]}" if name in DOWNLOAD_SIZES else "perhaps several gigabytes"
        return (
            f"Before its first use, {name} must download its pretrained parts from the Hugging Face Hub: "
            f"{size}. They are kept for next time, and no recording is sent."
        )

    def download(self, name: str) -> BackboneDownload:
        """One runs at a time, so this may be one that another tab began."""
        with self._starting:
            if not (self._download and self._download.is_running()):
                self._download = BackboneDownload(name)
            return self._download

    def cancel_download(self) -> None:
        if self._download:
            self._download.cancel()
