"""What may be said in public about a checkpoint: its config and its run, with no local path in either."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from emotone.corpora.notices import notify
from emotone.errors import EmotoneError
from emotone.evaluation.heard import influences
from emotone.evaluation.records import read_json
from emotone.evaluation.yardstick import checkpoint_hash
from emotone.inference.checkpoints import CONFIG, GRAPH, bundled_names, locate

LOCAL = "(local)"
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
RUN_KEYS = ("seed", "corpora", "data", "epochs", "seconds", "validation", "test", "history")
LEFT_OUT = ("_name_or_path", "push_to_hub", "public")
MODEL_KEYS = ("base", "teacher")  # their value may be a folder's bare name


class Backbone(NamedTuple):
    name: str  # on the Hub, or LOCAL
    model_type: str
    layers: int  # those that run
    tuned_layers: int


@dataclass(frozen=True)
class Record:
    """`recipe`, `run`, `metrics`, `yardstick` and `adaptation` are empty if the folder lacks their files."""

    config: dict[str, Any]
    recipe: dict[str, Any]
    run: dict[str, Any]
    metrics: dict[str, Any]
    yardstick: dict[str, Any]
    adaptation: dict[str, Any]
    sources: list[str]  # the corpora behind it, its base model and its teacher
    sources_are_whole: bool  # not if one of those models is gone, or has no record
    has_graph: bool  # and so runs without torch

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
        learned_from = (recipe.get("base"), (recipe.get("distillation") or {}).get("teacher"))
        public.update(name for name in learned_from if name and _is_on_the_hub(name))
        labels = {key: config[key] for key in ("id2label", "label2id") if key in config}
        run, metrics, yardstick = (_read(folder / f"{name}.json") for name in ("run", "metrics", "yardstick"))
        if _is_another_model(metrics.get("model"), folder):
            metrics = {}
        names = without_paths({key: run[key] for key in ("recipe", "base") if key in run}, public)
        run = names | {key: run[key] for key in RUN_KEYS if key in run}
        # A hybrid without a graph may have been stripped or assembled since, which changes its file.
        has_graph = (folder / GRAPH).exists()
        hashable = has_graph or "acoustic_backbone" not in config
        if yardstick and hashable and yardstick["checkpoint_sha256"] != checkpoint_hash(folder):
            raise EmotoneError(
                f"{folder / 'yardstick.json'} was measured on other weights, or another config. "
                "Run `emotone yardstick` again, or delete it."
            )
        config, recipe, yardstick = without_paths([config, recipe, yardstick], public)
        adaptation = _read(folder / "adaptation.json")
        return cls(config | labels, recipe, run, metrics, yardstick, adaptation, *_sources(folder), has_graph)

    def say_what_is_missing(self, folder: Path) -> None:
        if (folder / "metrics.json").exists() and not self.metrics:
            notify(
                f"{folder / 'metrics.json'} scores another model, so the card leaves it out. "
                f"Replace it with that of `emotone evaluate {folder}`."
            )
        if self.run and not self.sources_are_whole:
            notify(
                f"A model that {folder} learned from is gone or has no run.json, so the card cannot credit "
                f"its corpora. Put it back where {folder / 'recipe.yaml'} says, and publish again."
            )

    @property
    def labels(self) -> list[str]:
        return [self.config["id2label"][index] for index in sorted(self.config["id2label"], key=int)]

    @property
    def base(self) -> str | None:
        return self.recipe.get("base")

    @property
    def backbones(self) -> list[Backbone]:
        config, found = self.config, []
        for stream in ("acoustic", "semantic"):
            if name := config.get(f"{stream}_backbone"):
                layers = max(config[f"{stream}_layers"])
                whole = layers if config.get("trains_semantic") else 0
                tuned = config["trainable_layers"] if stream == "acoustic" else whole
                found.append(Backbone(name, config[f"{stream}_config"]["model_type"], layers, tuned))
        return found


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


def _is_another_model(name: str | None, folder: Path) -> bool:
    """`emotone evaluate` records only a name. One that leads nowhere may be this folder's earlier name."""
    if not name or name == folder.resolve().name:
        return False
    named = locate(name) if name in bundled_names() else folder.resolve().parent / name
    return (named / "run.json").is_file() and _read(named / "run.json") != _read(folder / "run.json")


def _sources(folder: Path) -> tuple[list[str], bool]:
    """A licence follows the data through adaptation and distillation."""
    corpora: set[str] = set()
    whole, published = True, False
    for _, run in influences(folder):
        corpora.update(run.get("corpora", []), run.get("sources", []))
        if run:
            published = "sources" in run  # and so already lists what is behind it
        elif not published:
            whole = False
    return sorted(corpora), whole


def without_paths(value: Any, public: set[str], key: str = "") -> Any:
    """Replace every string that is, or may be, a place on this machine."""
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if name not in LEFT_OUT}
        return {name: without_paths(item, public, name) for name, item in kept.items()}
    if isinstance(value, list) and key != "labels":
        return [without_paths(item, public, key) for item in value]
    if not isinstance(value, str) or value in public:
        return value
    return LOCAL if re.search(r"[/\\]", value) or key in MODEL_KEYS or key.endswith("_backbone") else value
