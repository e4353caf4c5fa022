"""From a request's body to its answer. All of this runs on a worker's thread."""

import io
import json
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from emotone.annotations.sheets import Upload, read_text
from emotone.annotations.span_sources import SpanSource
from emotone.annotations.spans import Span, load_spans
from emotone.apps.server.bodies import FORM, read_form, validated
from emotone.apps.server.limits import LONGEST_BASELINE_SECONDS, MOST_UPLOADED_SPANS, Limits, Refusal
from emotone.apps.server.scheduling import Pause
from emotone.apps.server.schemas import BaselineForm, ClassifyRequest, PredictForm, RankingOptions
from emotone.audio import SAMPLING_RATE, Recording
from emotone.audio.decoding import stated_seconds
from emotone.errors import EmotoneError, naming
from emotone.inference import Recognizer
from emotone.inference.baseline import Baseline
from emotone.inference.predicting import unwrap
from emotone.inference.turns import check_overlap
from emotone.results import Prediction, ranked

HEADER_CHECK_SECONDS = 10  # a shorter recording is not worth opening twice


@dataclass(frozen=True)
class Answers:
    recognizer: Recognizer
    limits: Limits

    def classify(self, content_type: str, body: bytes, pause: Pause) -> list[dict[str, Any]]:
        options = None
        if content_type.lower().startswith(FORM):
            raise Refusal(415, "This route takes the recording as the whole body. Post a form to /predict.")
        if content_type.lower().startswith("application/json"):
            request = validated(ClassifyRequest, body)
            body, options = request.inputs, request.parameters
        options = options or RankingOptions()
        (prediction,) = self._predictions(Upload("the upload", body), pause)
        return ranked(prediction, options.top_k, options.function_to_apply)

    def predict(self, content_type: str, body: bytes, pause: Pause) -> Any:
        form = read_form(PredictForm, content_type, body)
        spans = _spans(form.spans, form.audio.name) if form.spans else None
        baseline = None
        if form.baseline and form.baseline.suffix.lower() == ".json":
            baseline = parsed_json(read_text(form.baseline), "The baseline")
        elif form.baseline:
            baseline = self._baseline(form.baseline)
        predictions = self._predictions(
            form.audio, pause, channels=form.channels, spans=spans, baseline=baseline, timeline=True
        )
        with_segments = form.timeline or spans is not None
        rows = [each.to_dict(with_segments) | {"file": form.audio.name} for each in predictions]
        return rows if form.channels == "split" else rows[0]

    def baseline(self, content_type: str, body: bytes, pause: Pause) -> Baseline:
        return self._baseline(read_form(BaselineForm, content_type, body).audio)

    def _predictions(self, audio: Upload, pause: Pause, **options: Any) -> list[Prediction]:
        stated: float | None = None

        def on_block(recording: Recording) -> None:
            nonlocal stated
            if stated is None and recording.seconds_read > HEADER_CHECK_SECONDS:
                stated = stated_seconds(audio.content)
            if max(recording.seconds_read, stated or 0) > self.limits.audio_seconds + 0.5:  # a codec pads
                raise Refusal(
                    413,
                    f"{audio} lasts longer than the limit of {self.limits.audio_seconds:,} s. Divide it, or "
                    "start the server with a higher --max-seconds.",
                )
            pause()

        with closing(self.recognizer.predict_each([_opened(audio)], on_block=on_block, **options)) as found:
            return unwrap(next(found))

    def _baseline(self, audio: Upload) -> Baseline:
        recording, blocks = Recording(_opened(audio)), []
        for (block,) in recording.blocks():
            blocks.append(block)
            if recording.seconds_read > LONGEST_BASELINE_SECONDS:
                raise Refusal(
                    413,
                    f"{audio} lasts longer than the limit of {LONGEST_BASELINE_SECONDS} s for a baseline. "
                    "Give five to ten seconds of ordinary speech.",
                )
        return self.recognizer.baseline(np.concatenate(blocks), SAMPLING_RATE)


def parsed_json(text: str, name: str) -> Any:
    try:
        return json.loads(text, parse_int=float)  # a huge integer would overflow later
    except (ValueError, RecursionError) as error:
        raise EmotoneError(f"{name} is not whole JSON ({error}). Send it again.") from error


def _opened(audio: Upload) -> io.BytesIO:
    file = io.BytesIO(audio.content)
    file.name = audio.name
    return file


def _spans(file: Upload, recording: str) -> list[Span]:
    """Of a file that covers several recordings, those under this one's name."""
    spans = load_spans(file)
    if len({span.recording for span in spans}) > 1:
        spans = SpanSource(spans, several=False).of(recording)
    if len(spans) > MOST_UPLOADED_SPANS:
        raise Refusal(
            413, f"{file} has {len(spans):,} spans, and the limit is {MOST_UPLOADED_SPANS:,}. Give fewer."
        )
    with naming(file):
        check_overlap(spans)
    return spans
