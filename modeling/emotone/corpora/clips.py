"""One labelled piece of audio: what every corpus, folder and manifest is read into."""

from dataclasses import dataclass, field

OWN = "own"  # the corpus of a user's clips
Span = tuple[float | None, float | None, int | None]  # start, end, channel; None means whole


@dataclass(frozen=True)
class Clip:
    id: str
    corpus: str
    path: str
    label: str
    speaker: str | None = None
    sex: str | None = None
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    split: str = "train"
    origin: str = field(default="", compare=False)  # the row of a manifest, for messages
