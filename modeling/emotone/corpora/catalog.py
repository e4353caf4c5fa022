"""What is known about each corpus and label, read from the TOML files beside this module."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError


@dataclass(frozen=True)
class Corpus:
    name: str
    title: str
    source: str  # the official page
    licence: str
    credit: str
    in_shipped_weights: bool
    suffix: str  # of its audio files
    example: str  # a path in its official layout
    clips: int | None = None  # in a whole copy
    downloads: list[str] = field(default_factory=list)  # official direct links to archives
    hub_dataset: str | None = None  # where the official copy is a Hub dataset instead
    access: str = "Download it"  # what to do at `source`, where nothing can be fetched
    scripted: bool = False  # every speaker recorded the same items, so a missing one can be named
    never_released: list[str] = field(default_factory=list)  # the exceptions to that
    pattern: str = ""  # the end of a clip's path, less the suffix, with groups speaker, label and sex
    labels: dict[str, str] = field(default_factory=dict)  # the corpus's code -> the shared name
    assumed_label: str | None = None  # for corpora that nobody labelled with emotions
    female: list[str] | None = None  # if given, the other speakers are male
    renamed: dict[str, str] = field(default_factory=dict)  # a name in older copies -> today's
    same_kind: dict[str, str] = field(default_factory=dict)  # a sound's name -> the kind that it belongs to


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


CORPORA = {name: Corpus(name, **entry) for name, entry in _read("catalog.toml").items()}
HELD_OUT: dict[str, dict[str, list[str]]] = _read("held_out.toml")
EMOBOX = _read("emobox.toml")
EMOTIONS = frozenset(label for corpus in CORPORA.values() for label in corpus.labels.values())


def corpus_named(name: str) -> Corpus:
    if name in CORPORA:
        return CORPORA[name]
    if name not in EMOBOX["speakers"]:
        raise EmotoneError(
            f"There is no corpus named {name!r}. Choose from: {', '.join(sorted(CORPORA))}; "
            f"or, through EmoBox's lists: {', '.join(EMOBOX['speakers'])}. For own data, give --data alone."
        )
    return Corpus(
        name,
        title=name,
        source=EMOBOX["source"],
        licence="its authors' terms",
        credit=f"its authors, with lists by {EMOBOX['credit']}",
        in_shipped_weights=False,
        suffix="",
        example="those in EmoBox's lists",
        access="Follow the link to it",
    )
