"""Several recipes on the same folds."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from emotone.corpora import Fold
from emotone.errors import EmotoneError
from emotone.evaluation.metrics import paired_difference
from emotone.evaluation.records import write_json, write_text
from emotone.evaluation.tables import escaped, markdown_table, percent
from emotone.experiments.trials import (
    FOLD_METRICS,
    Trial,
    fold_caveats,
    folder_name,
    majority_trial,
    run_trial,
    save_folds,
)
from emotone.training import Recipe

MAJORITY = "majority class"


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
    """In UA: over all the folds' clips with an interval, and fold by fold."""
    ours, theirs = first.pooled, second.pooled
    gain, interval = paired_difference(
        ours.references, ours.probabilities, theirs.probabilities, ours.independent_units()[1]
    )
    by_fold = {
        name: test.scores()["ua"] - second.tests[name].scores()["ua"] for name, test in first.tests.items()
    }
    return {"ua": gain, "interval": interval, "folds": by_fold}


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
    blocks = [
        f"Scores (%) on the {comparison['split']} clips: the mean and standard deviation over folds.",
        markdown_table(
            ["recipe", "UA", "WA", "macro F1", "parameters", "multiply-accumulates in 5 s"], scores
        ),
        f"Paired differences on all the folds' clips together, resampling {comparison['resampled']}.",
        markdown_table(["recipe", "minus", "UA points", "95% interval", "folds won"], differences),
        "UA (%) by fold.",
        markdown_table(["fold", "clips", *recipes], by_fold),
        "\n".join(f"- {escaped(caveat)}" for caveat in all_caveats(comparison)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
