"""Make a run a bundled checkpoint: python -m research.bundle RUN NAME"""

import shutil
from pathlib import Path

import emotone
from emotone.checkpoint import (
    AUTO_CLASSES,
    CONFIG,
    GRAPH,
    PREPROCESSOR,
    RECIPE,
    RUN,
    WEIGHTS,
    bundled_names,
    network_kind,
    read_config,
    read_record,
    strip,
)
from emotone.cli import run
from emotone.corpora import CORPORA
from emotone.files import atomic
from emotone.training import load_recipe

FILES = (CONFIG, PREPROCESSOR, AUTO_CLASSES, WEIGHTS, GRAPH, RECIPE, RUN)
RELEASE_RECIPES = Path(__file__).with_name("recipes")


def bundle(folder: Path, name: str) -> None:
    for corpus in read_record(folder, RUN)["corpora"]:
        if corpus not in CORPORA or not CORPORA[corpus].in_shipped_weights:
            raise emotone.EmotoneError(
                f"{folder} was trained on {corpus}, which bundled weights may not use."
            )
    recipe = load_recipe(folder / RECIPE)
    if recipe != load_recipe(RELEASE_RECIPES / f"release-{name}.yaml"):
        raise emotone.EmotoneError(
            f"{folder} differs from the recipe release-{name}. Train that one as it is."
        )
    if recipe.distillation and recipe.distillation.teacher not in bundled_names():
        raise emotone.EmotoneError(
            f"The teacher {recipe.distillation.teacher} is not bundled. Bundle it first."
        )
    destination = Path(emotone.__file__).parent / "checkpoints" / name
    with atomic(destination) as draft:
        if network_kind(read_config(folder)) == "hybrid":
            strip(folder, draft)
        else:
            draft.mkdir()
            for file in FILES:
                shutil.copyfile(folder / file, draft / file)
        shutil.rmtree(destination, ignore_errors=True)  # only once its successor is whole
    print(destination)


if __name__ == "__main__":
    run(bundle)
