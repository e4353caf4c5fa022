"""What the Trainer's own checkpoints get wrong when a run is stopped, copied or moved."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import TrainerCallback, TrainerState

from emotone.errors import EmotoneError
from emotone.models import HybridForAudioClassification
from emotone.training.folder import RunFolder


class Checkpoints(TrainerCallback):
    """Keeps the last few and the best. The Trainer would go by time of change, which copying shuffles."""

    def __init__(self, folder: RunFolder, kept: int) -> None:
        self.folder, self.kept = folder, kept

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if state.best_global_step:  # the saved path is of where the folder was
            state.best_model_checkpoint = str(self.folder.checkpoint(state.best_global_step))

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if args.should_save:
            best = self.folder.checkpoint(state.best_global_step or 0)
            for old in set(self.folder.checkpoints()[: -self.kept]) - {best}:
                shutil.rmtree(old)


@contextmanager
def saving_only_what_trains(model: Any) -> Iterator[None]:
    """A resumed run loads its frozen backbones afresh, so each epoch need not write their 320 MB."""
    if not isinstance(model, HybridForAudioClassification):
        yield
        return
    model._keys_to_ignore_on_save = set(model.state_dict()) - set(model.trained_state())
    try:
        yield
    finally:
        model._keys_to_ignore_on_save = set()


def last_epoch(folder: RunFolder, planned: int, steps_per_epoch: int) -> int:
    """The epoch with which the run ends. The Trainer would go on after it had stopped early."""
    if not (saved := folder.checkpoints()):
        return planned
    state = TrainerState.load_from_json(str(saved[-1] / "trainer_state.json"))
    done = round(state.epoch or 0)
    if state.global_step != done * steps_per_epoch:
        raise EmotoneError(
            f"{folder.path} was started on another number of processes or GPUs. "
            "Resume it on as many, or give another --output."
        )
    callbacks: Any = state.stateful_callbacks
    return done if callbacks["TrainerControl"]["args"]["should_training_stop"] else planned
