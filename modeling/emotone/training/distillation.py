"""A teacher's outputs as targets. They are model-labelled, and computed once for each clip."""

from collections.abc import Mapping

import numpy as np
import torch
from datasets import Dataset

from emotone.corpora import label_names, take
from emotone.errors import EmotoneError
from emotone.evaluation.heard import Heard
from emotone.inference import locate
from emotone.models import NO_VOICE
from emotone.training.outputs import run_checkpoint


def teacher_targets(
    teacher: str, splits: Mapping[str, Dataset], emotions: list[str]
) -> dict[str, torch.Tensor]:
    """`teacher_logits` over these emotions and `teacher_embedding`, for each training row."""
    if "test" in splits:
        heard = Heard.by(locate(teacher)).mask(splits["test"], validation_counts=False)
        if leaked := int(heard.sum()):
            raise EmotoneError(
                f"The teacher {teacher} heard {leaked} of these test clips. Train it on the same splits."
            )
    table = splits["train"]
    voiced = np.flatnonzero(np.array(label_names(table)) != NO_VOICE)
    config, outputs = run_checkpoint(teacher, take(table, voiced))
    if lacking := sorted(set(emotions) - set(config.emotions)):
        raise EmotoneError(
            f"The teacher {teacher} does not know {', '.join(lacking)}. Leave them out of `labels`."
        )
    logits = outputs.logits[:, [config.labels.index(emotion) for emotion in emotions]]
    return {
        name: torch.zeros(len(table), values.shape[1]).index_copy(0, torch.from_numpy(voiced), values)
        for name, values in (("teacher_logits", logits), ("teacher_embedding", outputs.embedding))
    }
