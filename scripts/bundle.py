"""Make a run a bundled checkpoint: python scripts/bundle.py RUN NAME"""

import json
import shutil
from pathlib import Path

import emotone
from emotone.cli import run
from emotone.corpora import CORPORA
from emotone.files import atomic
from emotone.inference import bundled_names
from emotone.inference.assembly import strip
from emotone.inference.checkpoints import read_config
from emotone.models import HybridConfig
from emotone.training import load_recipe

FILES = (
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "model.onnx",
    "recipe.yaml",
    "run.json",
)


def bundle(folder: Path, name: str) -> None:
    for corpus in json.loads((folder / "run.json").read_bytes())["corpora"]:
        if corpus not in CORPORA or not CORPORA[corpus].in_shipped_weights:
            raise emotone.EmotoneError(
                f"{folder} was trained on {corpus}, which bundled weights may not use."
            )
    recipe = load_recipe(folder / "recipe.yaml")
    if recipe != load_recipe(f"release-{name}"):
        raise emotone.EmotoneError(
            f"{folder} differs from the recipe release-{name}. Train that one as it is."
        )
    if recipe.distillation and recipe.distillation.teacher not in bundled_names():
        raise emotone.EmotoneError(
            f"The teacher {recipe.distillation.teacher} is not bundled. Bundle it first."
        )
    destination = Path(emotone.__file__).parent / "checkpoints" / name
    with atomic(destination) as draft:
        config = read_config(folder)
        if config["model_type"] == HybridConfig.model_type and not config.get("trains_semantic"):
            strip(folder, draft)
        else:
            draft.mkdir()
            for file in FILES:
                shutil.copyfile(folder / file, draft / file)
        shutil.rmtree(destination, ignore_errors=True)  # only once its successor is whole
    print(destination)


if __name__ == "__main__":
    run(bundle)
