"""A run's folder: whose it is, how far it got, and what it holds at the end."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from datasets import Dataset

from emotone.corpora import column
from emotone.errors import EmotoneError
from emotone.files import atomic
from emotone.training.recipe import Recipe, load_recipe


class RunFolder:
    """`run.json` is written last, so it marks a finished run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.clips, self.record = path / "recipe.yaml", path / "clips.csv", path / "run.json"
        self.progress = path / "training-state"

    def claim(self, recipe: Recipe, splits: Mapping[str, Dataset]) -> None:
        """Take an empty folder, or one of this very run; refuse any other."""
        frames = [
            pd.DataFrame(
                {name: column(table, name) for name in ("id", "corpus", "digest", "speaker")}
            ).assign(split=split, label=table.features["label"].int2str(column(table, "label")))
            for split, table in splits.items()
        ]
        clips = pd.concat(frames).to_csv(index=False, lineterminator="\n").encode()
        if self.record.is_file() or self.checkpoints():
            unpublished = {"push_to_hub": None}
            if load_recipe(self.recipe).model_copy(update=unpublished) != recipe.model_copy(
                update=unpublished
            ):
                raise self._taken("a run of another recipe")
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

    def _taken(self, content: str) -> EmotoneError:
        return EmotoneError(
            f"{self.path} already holds {content}. Give another --output, or delete that one."
        )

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
        with atomic(self.record) as draft:
            draft.write_text(json.dumps(record, indent=1) + "\n")
        shutil.rmtree(self.progress)
