"""UA and recall on RAVDESS, EMOVO and URDU alone: python scripts/measure_strangers.py MODEL ROOT"""

from pathlib import Path
from statistics import mean

from emotone.cli import run
from emotone.corpora import combine, load_corpus, restrict_labels
from emotone.corpora.splits import readable
from emotone.evaluation.classifier import Classifier, fastest_device
from emotone.evaluation.predictions import Predictions, clip_frame
from emotone.evaluation.yardstick_rows import best_of_four
from emotone.evaluation.yardstick_sets import FOUR, VALIDATION_CORPORA


def measure_strangers(model: str, root: Path) -> None:
    tables = [
        restrict_labels(combine(load_corpus(name, root / name).values()), FOUR) for name in VALIDATION_CORPORA
    ]
    surveyed = readable(dict(zip(VALIDATION_CORPORA, tables, strict=True))).values()
    classifier = Classifier(model, fastest_device())
    scored = [Predictions.of(clip_frame(table), classifier.guess_table(table)) for table in surveyed]
    recalls = ", ".join(f"{label} {mean(each.recalls()[label] for each in scored):.1%}" for label in FOUR)
    print(f"UA, best of four: {mean(map(best_of_four, scored)):.1%}. Recall: {recalls}")


if __name__ == "__main__":
    run(measure_strangers)
