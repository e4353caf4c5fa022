"""A run's folder: whose it is, how far it got, how it resumes, and what it holds at the end."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from transformers import TrainerCallback, TrainerState

from emotone.checkpoint import ADAPTATION, CLIPS, RECIPE, RUN
from emotone.corpora import column, label_names
from emotone.corpora.table import judgements
from emotone.errors import EmotoneError
from emotone.files import atomic, cache_folder
from emotone.text import spreadsheet_text
from emotone.training.recipe import PUBLISHING_KEYS, Recipe, load_recipe


@contextmanager
def writing_weights(folder: str | Path | None) -> Iterator[None]:
    """torch and safetensors report a full disk as errors of their own, which name neither it nor the file."""
    try:
        yield
    except (RuntimeError, SafetensorError) as error:
        raise EmotoneError(
            f"{folder}: the weights cannot be written. Check the free space, and repeat the command to go on "
            f"from the last whole epoch. The cause: {error}"
        ) from error


class RunFolder:
    """`run.json` is written last, so it marks a finished run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.clips, self.record = path / RECIPE, path / CLIPS, path / RUN
        self.progress = path / "training-state"

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep a second command out. The system frees the lock of a run that is killed."""
        name = hashlib.sha256(bytes(self.path.resolve())).hexdigest()[:24]
        try:
            held = FileLock(cache_folder("locks") / name).acquire(blocking=False)
        except Timeout:
            raise EmotoneError(
                f"{self.path} is in use by a run that is still going. Wait, or give another --output."
            ) from None
        with held:
            yield

    def claim(self, recipe: Recipe, splits: Mapping[str, Dataset]) -> None:
        """Take an empty folder, or one of this very run; refuse any other."""
        frames = [
            pd.DataFrame(
                {name: column(table, name) for name in ("id", "corpus", "digest", "speaker")}
            ).assign(split=split, label=label_names(table), **judgements(table))
            for split, table in splits.items()
        ]
        rows = pd.concat(frames).map(spreadsheet_text, na_action="ignore")
        clips = rows.to_csv(index=False, lineterminator="\n").encode()
        if self.record.is_file() or self._has_results():
            if not (self.recipe.is_file() and self.clips.is_file()):
                raise self._taken("other files")
            started = dict(load_recipe(self.recipe).with_whole_paths())
            if differing := [
                key for key, value in recipe if value != started[key] and key not in PUBLISHING_KEYS
            ]:
                raise self._taken(f"a run of another recipe (it differs in {', '.join(differing)})")
            if self.clips.read_bytes() != clips:
                raise self._taken("a run on other clips")
            return
        # A run that stopped within its first epoch has nothing to lose.
        ours = {self.progress, self.recipe, self.clips} if self.progress.is_dir() else set()
        if self.path.is_file() or set(self.path.glob("[!.]*")) - ours:
            raise self._taken("other files")
        self.progress.mkdir(parents=True, exist_ok=True)
        for file, content in ((self.recipe, recipe.to_yaml().encode()), (self.clips, clips)):
            with atomic(file) as draft:
                draft.write_bytes(content)

    def _has_results(self) -> bool:
        """Adaptation trains each fold in a folder of its own, and writes its report before the model."""
        folds = (RunFolder(fold) for fold in self.progress.glob("fold-*"))
        return any(each.checkpoints() for each in (self, *folds)) or (self.path / ADAPTATION).is_file()

    def _taken(self, content: str) -> EmotoneError:
        return EmotoneError(f"{self.path} already holds {content}. Give a new or empty folder as --output.")

    def checkpoint(self, step: int) -> Path:
        return self.progress / f"checkpoint-{step}"

    def checkpoints(self) -> list[Path]:
        """The whole ones, oldest first. The Trainer writes its state last, and a kill can cut that short."""
        steps = {}
        for state in self.progress.glob("checkpoint-*/trainer_state.json"):
            try:
                steps[json.loads(state.read_bytes())["global_step"]] = state.parent
            except json.JSONDecodeError:
                continue
        return [steps[step] for step in sorted(steps)]

    def finish(self, record: dict[str, Any]) -> None:
        for weights in (*self.path.glob("*.safetensors"), *self.path.glob("adapter/*.safetensors")):
            shutil.copymode(self.recipe, weights)  # safetensors lets only the owner read its files
        with atomic(self.record) as draft:
            draft.write_text(json.dumps(record, indent=1) + "\n")

    def tidy(self) -> None:
        """Apart from `finish`, so that repeating the command also clears what a kill left here."""
        if self.record.is_file() and self.progress.is_dir():
            if (events := self.progress / "runs").is_dir():  # where the Trainer has TensorBoard write
                shutil.copytree(events, self.path / "tensorboard", dirs_exist_ok=True)
            shutil.rmtree(self.progress)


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
    if hasattr(model, "peft_config"):  # which saves its adapter alone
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
