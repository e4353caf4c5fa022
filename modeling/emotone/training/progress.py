"""What a run shows while it trains, and the history that it keeps."""

import sys
import time
from datetime import timedelta
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerState

HISTORY_KEYS = ("loss", "eval_loss", "eval_ua", "eval_macro_f1", "seconds")


def history(state: TrainerState) -> list[dict[str, float]]:
    """A row for each epoch, from the Trainer's separate entries for training and validation."""
    epochs: dict[int, dict[str, float]] = {}
    for entry in state.log_history:
        row = epochs.setdefault(round(entry["epoch"]), {"epoch": round(entry["epoch"])})
        row |= {key: round(entry[key], 4) for key in HISTORY_KEYS if key in entry}
    return list(epochs.values())


class Progress(TrainerCallback):
    """A bar on a terminal, and a line for each epoch anywhere. Both tell the time left."""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.first_step, self.began = state.global_step, time.monotonic()
        self.epoch_began = self.began
        hidden = None if state.is_world_process_zero else True
        self.bar = tqdm(
            total=state.max_steps, initial=state.global_step, unit="step", leave=False, disable=hidden
        )

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        now = time.monotonic()
        state.log_history[-1]["seconds"], self.epoch_began = now - self.epoch_began, now
        left = (
            (now - self.began) / (state.global_step - self.first_step) * (state.max_steps - state.global_step)
        )
        row = history(state)[-1]
        if state.is_world_process_zero:
            tqdm.write(
                f"epoch {row['epoch']}/{state.num_train_epochs}: loss {row['loss']:.3f}, "
                f"validation loss {row['eval_loss']:.3f}, UA {row['eval_ua']:.1%}, "
                f"{timedelta(seconds=round(left))} left",
                file=sys.stderr,
            )

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.bar.close()
