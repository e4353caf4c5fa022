"""Several recipes on the same folds, and how their accuracy grows with the number of labelled clips."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from emotone.corpora import Fold, combine, label_names, with_validation
from emotone.corpora.table import fingerprint, stratified_sample
from emotone.errors import EmotoneError
from emotone.evaluation.concordance import CCC_KEY, shown_ccc
from emotone.evaluation.metrics import UA_KEY
from emotone.evaluation.plots import GREY, new_figure, save
from emotone.files import claim_folder, write_json, write_text
from emotone.labels import VOICE
from emotone.text import escaped, folder_name, markdown_table, percent
from emotone.training import Recipe
from emotone.training.cross_validation import (
    FOLD_METRICS,
    Trial,
    fold_caveats,
    majority_trial,
    run_trial,
    save_folds,
)

MAJORITY = "majority class"


MIN_CLIPS_PER_LABEL = 2


def compare(
    recipes: Sequence[Recipe], folds: Sequence[Fold], output: Path, split: str = "test"
) -> dict[str, Any]:
    """Train what is not yet trained, and write comparison.json and comparison.md."""
    if twice := [name for name, count in Counter(recipe.name for recipe in recipes).items() if count > 1]:
        raise EmotoneError(f"Two recipes are named {twice[0]}. Give each once, or rename one.")
    save_folds(folds, output)
    trials = {MAJORITY: majority_trial(folds, split)}
    for recipe in recipes:
        folder = output / folder_name(recipe.name)
        trials[recipe.name] = run_trial(recipe, folds, folder, split)
        trials[recipe.name].pooled.save_csv(folder / f"{split}.csv")
    comparison = {
        "split": split,
        "labels": trials[MAJORITY].pooled.classes,
        "resampled": trials[MAJORITY].pooled.independent_units()[0],
        "caveats": fold_caveats(folds, split),
        "recipes": {name: trial.summary() for name, trial in trials.items()},
        "differences": [
            {"recipe": later, "minus": earlier, **difference(trials[later], trials[earlier])}
            for earlier, later in combinations(trials, 2)
        ],
    }
    write_json(output / "comparison.json", comparison)
    write_text(output / "comparison.md", comparison_markdown(comparison))
    return comparison


def difference(first: Trial, second: Trial) -> dict[str, Any]:
    """Over all the folds' clips with intervals, and in UA fold by fold."""
    by_fold = {
        name: test.scores()["ua"] - second.tests[name].scores()["ua"] for name, test in first.tests.items()
    }
    return first.pooled.minus(second.pooled) | {"folds": by_fold}


def mean_and_spread(summary: dict[str, Any], metric: str) -> str:
    spread = f" ± {percent(summary['std'][metric])}" if summary["std"] else ""
    return percent(summary["mean"][metric]) + spread


def all_caveats(comparison: dict[str, Any]) -> list[str]:
    recipes = comparison["recipes"].items()
    return [
        *comparison["caveats"],
        *(f"{name}, {each}" for name, entry in recipes for each in entry["caveats"]),
    ]


def comparison_markdown(comparison: dict[str, Any]) -> str:
    blocks = [
        *(() if comparison["labels"] == [VOICE] else _label_blocks(comparison)),
        *_rating_blocks(comparison),
        "\n".join(f"- {escaped(caveat)}" for caveat in all_caveats(comparison)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _rating_blocks(comparison: dict[str, Any]) -> list[str]:
    scores = [
        [
            recipe,
            name,
            shown_ccc(each),
            f"{min(each['folds'].values()):.3f} to {max(each['folds'].values()):.3f}",
            f"{each['correlation']:.3f}",
        ]
        for recipe, summary in comparison["recipes"].items()
        for name, each in summary.get("ratings", {}).items()
    ]
    if not scores:
        return []
    differences = [
        [row["recipe"], row["minus"], name, shown_ccc(each, "+")]
        for row in comparison["differences"]
        for name, each in row.get("ratings", {}).items()
    ]
    return [
        f"Ratings of all the folds' clips together, resampling {comparison['resampled']}. {CCC_KEY}",
        markdown_table(["recipe", "rating", "CCC (95% interval)", "range over folds", "correlation"], scores),
        markdown_table(["recipe", "minus", "rating", "CCC (95% interval)"], differences)
        if differences
        else "",
    ]


def _label_blocks(comparison: dict[str, Any]) -> list[str]:
    recipes = comparison["recipes"]
    scores = [
        [
            name,
            *(mean_and_spread(summary, metric) for metric in FOLD_METRICS),
            f"{summary['parameters'] / 1e6:.2f} M" if "parameters" in summary else "",
            f"{summary['multiply_accumulates'] / 1e9:.3f} G" if "parameters" in summary else "",
        ]
        for name, summary in recipes.items()
    ]
    differences = [
        [
            row["recipe"],
            row["minus"],
            f"{100 * row['ua']:+.1f}",
            " to ".join(f"{100 * bound:+.1f}" for bound in row["interval"]),
            f"{sum(gain > 0 for gain in row['folds'].values())} of {len(row['folds'])}",
        ]
        for row in comparison["differences"]
    ]
    by_fold = [
        [fold, str(row["clips"]), *(percent(summary["folds"][fold]["ua"]) for summary in recipes.values())]
        for fold, row in recipes[MAJORITY]["folds"].items()
    ]
    return [
        f"Scores (%) on the {comparison['split']} clips: the mean and deviation over folds. {UA_KEY}",
        markdown_table(
            ["recipe", "UA", "WA", "macro F1", "parameters", "multiply-accumulates in 5 s"], scores
        ),
        f"Paired differences on all the folds' clips together, resampling {comparison['resampled']}.",
        markdown_table(["recipe", "minus", "UA points", "95% interval", "folds won"], differences),
        "UA (%) by fold.",
        markdown_table(["fold", "clips", *recipes], by_fold),
    ]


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
    if set(label_names(folds[0]["train"])) == {VOICE}:
        raise EmotoneError("--clips plots UA, and these clips have ratings and no labels. Leave it out.")
    smaller = {size: [with_fewer_clips(fold, size, seed) for fold in folds] for size in sorted(sizes)}
    claim_folder(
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
