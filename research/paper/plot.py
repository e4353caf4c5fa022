"""Accuracy against cost: the SETEAB paper's Figure 2, with our results beside its own."""

from pathlib import Path
from statistics import mean

from emotone.evaluation.plots import new_figure, save
from research.paper.figures import PAPER, Result, by_variant, title

MARKERS = "osD^v<>pPXh*"


def plot_accuracy_against_cost(results: list[Result], file: Path) -> None:
    """The paper's average over five corpora, then a panel for each corpus that we ran."""
    corpora, variants = PAPER["corpora"], by_variant(results, "emobox")
    scores = {name: {run["corpora"][0]: run["mean"]["ua"] for run in runs} for name, runs in variants.items()}
    for ours in scores.values():
        if set(ours) == set(corpora):
            ours["average"] = mean(ours.values())
    panels = ["average", *(corpus for corpus in corpora if any(corpus in ours for ours in scores.values()))]
    colours = {recipe: f"C{i}" for i, row in enumerate(PAPER["models"].values()) for recipe in row["recipes"]}

    figure = new_figure(3.3 * len(panels) + 3.2, 4)
    legend = {}
    for axes, panel in zip(
        figure.subplots(1, len(panels), squeeze=False, sharex=True)[0], panels, strict=True
    ):
        for model, row in PAPER["models"].items():
            ua = row["ua"][[*corpora, "average"].index(panel)]
            legend[f"{model}, the paper's"] = axes.scatter(
                row["giga"],
                ua,
                s=90,
                facecolors="none",
                edgecolors=colours[row["recipes"][0]],
                linewidths=1.5,
            )
        for index, (name, runs) in enumerate(variants.items()):
            if panel in scores[name]:
                legend[name] = axes.scatter(
                    runs[0]["multiply_accumulates"] / 1e9,
                    100 * scores[name][panel],
                    color=colours.get(runs[0]["recipe"], "0.35"),
                    marker=MARKERS[index % len(MARKERS)],
                )
        axes.set(xscale="log", title="Average of five corpora" if panel == "average" else title(panel))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.1)
        axes.grid(alpha=0.25)
    figure.supxlabel("billions of multiply-accumulates for 5 s of audio", fontsize="medium")
    figure.supylabel("UA (%)", fontsize="medium")
    figure.legend(list(legend.values()), list(legend), loc="outside right center", frameon=False, fontsize=8)
    save(figure, file)
