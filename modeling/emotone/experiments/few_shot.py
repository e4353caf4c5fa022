"""Accuracy against the number of labelled clips: how much data each way of adapting needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from emotone.corpora import Fold, combine, label_names, with_validation
from emotone.errors import EmotoneError
from emotone.evaluation.plots import GREY, new_figure, save
from emotone.evaluation.records import claim, fingerprint, write_json, write_text
from emotone.evaluation.sampling import stratified_sample
from emotone.evaluation.tables import escaped, markdown_table
from emotone.experiments.comparison import MAJORITY, all_caveats, compare, mean_and_spread
from emotone.training import Recipe

MIN_CLIPS_PER_LABEL = 2


def with_fewer_clips(fold: Fold, clips: int, seed: int) -> Fold:
    """The same test clips, and `clips` others. Validation comes out of those, as it would for a user."""
    pool = combine([fold["train"], fold["validation"]])
    least = MIN_CLIPS_PER_LABEL * len(set(label_names(pool)))
    if not least <= clips <= len(pool):
        raise EmotoneError(f"--clips {clips} is not possible in {fold.name}. Give {least} to {len(pool)}.")
    train, validation = with_validation(stratified_sample(pool, clips, seed), seed)
    smaller = Fold(train=train, validation=validation, test=fold["test"])
    smaller.name = fold.name
    return smaller


def accuracy_by_clips(
    recipes: Sequence[Recipe], folds: Sequence[Fold], sizes: Sequence[int], output: Path, seed: int = 0
) -> dict[str, Any]:
    """One comparison for each size, in `output/N-clips`, then curve.json, curve.md and curve.png."""
    smaller = {size: [with_fewer_clips(fold, size, seed) for fold in folds] for size in sorted(sizes)}
    claim(
        output / "job.json", {"seed": seed, "tests": [fingerprint(fold["test"]) for fold in folds]}, "folds"
    )
    comparisons = {size: compare(recipes, parts, output / f"{size}-clips") for size, parts in smaller.items()}
    curve = {
        "clips": list(comparisons),
        "folds": len(folds),
        "recipes": {
            name: [
                {key: each["recipes"][name][key] for key in ("mean", "std", "pooled")}
                for each in comparisons.values()
            ]
            for name in [MAJORITY, *(recipe.name for recipe in recipes)]
        },
        "caveats": all_caveats(comparisons[max(sizes)]),
    }
    write_json(output / "curve.json", curve)
    write_text(output / "curve.md", curve_markdown(curve))
    plot_accuracy_by_clips(curve, output / "curve.png")
    return curve


def curve_markdown(curve: dict[str, Any]) -> str:
    rows = [
        [name, *(mean_and_spread(point, "ua") for point in points)]
        for name, points in curve["recipes"].items()
    ]
    blocks = [
        "UA (%) by the number of labelled clips, validation included: the mean and deviation over folds.",
        markdown_table(["recipe", *(f"{size} clips" for size in curve["clips"])], rows),
        "\n".join(f"- {escaped(caveat)}" for caveat in curve["caveats"]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def plot_accuracy_by_clips(curve: dict[str, Any], file: Path) -> None:
    figure = new_figure(7.5, 4)
    axes, sizes = figure.subplots(), curve["clips"]
    for name, points in curve["recipes"].items():
        scores = [100 * point["mean"]["ua"] for point in points]
        if name == MAJORITY:
            axes.plot(sizes, scores, "--", color=GREY, label=name)
            continue
        spreads = [100 * point["std"]["ua"] for point in points] if curve["folds"] > 1 else None
        axes.errorbar(sizes, scores, spreads, fmt="o-", capsize=3, elinewidth=0.8, label=name)
    axes.set(xscale="log", xlabel="labelled clips", ylabel="UA (%), with its deviation over folds")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    save(figure, file)
