"""Predictions as lines of text: JSON lines, CSV, TSV or a table."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from emotone.errors import EmotoneError
from emotone.labels import NO_VOICE, UNSURE
from emotone.results import Outcome, Prediction, Segment, Summary, ratings_in_words
from emotone.text import printable, spreadsheet_text

SUMMARISED_SECONDS = 15  # a longer recording is more than one label can tell
STRONGEST = [f"strongest_{name}" for name in ("label", "score", "start", "end")]


@dataclass(frozen=True)
class Rows:
    """Every method gives whole lines. A subclass writes `segment`, `_prediction` and `_failure`."""

    labels: list[str]
    timeline: bool
    split: bool
    spans: bool = False
    unsure: bool = False  # whether that can be a label
    ratings: Sequence[str] = ()

    @property
    def needs_segments(self) -> bool:
        return True

    def header(self) -> str:
        return ""

    def outcome(self, file: str, outcome: Outcome) -> str:
        if isinstance(outcome, EmotoneError):
            return self._failure(file, str(outcome))
        return "".join(self._prediction(file, prediction) for prediction in outcome)

    def after_segments(self, file: str, outcome: Outcome) -> str:
        """What is left to say of a recording whose segments were written as they came."""
        return self.outcome(file, outcome)

    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        raise NotImplementedError

    def _prediction(self, file: str, prediction: Prediction) -> str:
        raise NotImplementedError

    def _failure(self, file: str, message: str) -> str:
        raise NotImplementedError

    def _segments(self, file: str, prediction: Prediction) -> str:
        return "".join(self.segment(file, prediction.channel, segment) for segment in prediction.segments)


class JsonRows(Rows):
    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        return (
            json.dumps({"file": file} | ({"channel": channel} if self.split else {}) | segment.to_dict())
            + "\n"
        )

    def _prediction(self, file: str, prediction: Prediction) -> str:
        return json.dumps(prediction.to_dict(self.timeline) | {"file": file}) + "\n"

    def _failure(self, file: str, message: str) -> str:
        return json.dumps({"file": file, "error": message}) + "\n"


class CsvRows(Rows):
    """A row for each segment; or for each file, channel or speaker, with how long each label holds."""

    separator = ","

    def header(self) -> str:
        return self._line(self._columns())

    def after_segments(self, file: str, outcome: Outcome) -> str:
        return "" if self.timeline and isinstance(outcome, list) else self.outcome(file, outcome)

    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        place = [segment.start, segment.end, *[segment.speaker, segment.text] * self.spans]
        return self._line([file, *[channel] * self.split, *place, *_verdict(segment), ""])

    def _prediction(self, file: str, prediction: Prediction) -> str:
        if self.timeline:
            return self._segments(file, prediction)
        parts: Mapping[str, Prediction | Summary] = prediction.speakers or {"": prediction}
        lines = []
        for speaker, part in parts.items():
            place = [*[prediction.channel] * self.split, *[speaker] * self.spans, prediction.duration]
            seconds = part.seconds
            cells = [*_verdict(part), *(seconds.get(label, 0.0) for label in self._timed)]
            if self.split or self.spans:
                top = part.strongest
                cells += (
                    [top.label, round(top.score, 6), top.start, top.end] if top else [None] * len(STRONGEST)
                )
            lines.append(self._line([file, *place, *cells, ""]))
        return "".join(lines)

    def _failure(self, file: str, message: str) -> str:
        return self._line([file, *[""] * (len(self._columns()) - 2), message])

    @property
    def _timed(self) -> list[str]:
        return [*self.labels, *[UNSURE] * (self.unsure and UNSURE not in self.labels)]

    def _columns(self) -> list[str]:
        if self.timeline:
            place, summary = ["start", "end", *["speaker", "text"] * self.spans], []
        else:
            place, summary = (
                [*["speaker"] * self.spans, "duration"],
                [f"seconds_{label}" for label in self._timed],
            )
            summary += STRONGEST * (self.split or self.spans)
        own, last = ["file", *["channel"] * self.split, *place, "label", "score"], [*summary, "error"]
        scores = [f"score_{label}" if label in own + last else label for label in self.labels]
        ratings = [f"rating_{name}" if name in own + scores + last else name for name in self.ratings]
        return [*own, *scores, *ratings, *last]

    def _line(self, cells: Iterable[Any]) -> str:
        line = io.StringIO()
        csv.writer(line, delimiter=self.separator, lineterminator="\n").writerow(
            csv_cell(cell) if isinstance(cell, str) else cell for cell in cells
        )
        return line.getvalue()


class TsvRows(CsvRows):
    separator = "\t"


def _verdict(result: Prediction | Summary | Segment) -> list[Any]:
    numbers = (result.score, *result.scores.values(), *result.ratings.values())
    return [result.label, *(number and round(number, 6) for number in numbers)]


class TableRows(Rows):
    """For reading. Names and words come last, so that rows line up without waiting for the longest."""

    @property
    def needs_segments(self) -> bool:
        return self.timeline

    def header(self) -> str:
        return self._line(
            "label", "score", "seconds", "runner-up", self.ratings, "time", "file" + " or line" * self.spans
        )

    def after_segments(self, file: str, outcome: Outcome) -> str:
        predictions = [] if isinstance(outcome, EmotoneError) else outcome
        return "".join(
            self._row(each, each.duration, "", self._place(file, each.channel)) for each in predictions
        )

    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        line = ": ".join(filter(None, (segment.speaker, segment.text)))
        time = f"{clock(segment.start)} - {clock(segment.end)}"
        return self._row(segment, segment.end - segment.start, time, self._place(line, channel))

    def _prediction(self, file: str, prediction: Prediction) -> str:
        text = self.after_segments(file, [prediction]) + (
            self._segments(file, prediction) if self.timeline else ""
        )
        if prediction.speakers:
            return text + "".join(_in_words(f"{name}: ", part) for name, part in prediction.speakers.items())
        is_long = prediction.duration > SUMMARISED_SECONDS and prediction.label != NO_VOICE
        return text + (_in_words("", prediction) if is_long else "")

    def _failure(self, file: str, message: str) -> str:
        return ""  # standard error has it

    def _place(self, name: str, channel: int | None) -> str:
        return f"{name} (channel {channel})".lstrip() if self.split else name

    def _row(self, result: Prediction | Segment, seconds: float, time: str, place: str) -> str:
        score, label = max((score, label) for label, score in result.scores.items() if label != result.label)
        runner_up = f"{label} {score:.2f}" if score >= 0.005 else ""
        ratings = ["" if value is None else f"{value:.2f}" for value in result.ratings.values()]
        return self._line(
            result.label, f"{result.score:.2f}", f"{seconds:.1f}", runner_up, ratings, time, place
        )

    def _line(
        self,
        label: str,
        score: str,
        seconds: str,
        runner_up: str,
        ratings: Sequence[str],
        time: str,
        place: str,
    ) -> str:
        width, time = max(map(len, self.labels)), f"{time:17}  " * self.timeline
        rated = "".join(
            f"{cell:>{max(len(name), 6)}}  " for name, cell in zip(self.ratings, ratings, strict=True)
        )
        line = f"{label:{width}}  {score:>5}  {seconds:>7}  {runner_up:{width + 5}}  {rated}{time}{place}"
        return printable(line.rstrip(" ")) + "\n"


def _in_words(lead: str, part: Prediction | Summary) -> str:
    held = sorted(part.seconds.items(), key=lambda item: -item[1])
    words = ", ".join(f"{label} {seconds:.1f} s" for label, seconds in held if seconds)
    if top := part.strongest:
        words += f"; strongest: {top.label} {top.score:.2f} at {clock(top.start)}"
    if lead and (ratings := ratings_in_words(part.ratings)):
        words += f"; {ratings}"
    return printable(f"  {lead}{words}") + "\n"


FORMATS: dict[str, type[Rows]] = {"table": TableRows, "jsonl": JsonRows, "csv": CsvRows, "tsv": TsvRows}


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def csv_cell(text: str) -> str:
    return spreadsheet_text(printable(text))
