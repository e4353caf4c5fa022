"""Predictions as lines of text: JSON lines, CSV or a table."""

import csv
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from emotone.errors import EmotoneError
from emotone.results import Outcome, Prediction, Segment
from emotone.text import printable, spreadsheet_text


@dataclass(frozen=True)
class Rows:
    """Every method gives whole lines. A subclass writes `segment`, `_prediction` and `_failure`."""

    labels: list[str]
    timeline: bool
    split: bool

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
    """One row for each file and channel, or for each segment of those, with a column for every label."""

    def header(self) -> str:
        return _csv_line(self._columns())

    def after_segments(self, file: str, outcome: Outcome) -> str:
        return "" if self.timeline and isinstance(outcome, list) else self.outcome(file, outcome)

    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        return self._row(file, channel, [segment.start, segment.end], segment)

    def _prediction(self, file: str, prediction: Prediction) -> str:
        if self.timeline:
            return self._segments(file, prediction)
        return self._row(file, prediction.channel, [prediction.duration], prediction)

    def _failure(self, file: str, message: str) -> str:
        return _csv_line([file, *[""] * (len(self._columns()) - 2), message])

    def _columns(self) -> list[str]:
        own = [
            "file",
            *["channel"] * self.split,
            *(["start", "end"] if self.timeline else ["duration"]),
            "label",
            "score",
        ]
        return [
            *own,
            *(f"score_{label}" if label in (*own, "error") else label for label in self.labels),
            "error",
        ]

    def _row(self, file: str, channel: int | None, times: list[float], result: Prediction | Segment) -> str:
        scores = (round(score, 6) for score in (result.score, *result.scores.values()))
        return _csv_line([file, *[channel] * self.split, *times, result.label, *scores, ""])


class TableRows(Rows):
    """For reading. The file comes last, so that rows line up without waiting for the longest name."""

    def header(self) -> str:
        return self._line("label", "score", "seconds", "then", "file")

    def after_segments(self, file: str, outcome: Outcome) -> str:
        return replace(self, timeline=False).outcome(file, outcome)

    def segment(self, file: str, channel: int | None, segment: Segment) -> str:
        place = f"  {clock(segment.start)} - {clock(segment.end)}"
        return self._row(segment, segment.end - segment.start, place, channel)

    def _prediction(self, file: str, prediction: Prediction) -> str:
        row = self._row(prediction, prediction.duration, file, prediction.channel)
        return row + (self._segments(file, prediction) if self.timeline else "")

    def _failure(self, file: str, message: str) -> str:
        return ""  # standard error has it

    def _row(self, result: Prediction | Segment, seconds: float, place: str, channel: int | None) -> str:
        score, label = max((score, label) for label, score in result.scores.items() if label != result.label)
        runner_up = f"{label} {score:.2f}" if score >= 0.005 else ""
        place += f" (channel {channel})" if self.split else ""
        return self._line(result.label, f"{result.score:.2f}", f"{seconds:.1f}", runner_up, place)

    def _line(self, label: str, score: str, seconds: str, runner_up: str, place: str) -> str:
        width = max(map(len, self.labels))
        return (
            printable(f"{label:{width}}  {score:>5}  {seconds:>7}  {runner_up:{width + 5}}  {place}") + "\n"
        )


FORMATS: dict[str, type[Rows]] = {"table": TableRows, "jsonl": JsonRows, "csv": CsvRows}


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def csv_cell(text: str) -> str:
    return spreadsheet_text(printable(text))


def _csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        csv_cell(cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue()
