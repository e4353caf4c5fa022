"""How much the server takes on, and how it says no."""

from dataclasses import dataclass

from emotone.errors import EmotoneError

UPLOADS_HELD = 8  # the memory for all uploads together, as so many of the largest
MOST_UPLOADED_SPANS = 10_000
LONGEST_BASELINE_SECONDS = 60
LARGEST_MESSAGE_BYTES = 2**20


@dataclass(frozen=True)
class Limits:
    upload_megabytes: int = 64
    audio_seconds: int = 3600
    queue: int = 64  # requests that have arrived whole and are not yet answered
    streams: int = 128
    connections: int = 512
    stall_seconds: float = 10  # for a client to send its headers or more of its upload, or to read
    upload_seconds: float = 300
    idle_stream_seconds: float = 60


class Refusal(EmotoneError):
    """An error with an HTTP status of its own. Any other `EmotoneError` is a 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def busy(cause: str) -> Refusal:
    return Refusal(503, f"The server {cause}. Try again in a moment.")
