"""The metrics as a module of the `evaluate` library. Unlike `evaluate.load`, it needs no network."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from emotone.evaluation.metrics import METRIC_NAMES, score
from emotone.files import cache_folder


class EmotionMetrics(evaluate.Metric):  # type: ignore[misc]
    """`EmotionMetrics().compute(predictions=probabilities, references=class_numbers)`; also `add_batch`."""

    def __init__(self, **options: Any) -> None:
        alone = options.get("num_process", 1) == 1
        super().__init__(**{"keep_in_memory": alone, "cache_dir": str(cache_folder("metrics")), **options})

    def _info(self) -> Any:
        return evaluate.MetricInfo(
            description=", ".join(METRIC_NAMES.values()),
            citation="",
            inputs_description="predictions: each clip's probabilities. references: its class number.",
            features=datasets.Features(
                predictions=datasets.List(datasets.Value("float64")), references=datasets.Value("int64")
            ),
        )

    def _compute(self, predictions: Sequence[Sequence[float]], references: Sequence[int]) -> dict[str, float]:
        return score(list(references), list(predictions))
