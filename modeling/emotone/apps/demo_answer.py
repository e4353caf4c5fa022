"""The demo's answer for one recording, as HTML: a headline, timelines that play, a summary and segments."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import jinja2

from emotone.apps.pictures import WINDOW_SECONDS, draw_attention, label_colours, minutes, model_input
from emotone.audio import SAMPLING_RATE, Recording
from emotone.inference import Recognizer
from emotone.inference.turns import SHORTEST_SPAN
from emotone.labels import NO_VOICE, UNSURE
from emotone.results import Prediction, Segment, Summary, strongest_segment

LOWEST_SURE_SCORE = 0.5
SCORES_SHOWN = 7


class Voice(NamedTuple):
    """A speaker, a channel or the whole recording, which has no name."""

    name: str
    whole: Prediction | Summary
    segments: list[Segment]

    @property
    def labels(self) -> list[tuple[str, float, Segment]]:
        """Each label's seconds and strongest segment, the longest first."""
        groups = defaultdict(list)
        for segment in self.segments:
            if segment.label not in (NO_VOICE, UNSURE):
                groups[segment.label].append(segment)
        seconds = self.whole.seconds
        rows = [(label, seconds[label], max(own, key=lambda s: s.score)) for label, own in groups.items()]
        return sorted(rows, key=lambda row: -row[1])

    @property
    def is_too_short(self) -> bool:
        """Silence is not: it is `no_voice` however long it lasts."""
        seconds = sum(s.end - s.start for s in self.segments if s.label != NO_VOICE)
        return seconds < SHORTEST_SPAN and (seconds > 0 or self.whole.label != NO_VOICE)

    @property
    def headline(self) -> str:
        """A clear moment of emotion comes before the mean, in which it may be lost."""
        label, score, moment = self.whole.label, self.whole.score, strongest_segment(self.segments)
        if self.is_too_short:
            return "Too short to judge"
        if label == NO_VOICE:
            return "No voice was found"
        if moment and moment.score >= LOWEST_SURE_SCORE and [row[0] for row in self.labels] != [label]:
            return f"Sounds {moment.label} at {minutes(moment.start)} ({moment.score:.0%})"
        return f"{'Sounds' if score >= LOWEST_SURE_SCORE else 'Unsure, perhaps'} {label} ({score:.0%})"


def voices_of(predictions: Sequence[Prediction]) -> list[Voice]:
    voices = []
    for each in predictions:
        channel = [f"Channel {each.channel}"] if len(predictions) > 1 else []
        for name, summary in each.speakers.items():
            own = [segment for segment in each.segments if segment.speaker == name]
            voices.append(Voice(", ".join([*channel, name]), summary, own))
        if not each.speakers or any(segment.speaker is None for segment in each.segments):
            voices.append(Voice(", ".join(channel + ["Everyone"] * bool(each.speakers)), each, each.segments))
    return voices


def answer_html(
    recognizer: Recognizer,
    file: Path,
    predictions: Sequence[Prediction],
    sound_url: str,
    notes: Sequence[str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emotone.apps", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"minutes": minutes, "whole": "{:.0%}".format}
    lines = [
        (segment.speaker or (f"Channel {each.channel}" if len(predictions) > 1 else ""), segment)
        for each in predictions
        for segment in each.segments
        if segment.label != NO_VOICE or segment.text or segment.speaker
    ]
    given, picture = model_input(recognizer, file, predictions), io.BytesIO()
    if given and given.attention is not None:
        draw_attention(given).savefig(picture, format="png", dpi=200)
    return environment.get_template("demo_answer.html").render(
        voices=voices_of(predictions),
        lines=sorted(lines, key=lambda line: line[1].start),
        duration=predictions[0].duration,
        colours=label_colours(predictions),
        sound_url=sound_url,
        notes=notes,
        attention=base64.b64encode(picture.getvalue()).decode(),
        given=given,
        window=WINDOW_SECONDS,
        scores_shown=SCORES_SHOWN,
        lowest_sure=LOWEST_SURE_SCORE,
    )


def write_playable(file: Path, copy: Path, on_block: Callable[[Recording], None]) -> None:
    """emotone reads more formats than a browser plays. The copy also keeps the segments' clock."""
    recording = Recording(file)
    with av.open(copy, "w", format="flac") as container:
        track: Any = container.add_stream("flac", rate=SAMPLING_RATE, layout="mono", format="s16")
        for (samples,) in recording.blocks():
            frame = av.AudioFrame.from_ndarray(samples[None].copy(), format="fltp", layout="mono")
            frame.sample_rate = SAMPLING_RATE
            container.mux(track.encode(frame))
            on_block(recording)
        container.mux(track.encode(None))
