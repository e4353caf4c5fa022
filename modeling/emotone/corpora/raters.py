"""What raters said of each clip: a row for each rater, a column of votes for each label, numeric ratings."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from emotone.annotations import cells
from emotone.annotations.columns import Chosen, column_key, plain
from emotone.annotations.sheets import Row
from emotone.corpora.catalog import EMOTIONS
from emotone.corpora.table import Clip, Numbers
from emotone.errors import EmotoneError, notify, some
from emotone.labels import VOICE, shared_name

RATER = re.compile(r"(rater|annotator|worker|listener|judge|coder|evaluator|labell?er)(_?(id|name))?")
RATING = re.compile(r"(?:mean_|avg_)?(arousal|valence|dominance|activation)(?:_mean|_avg|_rating|_score)?")
MSP_RATINGS = {"emo_act": "arousal", "emo_val": "valence", "emo_dom": "dominance"}
VOTE = re.compile(r"votes?_(?:for_)?(.+)|(.+)_votes?")
TOTALS = ("total", "num", "n", "number_of", "count", "all")  # `total_votes` names no label
SIGNED = re.compile(rf"[-+]?{cells.NUMBER}")
FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?|[-+]?\de-\d+")
LARGEST = 1e9


@dataclass(frozen=True)
class RaterColumns:
    """Places in a header. `votes` are by label, and `ratings` by name."""

    rater: int | None
    votes: dict[str, int]
    ratings: dict[str, int]

    @classmethod
    def find(
        cls, table: str, header: list[str], rows: Sequence[Row], chosen: Chosen, taken: Mapping[str, int]
    ) -> "RaterColumns":
        """`taken` are the other roles' places. A column is found by its name only if it holds some number."""
        keys = {place: column_key(cell) for place, cell in enumerate(header) if place not in taken.values()}

        def numeric(names: Mapping[int, str | None]) -> dict[int, str]:
            return {place: name for place, name in names.items() if name and _has_numbers(rows, place)}

        if named := chosen.get("ratings"):
            ratings = {
                place: _rating_name(key) or key for place, key in _named(table, header, keys, named).items()
            }
        else:
            ratings = numeric({place: _rating_name(key) for place, key in keys.items()})
        keys = {place: key for place, key in keys.items() if place not in ratings}
        if named := vote_columns(header, chosen):
            votes = {
                place: _voted_label(key) or plain(header[place])
                for place, key in _named(table, header, keys, named).items()
            }
        else:
            votes = numeric({place: _voted_label(key) for place, key in keys.items()})
            bare = numeric({place: key for place, key in keys.items() if shared_name(key) in EMOTIONS})
            if len(votes) < 2:
                votes = _bare_votes(table, header, bare, "label" in taken, numeric(keys))
        rater = next((place for place, key in keys.items() if RATER.fullmatch(key)), None)
        labels = {place: cells.label(label) for place, label in votes.items()}
        return cls(rater, _by_name(table, header, labels), _by_name(table, header, ratings))

    @property
    def places(self) -> dict[str, int]:
        """By role, as `find_columns` gives the others."""
        return {
            **({} if self.rater is None else {"rater": self.rater}),
            **{f"votes for {label}": place for label, place in self.votes.items()},
            **{f"the rating {name}": place for name, place in self.ratings.items()},
        }

    def read(self, values: Mapping[str, str]) -> tuple[Numbers, Numbers]:
        """A row's shares of the votes, and its ratings. Empty cells give neither."""
        counts = dict(_numbers(values, "votes for", self.votes))
        if min(counts.values(), default=0) < 0:
            raise ValueError("it has a negative number of votes. Give counts or shares, and 0 for none.")
        return _shares(counts), _numbers(values, "the rating", self.ratings)


def vote_columns(header: Sequence[str], chosen: Chosen) -> str | None:
    """--label-column, if it lists several columns."""
    named = chosen.get("label") or ""
    return named if "," in named and column_key(named) not in map(column_key, header) else None


def _named(table: str, header: list[str], keys: Mapping[int, str], names: str) -> dict[int, str]:
    wanted = {column_key(name): name.strip() for name in names.split(",") if name.strip()}
    if absent := [repr(name) for key, name in wanted.items() if key not in keys.values()]:
        free = some([repr(header[place][:40]) for place in keys], 20) or "none"
        raise EmotoneError(f"{table} has no column {some(absent)} to take numbers from. Choose from: {free}.")
    return {place: key for place, key in keys.items() if key in wanted}


def _bare_votes(
    table: str, header: list[str], bare: dict[int, str], has_label: bool, numeric: Collection[int]
) -> dict[int, str]:
    """Columns that are named after emotions. Beside a label, they are as likely to be some model's scores."""
    if len(bare) < 2:
        return {}
    if has_label:
        names = ",".join(header[place] for place in bare)
        notify(f"{table}: the columns {names} are not used. If they hold votes, pass them as --label-column.")
        return {}
    if others := [repr(header[place]) for place in numeric if place not in bare]:
        notify(
            f"{table}: not taken as votes: {some(others)}. If they are, list every label's column "
            "in --label-column."
        )
    return bare


def _by_name(table: str, header: list[str], names: Mapping[int, str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in names.items():
        if (first := places.setdefault(name, place)) != place:
            raise EmotoneError(
                f"{table}: {header[first]!r} and {header[place]!r} both hold {name}. Remove one."
            )
    return places


def _rating_name(key: str) -> str | None:
    return match[1] if (match := RATING.fullmatch(key)) else MSP_RATINGS.get(key)


def _voted_label(key: str) -> str | None:
    label = (match[1] or match[2]) if (match := VOTE.fullmatch(key)) else None
    return None if label in TOTALS else label


def _number(cell: str) -> float | None:
    text = plain(cell[:64]).replace("\u2212", "-")
    return float(text.replace(",", ".")) if SIGNED.fullmatch(text) else None


def _has_numbers(rows: Sequence[Row], place: int) -> bool:
    return any(place < len(row) and _number(row[place]) is not None for _, row in rows)


def _numbers(values: Mapping[str, str], kind: str, names: Iterable[str]) -> Numbers:
    found = []
    for name in names:
        if plain(cell := values.get(f"{kind} {name}", "")) in cells.ABSENT:
            continue
        if (number := _number(cell)) is None or abs(number) > LARGEST:
            raise ValueError(
                f"{cell[:40]!r}, as {kind} {name}, is not a number under {LARGEST:,.0f}. Write one, or leave "
                "the cell empty; if the column means something else, rename it."
            )
        found.append((name, number))
    return tuple(found)


def _shares(counts: Mapping[str, float]) -> Numbers:
    total = sum(counts.values())
    return tuple((label, count / total) for label, count in sorted(counts.items()) if count)


def _mean(answers: Iterable[Numbers]) -> Numbers:
    values = defaultdict(list)
    for answer in answers:
        for name, value in answer:
            values[name].append(value)
    return tuple((name, round(sum(each) / len(each), 9)) for name, each in values.items())


def _pooled(ballots: Iterable[Numbers]) -> Numbers:
    counts: dict[str, float] = defaultdict(float)
    for ballot in ballots:
        for label, share in ballot:
            counts[label] += share
    return _shares(counts)


def leaders(votes: Mapping[str, float]) -> list[str]:
    """The labels with the most votes."""
    return [label for label, share in votes.items() if share > max(votes.values()) - 1e-6]


def combined(by_rater: Collection[Sequence[Clip]]) -> Clip:
    """One clip from each rater's rows about it, in which "" is no label. Every rater counts the same."""
    rows = [row for own in by_rater for row in own]
    ballots = (
        [row.votes or ((row.label, 1.0),) for row in own if row.votes or row.label] for own in by_rater
    )
    votes = _pooled(map(_pooled, ballots))
    ratings = _mean(_mean(row.ratings for row in own) for own in by_rater)
    if len(rows) == 1 and rows[0].label:  # a label beside its votes is someone's verdict on them
        label = rows[0].label
    else:
        # A tie is drawn by the clip's name, since the alphabet would favour `angry`.
        label = min(
            leaders(dict(votes)),
            key=lambda each: hashlib.sha256(f"{rows[0].id}/{each}".encode()).digest(),
            default=VOICE,
        )
    is_plain = [each for each, _ in votes] == [label]
    votes = tuple((each, round(share, 9)) for each, share in votes)
    return replace(rows[0], label=label, votes=() if is_plain else votes, ratings=ratings)


def check_classes(data: str, clips: Sequence[Clip]) -> None:
    """Refuse ratings and lists of labels, of which every value would become a class of its own."""
    origins = {
        label: clip.origin or data for clip in reversed(clips) for label in (clip.label, *dict(clip.votes))
    }
    for label, origin in reversed(origins.items()):
        if FRACTION.fullmatch(label):
            raise EmotoneError(
                f"{origin}: the label {label!r} is a number, and each value would become a class. For a "
                "rating, name its column with --rating-columns, in place of --label-column. For a class, put "
                "a letter in its name."
            )
        if _is_list(label, origins):
            raise EmotoneError(
                f"{origin}: {label!r} looks like several labels, and would become a class of its own. Give "
                "each a row, with a column rater; or give each label a column of votes. For one class, join "
                "the words with _."
            )


def _is_list(label: str, labels: Collection[str]) -> bool:
    """`happy/excited` is one class, unless both are classes or different emotions."""
    if re.fullmatch(r"\[.*,.*\]|.+[;|].+", label):
        return True
    parts = [part for part in re.split(r" ?[,+&/] ?| and ", label) if part]
    return len(set(map(shared_name, parts))) > 1 and all(
        part in labels or shared_name(part) in EMOTIONS for part in parts
    )
