"""Recipes: YAML files that say how to train, with overrides from the command line."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from emotone.checkpoint import RECIPE, bundled_names, locate
from emotone.errors import EmotoneError, notify
from emotone.models import FAMILIES

RECIPE_FORMAT = 1
PUBLISHING_KEYS = (
    "push_to_hub",
    "public",
    "report_to",
)  # they say where a run goes, and change nothing in it
RECIPES = Path(__file__).parent.parent / "recipes"

Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Copies = Annotated[float, Field(ge=0, le=10)]


def _listed(names: Any) -> Any:
    """`a,b` on a command line is a list, and `none` an empty one."""
    if not isinstance(names, str):
        return names
    return [] if names == "none" else [name.strip() for name in names.split(",")]


Names = Annotated[list[str], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Augmentation(Section):
    """The probability of each change to a training clip. All but `crop` need a model on the log-Mel."""

    shift: Probability = 0
    pitch: Probability = 0
    speed: Probability = 0
    stretch: Probability = 0
    masks: Probability = 0
    crop: Probability = 0
    tempo: Probability = 0
    vocal_tract: Probability = 0
    silence: Probability = 0
    room: Probability = 0
    noise: Probability = 0
    band_limit: Probability = 0
    codec: Probability = 0
    compression: Probability = 0


class MixEntry(Section):
    """How one corpus takes part in a mix."""

    share: NonNegative = 1
    limit: Count | None = None
    labelled: bool = True
    degraded: Copies = 0
    weights: dict[str, Positive] = Field(default_factory=dict)


class Anchor(Section):
    """Everyday speech, which is assumed to be neutral rather than known to be."""

    corpus: str
    certainty: Annotated[float, Field(gt=0, le=1)] = 0.25
    called_neutral: Probability | None = 0.95

    @property
    def corpora(self) -> list[str]:
        return self.corpus.replace(",", " ").split()


class Calibration(Section):
    """Allowances for voices unlike the validation clips, which those clips cannot reveal."""

    offsets: dict[str, Annotated[float, Field(ge=-10, le=10)]] = Field(default_factory=dict)
    softening: Annotated[float, Field(ge=0.1, le=10)] = 1


class Distillation(Section):
    teacher: str
    scores: Probability = 0.5
    features: NonNegative = 0
    frames: NonNegative = 0
    temperature: Positive = 1


class Lora(Section):
    rank: Count = 8
    alpha: Positive = 16
    dropout: Probability = 0.05


class Recipe(Section):
    """docs/training.md explains each key."""

    format_version: int = RECIPE_FORMAT
    name: str = "custom"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    model: dict[str, Any] = Field(default_factory=dict)
    base: str | None = None
    lora: Lora | None = None
    head_only: bool = False

    labels: list[str] | None = None
    ratings: Names | None = None
    fraction: Annotated[float, Field(gt=0, le=1)] = 1
    mix: dict[str, MixEntry] = Field(default_factory=dict)
    anchor: Anchor | None = None
    clips_per_epoch: Count | None = None
    max_seconds: Annotated[float, Field(ge=0.5, le=30)] = 8
    find_voice: bool = True
    augmentation: Augmentation = Augmentation()

    epochs: Count | None = None
    steps: Count = 5000
    fold_epochs: Count | None = None
    batch_size: Count = 32
    gradient_accumulation: Count = 1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    optimizer: Literal["adamw", "adam", "muon"] = "adamw"
    learning_rate: Positive = 1e-3
    backbone_rate_factor: Positive = 1
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.98)
    weight_decay: NonNegative = 0.01
    max_gradient_norm: NonNegative = 0
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    decay_per_epoch: Annotated[float, Field(gt=0, le=1)] | None = None

    label_smoothing: Probability = 0
    focal_gamma: NonNegative = 0
    class_weights: bool = False
    rating_weight: Positive = 1
    distillation: Distillation | None = None

    patience: Count | None = None
    monitor: Literal["ua", "ccc", "loss"] = "ua"
    average_epochs: Count = 1
    calibration: Calibration = Calibration()
    save_float16: bool = False
    score_validation: bool = True
    score_test: bool = True
    report_to: Names = Field(default_factory=list)
    push_to_hub: str | None = None
    public: bool = False

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)

    def with_whole_paths(self) -> "Recipe":
        """So that a card and an evaluation find the base and the teacher from any folder."""
        taught = self.distillation
        taught = taught and taught.model_copy(update={"teacher": _whole_path(taught.teacher)})
        return self.model_copy(update={"base": self.base and _whole_path(self.base), "distillation": taught})


def _whole_path(model: str) -> str:
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model not in bundled_names() and folder.is_dir() else model


def recipe_files() -> dict[str, Path]:
    """By name. `release-NAME` is the one that made the bundled checkpoint NAME."""
    files = {path.stem: path for path in RECIPES.glob("*.yaml")}
    files |= {f"release-{name}": locate(name) / RECIPE for name in bundled_names()}
    return {name: file for name, file in sorted(files.items()) if file.is_file()}


def load_recipe(name: str | Path, overrides: Iterable[str] = ()) -> Recipe:
    """A bundled recipe or a YAML file, with overrides such as `epochs=3` or `model.subsampling=2`."""
    settings = _read(_locate(str(name), Path()), ())
    for override in overrides:
        key, _, text = override.partition("=")
        if not text.strip():
            raise EmotoneError(f"'{override}' is not an override. Write KEY=VALUE, such as epochs=10.")
        change = _parse(text, f"the override '{override}'")
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        settings = _merge(settings, change)
    if settings.get("format_version", RECIPE_FORMAT) != RECIPE_FORMAT:
        raise EmotoneError(f"Recipe {name} is in a format that this release does not read. Upgrade emotone.")
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("there is no such key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise EmotoneError(f"Recipe {name}: {problems}. docs/training.md lists the keys.") from None


def _locate(name: str, beside: Path) -> Path:
    if name in (files := recipe_files()):
        return files[name]
    if not (beside / name).is_file():
        raise EmotoneError(f"There is no recipe '{name}'. Give a YAML file, or one of: {', '.join(files)}.")
    return (beside / name).resolve()


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path in children:
        raise EmotoneError(f"{path} extends itself. Remove one 'extends'.")
    settings = _parse(path.read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise EmotoneError(
            f"{path} is not a recipe. Write lines of 'key: value', such as 'extends: seteab-r4'."
        )
    if isinstance(anchor := settings.get("anchor"), dict) and anchor.pop("degraded", 0):
        notify(
            f"{path}: anchor.degraded is no longer used. Neutral's offset is fitted on the clips as recorded."
        )
    parent = settings.pop("extends", None)
    inherited = {} if parent is None else _read(_locate(str(parent), path.parent), (*children, path))
    if isinstance(theirs := inherited.get("model"), dict) and isinstance(ours := settings.get("model"), dict):
        inherited["model"] = _that_apply(theirs, str(ours.get("type")))
    return _merge(inherited, {"name": path.stem, **settings})


def _that_apply(options: dict[str, Any], family: str) -> dict[str, Any]:
    """A recipe that changes `model.type` inherits only the options that the new type has."""
    if family not in FAMILIES or family == options.get("type"):
        return options
    known = {field.name for field in fields(FAMILIES[family][0])}
    return {name: value for name, value in options.items() if name in known}


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where PyYAML would keep the last in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if len(set(keys)) < len(keys):
            raise yaml.YAMLError(f"'{Counter(keys).most_common(1)[0][0]}' is given twice")
        return super().construct_mapping(node, deep)


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:  # the second, of a date that does not exist
        raise EmotoneError(f"{source} is not valid YAML. Mend it, and save it as UTF-8: {error}") from None


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_sections = isinstance(value, dict) and value and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both_sections else value
    return merged
