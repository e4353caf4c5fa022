"""python -m research.distil pack|unpack|train|finish. Only `train` needs a GPU, and no more than the pack."""

import contextlib
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from emotone.cli.options import Corpus, Data
from emotone.corpora import DataSource, describe, load_data, make_splits
from emotone.files import read_json
from emotone.training import load_recipe
from emotone.training.cache import FeatureCache
from emotone.training.clips import CachedClips
from emotone.training.finishing import calibrate
from emotone.training.run import save_run
from emotone.training.run_folder import RunFolder
from emotone.training.selection import select
from research.distil import pack as packing
from research.distil.learners import load_learner
from research.distil.lessons import HISTORY, train_learners
from research.distil.trial import trial_clips

app = typer.Typer(pretty_exceptions_enable=False)
Output = Annotated[Path, typer.Option()]


@app.command()
def pack(recipes: list[Path], output: Output, data: Data = None, corpus: Corpus = None) -> None:
    """Gather what `train` needs for all these recipes. The first chooses the clips."""
    first = load_recipe(recipes[0])
    splits, _ = select(first, make_splits(load_data(DataSource(data, corpus))))
    clips = chain(packing.recorded_clips(splits["train"], first), packing.generated_clips(first))
    packing.write_audio(clips, output / "train")
    packing.write_audio(trial_clips(splits["validation"], first, Path(data)), output / "trial")
    packing.write_backbones([load_recipe(recipe) for recipe in recipes], output)


@app.command()
def unpack(pack: Path) -> None:
    """Decode a pack's audio and weights, once, on the machine that trains."""
    for table in pack.glob(f"*/{packing.CLIPS}"):
        packing.unpack_audio(table.parent)
    for weights in pack.glob(f"*/*/{packing.ROUNDED}"):
        packing.unpack_backbone(weights.parent)


@app.command()
def train(
    pack: Path, recipes: list[Path], output: Output, seconds: float | None = None, device: str = "cuda"
) -> None:
    """Train these recipes side by side. Their teachers are earlier learners in the same output folder."""
    settings, output = [load_recipe(recipe) for recipe in recipes], output.resolve()
    teachers = taught.teacher.split(",") if (taught := settings[0].distillation) else []
    with contextlib.chdir(pack):
        train_learners(settings, [output / name for name in teachers], output, device, seconds)


@app.command()
def finish(recipe: Path, learner: Path, output: Output, data: Data = None, corpus: Corpus = None) -> None:
    """Calibrate a learner from the output of `train` on the validation clips, and make it a run."""
    settings, folder = load_recipe(recipe), RunFolder(output)
    splits, emotions = select(settings, make_splits(load_data(DataSource(data, corpus))))
    folder.claim(settings, splits)
    model, extractor = load_learner(learner, settings)
    model.config.update({"detects_voice": True, "voice_sensitivity": 0.0})
    cache = FeatureCache(model, extractor, False, None)
    calibrate(model, CachedClips(splits["validation"], emotions, cache), settings)
    save_run(model, extractor, settings, splits, describe(splits), read_json(learner / HISTORY), folder)
    folder.tidy()


if __name__ == "__main__":
    app()
