"""Pictures of one recording: its timeline under its waveform, what trimming cuts, and the attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotone.audio import SAMPLING_RATE, AudioInput, Recording, Waveform, read_audio
from emotone.audio.trimming import voiced_span
from emotone.checkpoint import network_kind
from emotone.errors import needs_extra
from emotone.inference.pieces import voiced_pieces
from emotone.inference.recognizer import Recognizer
from emotone.inference.scoring import WINDOW
from emotone.labels import NO_VOICE
from emotone.results import Prediction
from emotone.text import printable

with needs_extra("demo", "Drawing"):
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

POINTS = 2_000
INK, PAUSE = "#33475b", "#e3e3e3"
FAMILIAR = {
    "angry": "#d62728",
    "disgust": "#2ca02c",
    "fear": "#9467bd",
    "happy": "#f2b01e",
    "neutral": "#8c9aa6",
    "sad": "#1f77b4",
}


def draw_recording(
    recognizer: Recognizer,
    source: AudioInput,
    predictions: Sequence[Prediction],
    sampling_rate: int | None = None,
) -> Figure:
    """The waveform and timeline of each prediction's channel.

    For one short clip, also what trimming cuts (if the model trims or attends) and the hybrid's attention.
    """
    first = predictions[0]
    clip, kept, attention = np.zeros(0, np.float32), np.zeros(0, int), None
    if len(predictions) == 1 and first.duration * SAMPLING_RATE <= WINDOW:
        clip = read_audio(source, sampling_rate=sampling_rate, channel=first.channel)
        kept = _kept(recognizer, clip)
        attention = _attention(recognizer, clip[kept]) if len(kept) else None
    shows_trimming = len(kept) > 0 and (recognizer.scorer.trims or attention is not None)
    heights = (
        [1.6, 0.9] * len(predictions)
        + [1.3] * (2 if shows_trimming else 0)
        + ([] if attention is None else [2.2, 2.2])
    )
    figure = Figure(figsize=(11, sum(heights) + 0.9), layout="constrained")
    panels = iter(figure.subplots(len(heights), height_ratios=heights))
    colours = _colours(predictions)
    for prediction, envelope in zip(predictions, _envelopes(source, predictions, sampling_rate), strict=True):
        channel = "" if prediction.channel is None else f"Channel {prediction.channel}: "
        _waveform(
            next(panels),
            envelope,
            prediction.duration,
            f"{channel}{prediction.label} ({prediction.score:.2f})",
        )
        _timeline(next(panels), prediction, colours)
    if shows_trimming:
        _trimming(next(panels), next(panels), clip, kept)
    if attention is not None:
        _attention_panels(next(panels), next(panels), clip[kept], attention)
    legend = figure.legend(
        handles=[Patch(color=colour) for colour in colours.values()],
        labels=[printable(label) for label in colours],
        loc="outside upper right",
        ncols=7,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.supxlabel("seconds", fontsize="medium")
    return figure


def _colours(predictions: Sequence[Prediction]) -> dict[str, Any]:
    present = sorted({segment.label for prediction in predictions for segment in prediction.segments})
    known = (FAMILIAR if set(present) <= {*FAMILIAR, NO_VOICE} else {}) | {NO_VOICE: PAUSE}
    spare = [colormaps[name](i) for name in ("tab10", "tab20b") for i in range(colormaps[name].N)]
    return {label: known.get(label, spare[i % len(spare)]) for i, label in enumerate(present)}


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


def _timeline(axes: Axes, prediction: Prediction, colours: dict[str, Any]) -> None:
    for label, colour in colours.items():
        if segments := [segment for segment in prediction.segments if segment.label == label]:
            corners = [(s.start, 0.0, s.start, s.score, s.end, s.score, s.end, 0.0) for s in segments]
            axes.fill(*np.reshape(corners, (-1, 2)).T, color=colour, linewidth=0)
    axes.set(xlim=(0, prediction.duration), ylim=(0, 1), ylabel="score")


def _kept(recognizer: Recognizer, clip: Waveform) -> NDArray[np.int_]:
    """The numbers of the samples that the model hears."""
    spans = [
        np.arange(piece.start, piece.end) for piece in voiced_pieces(clip, recognizer.scorer.sensitivity)
    ]
    kept = np.concatenate([np.zeros(0, int), *spans])
    return kept[slice(*voiced_span(clip[kept]))] if recognizer.scorer.trims else kept


def _trimming(before: Axes, after: Axes, clip: Waveform, kept: NDArray[np.int_]) -> None:
    times = np.arange(len(clip)) / SAMPLING_RATE
    before.plot(times, clip, color=INK, linewidth=0.4)
    for run in np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1):
        before.axvspan(times[run[0]], times[run[-1]], color=FAMILIAR["happy"], alpha=0.25, linewidth=0)
    after.plot(times[: len(kept)], clip[kept], color=INK, linewidth=0.4)
    before.set_title("Before trimming (shaded: what is kept)", loc="left")
    after.set_title("After trimming: what the model hears", loc="left")
    for axes in (before, after):
        axes.set(xlim=(0, len(clip) / SAMPLING_RATE), ylabel="amplitude")


def _attention(recognizer: Recognizer, clip: Waveform) -> Waveform | None:
    """`(Whisper frames, acoustic frames)`, the mean over heads; `None` for a model without it."""
    engine: Any = recognizer.scorer.engine
    if not hasattr(engine, "model") or network_kind(engine.model.config) != "hybrid":
        return None
    attentions = engine.run([clip], output_attentions=True).attentions
    return np.asarray(attentions[0][0].float().mean(0).cpu()) if attentions else None


def _attention_panels(over: Axes, matrix: Axes, clip: Waveform, attention: Waveform) -> None:
    duration = len(clip) / SAMPLING_RATE
    audible = np.pad(clip, (0, max(1024 - len(clip), 0))) + 1e-9
    with np.errstate(divide="ignore"):
        *_, image = over.specgram(
            audible, NFFT=400, Fs=SAMPLING_RATE / 1000, noverlap=320, xextent=(0, duration), cmap="gray_r"
        )
    image.set_clim(image.get_clim()[1] - 70)
    over.set_title("Cross-attention over the spectrogram: what each moment receives", loc="left")
    over.set(ylabel="kHz")
    received = attention.mean(axis=0) * attention.shape[1]
    curve = over.twinx()
    curve.stairs(
        received, np.linspace(0, duration, len(received) + 1), color=FAMILIAR["angry"], fill=True, alpha=0.35
    )
    curve.set(xlim=(0, duration), ylim=(0, None), ylabel="times an even share")
    matrix.imshow(attention, origin="lower", aspect="auto", extent=(0, duration, 0, duration), cmap="magma")
    matrix.set_title("Cross-attention: Whisper's moments (up) on the acoustic stream's (across)", loc="left")
    matrix.set(ylabel="seconds")
