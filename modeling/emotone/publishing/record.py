"""What may be said in public about a checkpoint: its config and its run, with no local path in either."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from emotone.errors import EmotoneError
from emotone.evaluation.heard import lineage
from emotone.evaluation.records import read_json
from emotone.evaluation.yardstick import checkpoint_hash
from emotone.inference.checkpoints import CONFIG, WEIGHTS, bundled_names, locate

LOCAL = "(local)"
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
RUN_KEYS = ("seed", "corpora", "data", "epochs", "seconds", "validation", "test", "history")
MODEL_KEYS = ("base", "teacher")  # their value may be a folder's bare name


@dataclass(frozen=True)
class Record:
    """`recipe`, `run`, `metrics` and `yardstick` are empty if the folder lacks their files."""

    config: dict[str, Any]
    recipe: dict[str, Any]
    run: dict[str, Any]
    metrics: dict[str, Any]
    yardstick: dict[str, Any]
    sources: list[str]  # the corpora behind it, its base model and its teacher

    @classmethod
    def of(cls, folder: Path) -> "Record":
        config = read_json(folder / CONFIG)
        # A backbone from the Hub has a revision. One from a folder has none, whatever its name looks like.
        backbones = {
            name
            for stream in ("acoustic", "semantic")
            if config.get(f"{stream}_revision")
            and HUB_ID.fullmatch(name := config[f"{stream}_backbone"] or "")
        }
        recipe = _read_recipe(folder)
        public = {*backbones, *bundled_names()}
        if (base := recipe.get("base")) and _is_on_the_hub(base):
            public.add(base)
        labels = {key: config[key] for key in ("id2label", "label2id") if key in config}
        run, metrics, yardstick = (_read(folder / f"{name}.json") for name in ("run", "metrics", "yardstick"))
        names = without_paths({key: run[key] for key in ("recipe", "base") if key in run}, public)
        run = names | {key: run[key] for key in RUN_KEYS if key in run}
        # A hybrid's file changes when it is stripped or assembled, so its hash says nothing.
        hashable = "acoustic_backbone" not in config and (folder / WEIGHTS).exists()
        if yardstick and hashable and yardstick["checkpoint_sha256"] != checkpoint_hash(folder):
            raise EmotoneError(
                f"{folder / 'yardstick.json'} was measured on other weights, or another config. "
                "Run `emotone yardstick` again, or delete it."
            )
        config, recipe, yardstick = without_paths([config, recipe, yardstick], public)
        return cls(config | labels, recipe, run, metrics, yardstick, sorted(_sources(folder)))

    @property
    def labels(self) -> list[str]:
        return [self.config["id2label"][index] for index in sorted(self.config["id2label"], key=int)]

    @property
    def backbones(self) -> list[str]:
        return [
            name for stream in ("acoustic", "semantic") if (name := self.config.get(f"{stream}_backbone"))
        ]


def _read(file: Path) -> dict[str, Any]:
    return read_json(file) if file.exists() else {}


def _read_recipe(folder: Path) -> dict[str, Any]:
    file = folder / "recipe.yaml"
    try:
        return dict(yaml.safe_load(file.read_bytes())) if file.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise EmotoneError(f"{file} is damaged ({error}). Restore it from the run.") from error


def _is_on_the_hub(name: str) -> bool:
    try:
        return not Path(name).expanduser().is_dir() and locate(name).is_dir()
    except EmotoneError:
        return False


def _sources(folder: Path) -> set[str]:
    """A licence follows the data through adaptation and distillation."""
    models = [model for model, _ in lineage(folder)]
    teacher = (_read_recipe(folder).get("distillation") or {}).get("teacher")
    if teacher and (teacher in bundled_names() or Path(teacher).is_dir()):
        models += [model for model, _ in lineage(locate(teacher))]
    runs = [_read(model / "run.json") for model in models]
    return {corpus for run in runs for key in ("corpora", "sources") for corpus in run.get(key, [])}


def without_paths(value: Any, public: set[str], key: str = "") -> Any:
    """Replace every string that is, or may be, a place on this machine."""
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name not in ("_name_or_path", "push_to_hub")}
        return {name: without_paths(item, public, name) for name, item in kept.items()}
    if isinstance(value, list) and key != "labels":
        return [without_paths(item, public, key) for item in value]
    if not isinstance(value, str) or value in public:
        return value
    return LOCAL if re.search(r"[/\\]", value) or key in MODEL_KEYS or key.endswith("_backbone") else value
