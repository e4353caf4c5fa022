"""Ratings on EmoTale, by folds of speakers: python -m research.measure_ratings EMOTALE OUTPUT

It writes EmoTale's annotations as a manifest with a row for each rater, and runs `emotone compare` on that.
"""

import shutil
from pathlib import Path

import pandas as pd

from emotone.cli import run
from emotone.cli.compare import compare
from emotone.corpora import CORPORA

RESULTS = Path(__file__).with_name("results") / "ratings"
COLUMNS = {"cat": "label", "A": "arousal", "V": "valence", "D": "dominance"}
RATERS = ("a1", "a2", "a3")


def rows_by_rater(emotale: Path) -> pd.DataFrame:
    wide = pd.read_csv(emotale / "annotations.csv")
    clips = {
        "path": [emotale.resolve() / "wav" / name for name in wide["file"]],
        "speaker": wide["file"].str.split("_").str[1],
    }
    rows = pd.concat(
        pd.DataFrame(
            {**clips, "rater": rater, **{name: wide[f"{rater}_{key}"] for key, name in COLUMNS.items()}}
        )
        for rater in RATERS
    )
    return rows.assign(label=rows["label"].map(CORPORA["emotale"].labels))


def measure(emotale: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    rows_by_rater(emotale).to_csv(manifest := output / "emotale.csv", index=False)
    compare(["hybrid-ratings", "score_validation=false"], output / "folds", str(manifest))
    RESULTS.mkdir(exist_ok=True)
    for name in ("comparison.md", "comparison.json"):
        shutil.copyfile(output / "folds" / name, RESULTS / name)


if __name__ == "__main__":
    run(measure)
