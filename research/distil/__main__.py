"""python -m research.distil pack|train|finish. Only `train` needs a GPU, and it needs only the pack."""

from pathlib import Path
from typing import Annotated

import typer
from safetensors.torch import load_file

from emotone.checkpoint import RECIPE
from emotone.cli.options import Corpus, Data
from emotone.corpora import DataSource, describe, load_data, make_splits
from emotone.files import read_json, write_text
from emotone.training import load_recipe
from emotone.training.building import build_model
from emotone.training.cache import FeatureCache
from emotone.training.clips import CachedClips
from emotone.training.distillation import check_teacher_unseen
from emotone.training.finishing import calibrate
from emotone.training.run import save_run
from emotone.training.run_folder import RunFolder
from emotone.training.selection import select
from research.distil.lessons import train_students
from research.distil.pack import write_audio, write_teacher

app = typer.Typer()
Output = Annotated[Path, typer.Option()]


@app.command()
def pack(recipes: list[Path], output: Output, data: Data = None, corpus: Corpus = None) -> None:
    """Gather what `train` needs. The first recipe chooses the clips and the teacher."""
    first = load_recipe(recipes[0])
    splits, emotions = select(first, make_splits(load_data(DataSource(data, corpus))))
    check_teacher_unseen(first.distillation.teacher, splits)
    for recipe in map(load_recipe, recipes):
        model, extractor = build_model(recipe, emotions)
        model.save_pretrained(folder := output / "students" / recipe.name)
        extractor.save_pretrained(folder)
        write_text(folder / RECIPE, recipe.to_yaml())
    write_teacher(first.distillation.teacher, output / "teacher")
    write_audio(splits["train"], first, output)


@app.command()
def train(pack: Path, output: Output, device: str = "cuda") -> None:
    """Train every student of a pack, and write each one's weights."""
    train_students(pack, output, device)


@app.command()
def finish(recipe: Path, trained: Path, output: Output, data: Data = None, corpus: Corpus = None) -> None:
    """Calibrate a student from the output of `train` on the validation clips, and make it a run."""
    settings, folder = load_recipe(recipe), RunFolder(output)
    splits, emotions = select(settings, make_splits(load_data(DataSource(data, corpus))))
    folder.claim(settings, splits)
    model, extractor = build_model(settings, emotions)
    model.load_state_dict(load_file(trained / f"{settings.name}.safetensors"))
    model.config.update({"detects_voice": True, "voice_sensitivity": 0.0})
    cache = FeatureCache(model.eval(), extractor, False, None)
    calibrate(model, CachedClips(splits["validation"], emotions, cache), settings)
    history = read_json(trained / f"{settings.name}.json")
    save_run(model, extractor, settings, splits, describe(splits), history, folder)
    folder.tidy()


if __name__ == "__main__":
    app()
