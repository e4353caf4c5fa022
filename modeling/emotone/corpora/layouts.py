"""How each corpus's files become clips. Most say everything in their names; the rest have a function here."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from emotone.annotations.cells import SEXES
from emotone.audio.decoding import stated_seconds
from emotone.corpora.catalog import CORPORA, Corpus
from emotone.corpora.table import Clip
from emotone.errors import EmotoneError
from emotone.labels import shared_name

SPAN_SECONDS = 4.0
SHORTEST_TURN_SECONDS = 1.5
RESTORE = "Restore it from the official download."
VOTES = Path("processedResults", "tabulatedVotes.csv")
MELD_PARTS = {
    "train": ("train", "train_splits"),
    "dev": ("validation", "dev_splits_complete"),
    "test": ("test", "output_repeated_splits_test"),
}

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
        if corpus.female is not None:
            sex = "female" if speaker in corpus.female else "male"
        name = corpus.renamed.get(match[0], match[0])
        yield Clip(f"{corpus.name}/{name}", corpus.name, str(file), label, speaker, sex)


def sounds(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Sounds without a voice. The kind of sound stands where the speaker would."""
    for clip in by_name(corpus, folder, files):
        kind = str(clip.speaker).lower()
        yield replace(clip, speaker=corpus.same_kind.get(kind, kind))


def loops(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Long sounds, cut into spans about as long as an utterance."""
    for clip in sounds(corpus, folder, files):
        seconds = stated_seconds(Path(clip.path))  # an unreadable one stays whole, for the survey to report
        # A header's length can exceed the decoded one by a frame or two.
        starts = [index * SPAN_SECONDS for index in range(int((seconds - 0.1) / SPAN_SECONDS))]
        for start in starts:
            yield replace(clip, id=f"{clip.id}#{start:g}", start=start, end=start + SPAN_SECONDS)
        if not starts:
            yield clip


def sarawak(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Conversations, cut into equal parts of their turns. The conversation stands for the speaker."""
    # Deeper folders hold copies, made for its authors' experiments.
    home = min(folder.rglob("rttm"), key=lambda path: len(path.parts), default=folder).parent
    for clip in by_name(corpus, folder, [file for file in files if file.parent == home / "wav"]):
        seconds = stated_seconds(Path(clip.path)) or math.inf  # the survey reports an unreadable file
        for onset, stated in _turns(home / "rttm" / f"{clip.speaker}.rttm"):
            if (length := min(stated, seconds - onset)) < SHORTEST_TURN_SECONDS:
                continue
            count = math.ceil(length / SPAN_SECONDS)
            edges = [round(onset + length * index / count, 3) for index in range(count + 1)]
            for start, end in pairwise(edges):
                yield replace(clip, id=f"{clip.id}#{start:g}", start=start, end=end)


def siminchik(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Its splits are for translation, and share speakers, so they are pooled."""
    for listing in sorted(folder.rglob("que_spa_clean/*/txt/segments")):
        with _reading(listing):
            excerpts = [line.split() for line in listing.read_text(encoding="utf-8").splitlines()]
            for name, speaker, *_ in filter(None, excerpts):
                file = listing.parents[3] / "all_files" / Path(name).name
                yield Clip(f"siminchik/{file.stem}", "siminchik", str(file), "neutral", speaker)


def resd(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """RESD names no speakers, and its splits share every dialogue: the dialogue stands for the speaker."""
    for listing in [*sorted(folder.rglob("train.csv")), *sorted(folder.rglob("test.csv"))]:
        for row in _rows(listing, {"path", "emotion"}):
            file = listing.with_suffix("") / row["path"]
            dialogue = file.name.split("_")[0]
            yield Clip(f"resd/{file.stem}", "resd", str(file), shared_name(row["emotion"]), dialogue)


def commonvoice(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    for listing in sorted(folder.rglob("validated.tsv")):
        for row in _rows(listing, {"path", "client_id", "gender"}, delimiter="\t", quoting=csv.QUOTE_NONE):
            file = listing.parent / "clips" / row["path"]
            name = f"commonvoice/{listing.parent.name}/{file.stem}"
            sex = SEXES.get(row["gender"][:1])
            yield Clip(name, "commonvoice", str(file), "neutral", row["client_id"][:16], sex)


def iemocap(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """The turns whose annotators agreed on an emotion."""
    turn = re.compile(r"^\[.*\]\t((Ses\d\d)[FM]_\w+_([FM])\d+)\t(\w+)", re.MULTILINE)
    for listing in sorted(folder.rglob("dialog/EmoEvaluation/Ses*.txt")):
        for name, session, sex, code in turn.findall(listing.read_text(encoding="latin-1")):
            if label := corpus.labels.get(code):
                file = listing.parents[2] / "sentences" / "wav" / listing.stem / f"{name}.wav"
                yield Clip(f"iemocap/{name}", "iemocap", str(file), label, session + sex, SEXES[sex.lower()])


def meld(corpus: Corpus, folder: Path, files: list[Path]) -> Iterator[Clip]:
    """Its three official splits, which reuse each other's file names. A corrected cut is preferred."""
    present = set(files)
    for part, (split, videos) in MELD_PARTS.items():
        home = next((file.parent for file in files if file.parent.name == videos), folder / videos)
        for listing in sorted(folder.rglob(f"{part}_sent_emo.csv"))[:1]:
            # The dialogue's text has stray bytes; the columns used here are ASCII.
            for row in _rows(listing, {"Dialogue_ID", "Utterance_ID", "Emotion", "Speaker"}, "latin-1"):
                name = f"dia{row['Dialogue_ID']}_utt{row['Utterance_ID']}"
                corrected, label = home / f"final_videos_test{name}.mp4", shared_name(row["Emotion"])
                file = str(corrected if corrected in present else home / f"{name}.mp4")
                yield Clip(f"meld/{name}-{part}", "meld", file, label, row["Speaker"], split=split)


def listener_votes(folder: str | Path) -> dict[str, dict[str, float]]:
    """Listeners' votes on each clip of CREMA-D, from the sound alone: its id -> each label's share.

    `folder` is a clone of CREMA-D.
    """
    corpus = CORPORA["cremad"]
    labels = {code[0]: label for code, label in corpus.labels.items()}
    votes = {}
    for row in _rows(Path(folder).expanduser() / VOTES, {"", "fileName", *labels}):
        if row[""].startswith("1"):  # the other rows are from listeners who saw the face
            counts = {label: int(row[letter]) for letter, label in labels.items()}
            total = sum(counts.values())
            votes[f"cremad/{row['fileName']}"] = {label: count / total for label, count in counts.items()}
    return votes


def _turns(listing: Path) -> list[tuple[float, float]]:
    """The onset and the length of each turn in an RTTM file."""
    with _reading(listing):
        lines = [line.split() for line in listing.read_text(encoding="latin-1").splitlines()]
        return [(float(onset), float(length)) for _, _, _, onset, length, *_ in filter(None, lines)]


def _rows(
    listing: Path, columns: set[str], encoding: str = "utf-8-sig", **dialect: Any
) -> list[dict[str, str]]:
    with _reading(listing), listing.open(encoding=encoding, newline="") as lines:
        reader = csv.DictReader(lines, restval="", **dialect)
        if absent := columns - set(reader.fieldnames or ()):
            raise EmotoneError(f"{listing} has no column {', '.join(sorted(absent))}. {RESTORE}")
        return list(reader)


@contextmanager
def _reading(listing: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, csv.Error) as error:
        raise EmotoneError(f"{listing} cannot be read ({error}). {RESTORE}") from error


LAYOUTS: dict[str, Layout] = {
    "resd": resd,
    "commonvoice": commonvoice,
    "iemocap": iemocap,
    "meld": meld,
    "sarawak": sarawak,
    "siminchik": siminchik,
    "noise": sounds,
    "sounds": sounds,
    "ambience": loops,
    "music": loops,
}
