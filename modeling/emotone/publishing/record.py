"""What may be said in public about a checkpoint: its config and its run, with no local path in either."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from emotone.checkpoint import (
    ADAPTATION,
    CONFIG,
    GRAPH,
    METRICS,
    RECIPE,
    ROBUSTNESS,
    RUN,
    bundled_names,
    checkpoint_hash,
    influences,
    locate,
    network_kind,
    read_record,
)
from emotone.errors import EmotoneError, notify
from emotone.labels import NO_VOICE, VOICE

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
    """`recipe`, `run`, `metrics`, `robustness` and `adaptation` are empty if the folder lacks their files."""

    config: dict[str, Any]
    recipe: dict[str, Any]
    run: dict[str, Any]
    metrics: dict[str, Any]
    robustness: dict[str, Any]
    adaptation: dict[str, Any]
    sources: list[str]  # the corpora behind it, its base model and its teacher
    sources_are_whole: bool  # not if one of those models is gone, or has no record
    has_graph: bool  # and so runs without torch

    @classmethod
    def of(cls, folder: Path) -> "Record":
        config = read_record(folder, CONFIG)
        # A backbone from the Hub has a revision. One from a folder has none, whatever its name looks like.
        backbones = {
            name
            for stream in ("acoustic", "semantic")
            if config.get(f"{stream}_revision")
            and HUB_ID.fullmatch(name := config[f"{stream}_backbone"] or "")
        }
        recipe = read_record(folder, RECIPE)
        public = {*backbones, *bundled_names()}
        learned_from = (recipe.get("base"), (recipe.get("distillation") or {}).get("teacher"))
        public.update(name for name in learned_from if name and _is_on_the_hub(name))
        labels = {key: config[key] for key in ("id2label", "label2id") if key in config}
        run, metrics, robustness = (read_record(folder, name) for name in (RUN, METRICS, ROBUSTNESS))
        if _is_another_model(metrics.get("model"), folder):
            metrics = {}
        names = without_paths({key: run[key] for key in ("recipe", "base") if key in run}, public)
        run = names | {key: run[key] for key in RUN_KEYS if key in run}
        # A hybrid without a graph may have been stripped or assembled since, which changes its file.
        has_graph = (folder / GRAPH).exists()
        hashable = has_graph or network_kind(config) == "mel"
        if robustness and hashable and robustness["checkpoint_sha256"] != checkpoint_hash(folder):
            raise EmotoneError(
                f"{folder / ROBUSTNESS} was measured on other weights, or another config. "
                "Run `python -m research.robustness` again, or delete it."
            )
        config, recipe, robustness = without_paths([config, recipe, robustness], public)
        adaptation = read_record(folder, ADAPTATION)
        return cls(
            config | labels, recipe, run, metrics, robustness, adaptation, *_sources(folder), has_graph
        )

    def say_what_is_missing(self, folder: Path) -> None:
        if (folder / METRICS).exists() and not self.metrics:
            notify(
                f"{folder / METRICS} scores another model, so the card leaves it out. "
                f"Replace it with that of `emotone evaluate {folder}`."
            )
        if self.run and not self.sources_are_whole:
            notify(
                f"A model that {folder} learned from is gone or has no run.json, so the card cannot credit "
                f"its corpora. Put it back where {folder / RECIPE} says, and publish again."
            )

    @property
    def labels(self) -> list[str]:
        if self.config.get("problem_type") == "regression":
            return [VOICE, NO_VOICE]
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
    return read_record(named, RUN) not in ({}, read_record(folder, RUN))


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
