"""Figures. They are drawn without pyplot, so no window opens and no global state changes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from emotone.files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f63a8", "#d9730d", "#8a8f98"


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # half a second that only drawing should pay

    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def save(figure: "Figure", file: Path) -> None:
    with atomic(Path(file)) as draft:
        figure.savefig(draft)


def plot_curves(history: Sequence[Mapping[str, float]], file: Path) -> None:
    """Loss and validation scores by epoch, from rows such as `{"epoch", "loss", "eval_ua"}`."""
    figure = new_figure(9, 3.4)
    panels = {
        "loss": {"loss": "training", "eval_loss": "validation"},
        "validation score": {"eval_ua": "UA", "eval_macro_f1": "macro F1", "eval_ccc": "CCC"},
    }
    for axes, (title, curves) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for (key, name), colour in zip(curves.items(), (BLUE, ORANGE, GREY), strict=False):
            points = [(row["epoch"], row[key]) for row in history if row.get(key) is not None]
            if points:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=name)
                axes.legend(frameon=False)
        axes.set(xlabel="epoch", ylabel=title)
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.25)
    save(figure, file)
