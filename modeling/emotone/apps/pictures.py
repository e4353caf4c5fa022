"""Pictures of one recording: its timeline under its waveform, what trimming cuts, and the attention."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emotone.audio import SAMPLING_RATE, AudioInput, Recording, Waveform, read_spans
from emotone.audio.trimming import voiced_span
from emotone.checkpoint import network_kind
from emotone.errors import needs_extra
from emotone.inference.pieces import voiced_pieces
from emotone.inference.recognizer import Recognizer
from emotone.inference.scoring import WINDOW
from emotone.labels import NO_VOICE, UNSURE
from emotone.results import Prediction, strongest_segment
from emotone.text import printable

with needs_extra("demo", "Drawing"):
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.colors import to_hex
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

POINTS, LEGEND_COLUMNS = 2_000, 5
WINDOW_SECONDS = WINDOW // SAMPLING_RATE
EVEN_SHARES = "times an even share"
INK = "#33475b"
GREYS = {NO_VOICE: "#e3e3e3", UNSURE: "#c4c4c4"}
FAMILIAR = {
    "angry": "#d62728",
    "disgust": "#2ca02c",
    "fear": "#9467bd",
    "happy": "#f2b01e",
    "neutral": "#8c9aa6",
    "sad": "#1f77b4",
}


class ModelInput(NamedTuple):
    """Up to a window of a recording from `start`, the numbers of the samples that a model gets, and its
    attention: `(Whisper frames, acoustic frames)`, the mean over heads."""

    start: float
    clip: Waveform
    kept: NDArray[np.int_]
    attention: Waveform | None


def draw_recording(
    recognizer: Recognizer,
    source: AudioInput,
    predictions: Sequence[Prediction],
    sampling_rate: int | None = None,
) -> Figure:
    """The waveform and timeline of each prediction's channel, and what the model trims or attends to."""
    given = model_input(recognizer, source, predictions, sampling_rate)
    trims = given is not None and recognizer.scorer.trims
    attends = given is not None and given.attention is not None
    colours = label_colours(predictions)
    heights = [1.6, 0.9] * len(predictions) + [1.3, 1.3] * trims + [2.2, 2.2] * attends
    legend_height = 0.25 * (len(colours) // LEGEND_COLUMNS + 1)
    figure = Figure(figsize=(11, sum(heights) + 0.7 + legend_height), layout="constrained")
    panels = iter(figure.subplots(len(heights), height_ratios=heights))
    for prediction, envelope in zip(predictions, _envelopes(source, predictions, sampling_rate), strict=True):
        channel = "" if prediction.channel is None else f"Channel {prediction.channel}: "
        _waveform(
            next(panels),
            envelope,
            prediction.duration,
            f"{channel}{prediction.label} ({prediction.score:.2f})",
        )
        _timeline(next(panels), prediction, colours)
    if given and trims:
        _trimming(next(panels), next(panels), given)
    if given and attends:
        _attention_panels(next(panels), next(panels), given)
    legend = figure.legend(
        handles=[Patch(color=colour) for colour in colours.values()],
        labels=[printable(label if len(label) <= 20 else f"{label[:19]}…") for label in colours],
        loc="outside upper center",
        ncols=LEGEND_COLUMNS,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def draw_attention(given: ModelInput) -> Figure:
    """Narrow enough to be read on a phone."""
    figure = Figure(figsize=(4.4, 5), layout="constrained")
    over, matrix = figure.subplots(2, height_ratios=[2, 3])
    _attention_panels(over, matrix, given)
    return figure


def label_colours(predictions: Sequence[Prediction]) -> dict[str, str]:
    present = sorted({segment.label for prediction in predictions for segment in prediction.segments})
    known = (FAMILIAR if set(present) <= {*FAMILIAR, *GREYS} else {}) | GREYS
    spare = [to_hex(colormaps[name](i)) for name in ("tab10", "tab20b") for i in range(colormaps[name].N)]
    return {label: known.get(label, spare[i % len(spare)]) for i, label in enumerate(present)}


def minutes(seconds: float) -> str:
    """As a player counts: 1:19, or 1:01:19."""
    hours, rest = divmod(int(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def model_input(
    recognizer: Recognizer, source: AudioInput, predictions: Sequence[Prediction], rate: int | None = None
) -> ModelInput | None:
    """All of a clip, or the strongest segment of a long recording. `None` if there is nothing to show."""
    engine: Any = recognizer.scorer.engine
    attends = hasattr(engine, "model") and network_kind(engine.model.config) == "hybrid"
    voiced = [segment for each in predictions for segment in each.segments if segment.label != NO_VOICE]
    voiced = [segment for segment in voiced if segment.start < min(segment.end, predictions[0].duration)]
    if not voiced or not (attends or recognizer.scorer.trims):
        return None
    moment = strongest_segment(voiced) or voiced[0]
    prediction = next(each for each in predictions if moment in each.segments)
    start, end = (0.0, None) if prediction.duration <= WINDOW_SECONDS else (moment.start, moment.end)
    span = (start, end and min(end, start + WINDOW_SECONDS), prediction.channel)
    (clip,) = read_spans(source, [span], sampling_rate=rate)
    if not len(kept := _kept(recognizer, clip)):
        return None
    attentions = engine.run([clip[kept]], output_attentions=True).attentions if attends else None
    attention = np.asarray(attentions[0][0].float().mean(0).cpu()) if attentions else None
    return ModelInput(start, clip, kept, attention)


def _envelopes(source: AudioInput, predictions: Sequence[Prediction], rate: int | None) -> list[Waveform]:
    """Read block by block, so that a long file's picture takes no more memory than a clip's."""
    step = max(round(predictions[0].duration * SAMPLING_RATE / POINTS), 1)
    envelopes = np.zeros(
        (len(predictions), 2, round(predictions[0].duration * SAMPLING_RATE) // step + 1), np.float32
    )
    position = 0
    for block in Recording(source, rate).blocks([prediction.channel for prediction in predictions]):
        starts = np.unique([0, *range(-position % step, len(block[0]), step)])
        points = (position + starts) // step
        for (low, high), samples in zip(envelopes, block, strict=True):
            low[points] = np.minimum(low[points], np.minimum.reduceat(samples, starts))
            high[points] = np.maximum(high[points], np.maximum.reduceat(samples, starts))
        position += len(block[0])
    return list(envelopes)


def _waveform(axes: Axes, envelope: Waveform, duration: float, title: str) -> None:
    axes.fill_between(np.linspace(0, duration, envelope.shape[1]), *envelope, color=INK, linewidth=0.4)
    axes.set_title(printable(title), loc="left", parse_math=False)
    axes.set(xlim=(0, duration), ylabel="amplitude")


def _timeline(axes: Axes, prediction: Prediction, colours: dict[str, str]) -> None:
    for label, colour in colours.items():
        if segments := [segment for segment in prediction.segments if segment.label == label]:
            corners = [(s.start, 0.0, s.start, s.score, s.end, s.score, s.end, 0.0) for s in segments]
            axes.fill(*np.reshape(corners, (-1, 2)).T, color=colour, linewidth=0)
    axes.set(xlim=(0, prediction.duration), ylim=(0, 1), xlabel="seconds", ylabel="score")


def _kept(recognizer: Recognizer, clip: Waveform) -> NDArray[np.int_]:
    """The numbers of the samples that the model receives."""
    spans = [
        np.arange(piece.start, piece.end) for piece in voiced_pieces(clip, recognizer.scorer.sensitivity)
    ]
    kept = np.concatenate([np.zeros(0, int), *spans])
    return kept[slice(*voiced_span(clip[kept]))] if recognizer.scorer.trims else kept


def _trimming(before: Axes, after: Axes, given: ModelInput) -> None:
    start, clip, kept, _ = given
    times = start + np.arange(len(clip)) / SAMPLING_RATE
    before.plot(times, clip, color=INK, linewidth=0.4)
    for run in np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1):
        before.axvspan(times[run[0]], times[run[-1]], color=FAMILIAR["happy"], alpha=0.25, linewidth=0)
    after.plot(times[: len(kept)], clip[kept], color=INK, linewidth=0.4)
    before.set_title("Before trimming (shaded: what is kept)", loc="left")
    after.set_title("After trimming: what the model receives", loc="left")
    for axes in (before, after):
        axes.set(xlim=(start, start + len(clip) / SAMPLING_RATE), ylabel="amplitude")


def _attention_panels(over: Axes, matrix: Axes, given: ModelInput) -> None:
    assert given.attention is not None
    voice, shares = given.clip[given.kept], given.attention * given.attention.shape[1]
    duration = len(voice) / SAMPLING_RATE
    audible = np.pad(voice, (0, max(1024 - len(voice), 0))) + 1e-9
    with np.errstate(divide="ignore"):
        *_, image = over.specgram(
            audible, NFFT=400, Fs=SAMPLING_RATE / 1000, noverlap=320, xextent=(0, duration), cmap="gray_r"
        )
    image.set_clim(image.get_clim()[1] - 70)
    over.set_title("Attention, over the spectrogram", loc="left")
    over.set(ylabel="kHz")
    curve = over.twinx()
    edges = np.linspace(0, duration, shares.shape[1] + 1)
    curve.stairs(shares.mean(axis=0), edges, color=FAMILIAR["angry"], fill=True, alpha=0.35)
    curve.set(xlim=(0, duration), ylim=(0, None), ylabel=EVEN_SHARES)
    extent = (0, duration, 0, duration)
    cells = matrix.imshow(shares, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=0)
    matrix.figure.colorbar(cells, cax=matrix.inset_axes((1.01, 0, 0.02, 1)), label=EVEN_SHARES)
    matrix.set_title("Whisper on the acoustic stream", loc="left")
    onset = minutes(given.start + given.kept[0] / SAMPLING_RATE)
    matrix.set(xlabel=f"seconds of voice, from {onset}", ylabel="Whisper's seconds")
