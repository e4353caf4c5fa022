"""Scoring given spans, such as a transcript's lines or a diariser's turns, in one pass over the audio."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from emotone.annotations.spans import Span
from emotone.audio import SAMPLING_RATE, Recording, Waveform
from emotone.audio.samples import MIX
from emotone.errors import EmotoneError, naming, notify
from emotone.inference.baseline import Judge, Judges
from emotone.inference.engines import Scores
from emotone.inference.scoring import Scorer, is_voice
from emotone.inference.track import Track, conclude_together
from emotone.labels import NO_VOICE, UNSURE
from emotone.results import Prediction, Segment, Summary, Vector, seconds_by_label, strongest_segment

SHORTEST_SPAN = 0.3  # seconds. Less than a syllable or two holds no tune to judge
MOST_AT_ONCE = 64

Reader = Callable[[Sequence[int | None] | None], Iterator[list[Waveform]]]


@dataclass
class Turn:
    """A span while its audio is read, with a track for each channel that it may be on."""

    span: Span
    channel: int | None = None
    length: int = 0
    scored: Scores | None = None
    tracks: dict[int, Track] = field(default_factory=dict)
    energies: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def first(self) -> int:
        return round(self.span.start * SAMPLING_RATE)

    def has_ended(self, position: int) -> bool:
        return self.span.end is not None and round(self.span.end * SAMPLING_RATE) <= position

    def feed(self, scorer: Scorer, block: list[Waveform], places: Sequence[int], position: int) -> None:
        last = None if self.span.end is None else round(self.span.end * SAMPLING_RATE) - position
        for place in places:
            samples = block[place][max(self.first - position, 0) : last]
            if place not in self.tracks:
                self.tracks[place] = Track(scorer, Judge())
            self.tracks[place].feed(samples)
            if len(places) > 1 and len(samples):
                self.energies[place] += float(samples.var()) * len(samples)


def predict_spans(
    scorer: Scorer, judges: Judges, recording: Recording, read: Reader, spans: Sequence[Span], split: bool
) -> list[Prediction]:
    """With `split`, a span without a channel of its own belongs to the one on which it is loudest."""
    turns = [Turn(span) for span in spans]
    with naming(recording.name):
        check_overlap(spans)
    channels, length, blank = _score(scorer, recording, read, turns, split)
    duration = length / SAMPLING_RATE
    with naming(recording.name):
        judges.check_used([*(span.speaker for span in spans), *(turn.channel for turn in turns)])
        if (late := sum(turn.first >= length for turn in turns)) > len(turns) / 2:
            raise EmotoneError(
                f"it lasts {duration:.1f} s, and {late:,} of its {len(turns):,} spans start after that. "
                "Give this recording's own spans, with times in seconds."
            )
    if late:
        notify(
            f"{recording.name}: {late:,} spans start after its end at {duration:.1f} s, and are {NO_VOICE}."
        )
    _correct(judges, turns)
    predictions = []
    for channel in channels if split else [recording.excerpt.channel]:
        own = [turn for turn in turns if not split or turn.channel == channel]
        segments = [_segment(scorer, turn, duration) for turn in own]
        by_speaker = defaultdict(list)
        for turn, segment in sorted(zip(own, segments, strict=True), key=lambda pair: pair[0].first):
            if segment.speaker is not None:
                by_speaker[segment.speaker].append((turn, segment))
        speakers = {
            name: _summary(scorer, blank, *zip(*pairs, strict=True)) for name, pairs in by_speaker.items()
        }
        whole = _mean(own, blank)
        named = scorer.name(whole.probabilities)
        predictions.append(
            Prediction(
                *named,
                duration,
                channel,
                recording.path,
                whole.embedding,
                segments,
                speakers,
                scorer.rate(whole),
            )
        )
    return predictions


def check_overlap(spans: Sequence[Span]) -> None:
    """Each span is scored on its own, so time and memory grow with how many cover one moment."""
    ends: list[float] = []
    for span in sorted(spans, key=lambda span: span.start):
        while ends and ends[0] <= span.start:
            heapq.heappop(ends)
        heapq.heappush(ends, math.inf if span.end is None else span.end)
        if len(ends) > MOST_AT_ONCE:
            raise EmotoneError(
                f"over {MOST_AT_ONCE} spans overlap at {span.start:.0f} s. Check their ends, or give fewer."
            )


def _score(
    scorer: Scorer, recording: Recording, read: Reader, turns: list[Turn], split: bool
) -> tuple[list[int | None], int, Scores]:
    """Give each turn its scores, and return the channels read, their length, and the scores of silence."""
    channels: list[int | None] = list(dict.fromkeys(turn.span.channel for turn in turns)) or [MIX]
    waiting, running, position = deque(sorted(turns, key=lambda turn: turn.first)), list[Turn](), 0

    def conclude(ended: list[Turn]) -> None:
        tracks = []
        for turn in ended:
            place = max(turn.tracks, key=turn.energies.__getitem__)
            tracks.append(track := turn.tracks[place])
            track.finish()
            turn.channel, turn.length, turn.tracks = channels[place], track.length, {}
        for turn, scored in zip(ended, conclude_together(scorer, tracks), strict=True):
            turn.scored = scored

    def places(span: Span) -> Sequence[int]:
        if split and span.channel is None:
            return range(len(channels))
        if span.channel not in channels:
            raise EmotoneError(
                f"{recording.name}: a span is on channel {span.channel}, and it has {len(channels)}."
            )
        return [channels.index(span.channel)]

    for block in read(None if split else channels):
        if split:
            channels = [recording.excerpt.channel or place + 1 for place in range(len(block))]
        end = position + len(block[0])
        while waiting and waiting[0].first < end:
            running.append(waiting.popleft())
        for turn in running:
            turn.feed(scorer, block, places(turn.span), position)
        conclude([turn for turn in running if turn.has_ended(end)])
        running, position = [turn for turn in running if not turn.has_ended(end)], end
    conclude(running)
    (blank,) = conclude_together(scorer, [Track(scorer, Judge())])
    for turn in waiting:
        turn.scored, turn.channel = blank, channels[places(turn.span)[0]]
    return channels, position, blank


def _counts(turn: Turn) -> bool:
    return turn.scored is not None and is_voice(turn.scored) and turn.length >= SHORTEST_SPAN * SAMPLING_RATE


def _correct(judges: Judges, turns: list[Turn]) -> None:
    """In the order of time, so that a turn is judged by what its speaker said before, as in a stream."""
    learned: dict[tuple[str | None, int | None], Judge] = {}
    for turn in sorted(filter(_counts, turns), key=lambda turn: turn.first):
        assert turn.scored is not None
        voice, probabilities = (turn.span.speaker, turn.channel), turn.scored.probabilities
        judge = learned.get(voice) or judges.of(*voice)
        turn.scored = turn.scored._replace(probabilities=judge.correct(probabilities))
        learned[voice] = judge.after(probabilities, turn.length / SAMPLING_RATE)


def _segment(scorer: Scorer, turn: Turn, duration: float) -> Segment:
    assert turn.scored is not None
    span, end = turn.span, max(duration, turn.span.start) if turn.span.end is None else turn.span.end
    segment = Segment(
        span.start,
        end,
        *scorer.name(turn.scored.probabilities),
        True,
        span.speaker,
        span.text,
        scorer.rate(turn.scored),
    )
    is_short = span.start < duration and turn.length < SHORTEST_SPAN * SAMPLING_RATE
    return replace(segment, label=UNSURE) if is_short else segment


def _mean(turns: Sequence[Turn], blank: Scores) -> Scores:
    if not (voiced := [(turn.scored, turn.length) for turn in turns if turn.scored and _counts(turn)]):
        return blank
    scores, lengths = zip(*voiced, strict=True)
    means: list[Vector] = [np.average(part, axis=0, weights=lengths) for part in zip(*scores, strict=True)]
    return Scores(means[0], means[1].astype(np.float32), means[2])


def _summary(scorer: Scorer, blank: Scores, turns: Sequence[Turn], segments: Sequence[Segment]) -> Summary:
    label, score, scores = scorer.name((mean := _mean(turns, blank)).probabilities)
    seconds = seconds_by_label(scorer.labels, segments)
    label = UNSURE if label == NO_VOICE and UNSURE in seconds else label  # they spoke, too briefly to judge
    return Summary(label, score, scores, seconds, strongest_segment(segments), scorer.rate(mean))
