"""How each corpus's files become clips. Most say everything in their names; the rest have a function here."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import av

from emotone.corpora.catalog import Corpus, shared_name
from emotone.corpora.clips import Clip

SEXES = {"f": "female", "m": "male"}
LOOP_SPAN_SECONDS = 4.0

# A layout gets the corpus, its folder, and the audio files found there.
Layout = Callable[[Corpus, Path, list[Path]], Iterator[Clip]]


def by_name(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Corpora whose paths hold the speaker and the label, as the catalog's `pattern` says."""
    pattern = re.compile(f"(?<![^/])(?:{corpus.pattern})$")
    for file in files:
        if not (match := pattern.search(file.as_posix().removesuffix(file.suffix))):
            continue
        fields = match.groupdict()
        if not (label := corpus.assumed_label or corpus.labels.get(fields["label"])):
            continue
        speaker, sex = fields["speaker"], SEXES.get(fields.get("sex", "").lower())
        if corpus.female:
            sex = "female" if speaker in corpus.female else "male"
        name = corpus.renamed.get(match[0], match[0])
        yield Clip(f"{corpus.name}/{name}", corpus.name, str(file), label, speaker, sex)


def sounds(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Sounds without a voice. The kind of sound stands where the speaker would."""
    for clip in by_name(corpus, folder, files):
        yield replace(clip, speaker=str(clip.speaker).lower())


def loops(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Long sounds, cut into spans about as long as an utterance."""
    for clip in sounds(corpus, folder, files):
        try:
            with av.open(clip.path) as container:
                seconds = (container.duration or 0) / av.time_base
        except av.FFmpegError:
            seconds = 0  # left whole, for the survey to report
        # A header's length can exceed the decoded one by a frame or two.
        starts = [index * LOOP_SPAN_SECONDS for index in range(int((seconds - 0.1) / LOOP_SPAN_SECONDS))]
        for start in starts:
            yield replace(clip, id=f"{clip.id}#{start:g}", start=start, end=start + LOOP_SPAN_SECONDS)
        if not starts:
            yield clip


def resd(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """RESD names no speakers, and its two splits share every dialogue: the dialogue stands for the speaker."""
    for listing in [*sorted(folder.rglob("train.csv")), *sorted(folder.rglob("test.csv"))]:
        for row in _rows(listing):
            file = listing.with_suffix("") / row["path"]
            dialogue = file.name.split("_")[0]
            yield Clip(f"resd/{file.stem}", "resd", str(file), shared_name(row["emotion"]), dialogue)


def commonvoice(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    for listing in sorted(folder.rglob("validated.tsv")):
        for row in _rows(listing, delimiter="\t", quoting=csv.QUOTE_NONE):
            file = listing.parent / "clips" / row["path"]
            name = f"commonvoice/{listing.parent.name}/{file.stem}"
            sex = SEXES.get(row["gender"][:1])
            yield Clip(name, "commonvoice", str(file), "neutral", row["client_id"][:16], sex)


def _rows(listing: Path, delimiter: str = ",", quoting: int = csv.QUOTE_MINIMAL) -> list[dict[str, str]]:
    with listing.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter=delimiter, quoting=quoting))


LAYOUTS: dict[str, Layout] = {
    "resd": resd,
    "commonvoice": commonvoice,
    "noise": sounds,
    "ambience": loops,
    "music": loops,
}
