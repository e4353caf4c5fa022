"""A bundled hybrid holds only what was trained. This takes the backbones out, and puts them back."""

import hashlib
import shutil
from pathlib import Path

from filelock import FileLock

from emotone.errors import EmotoneError
from emotone.files import atomic, cache_folder
from emotone.inference.checkpoints import CONFIG, PREPROCESSOR, WEIGHTS, read_config
from emotone.inference.loading import load_model

TRAINED = "trained.safetensors"
RECORDS = ("recipe.yaml", "run.json", "metrics.json", "yardstick.json")


def strip(run: Path, destination: Path) -> Path:
    """Write a hybrid checkpoint without its frozen weights, but with their digest."""
    from safetensors.torch import save_file

    from emotone.models import HybridForAudioClassification

    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise EmotoneError(f"{destination} already exists. Remove it, or choose another folder.")
    model, _ = load_model(run)
    if not isinstance(model, HybridForAudioClassification):
        raise EmotoneError(f"{run} is not a hybrid, so it has no backbones to leave out. Copy it as it is.")
    with atomic(destination) as draft:
        draft.mkdir()
        save_file(model.trained_state(), draft / TRAINED, metadata={"backbones": model.backbones_digest()})
        _copy_small_files(run, draft)
    return destination


def assemble(bundled: Path) -> Path:
    """The whole checkpoint, made in the cache at first use. Any number of processes may ask at once."""
    read_config(bundled)
    digest = hashlib.sha256()
    for part in (CONFIG, PREPROCESSOR, TRAINED):
        if not (bundled / part).is_file():
            raise EmotoneError(f"{bundled}: the checkpoint lacks {part}. Copy or install it again.")
    for part in (CONFIG, PREPROCESSOR, TRAINED, *RECORDS):  # cards and evaluation read the copied records
        if (bundled / part).is_file():
            digest.update((bundled / part).read_bytes())
    whole = cache_folder("checkpoints") / digest.hexdigest()[:16] / bundled.resolve().name
    if _is_whole(whole):
        return whole
    import emotone.models  # noqa: F401 (without torch, say so before touching the cache)

    try:
        whole.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(whole.parent / ".lock"):
            if not _is_whole(whole):
                shutil.rmtree(whole, ignore_errors=True)
                _build(bundled, whole)
    except OSError as error:
        raise EmotoneError(
            f"{whole}: the assembled model cannot be written ({error}). "
            "Free some space there, or set EMOTONE_CACHE to another folder."
        ) from error
    return whole


def _is_whole(folder: Path) -> bool:
    return all((folder / part).is_file() for part in (CONFIG, PREPROCESSOR, WEIGHTS))


def _build(bundled: Path, whole: Path) -> None:
    import torch
    from safetensors import SafetensorError, safe_open
    from safetensors.torch import save_file

    from emotone.models import HybridConfig, HybridForAudioClassification

    try:
        config = HybridConfig.from_pretrained(bundled)
        with safe_open(bundled / TRAINED, "pt") as file:
            expected, trained = (file.metadata() or {})["backbones"], file.get_tensors()
    except (SafetensorError, KeyError, ValueError) as error:
        raise EmotoneError(f"{bundled} is damaged ({error}). Copy or install it again.") from error

    names = " and ".join(filter(None, (config.semantic_backbone, config.acoustic_backbone)))
    try:
        with torch.random.fork_rng(devices=[]):  # a seeded run must not depend on whether it came first
            model = HybridForAudioClassification.from_backbones(config)
    except Exception as error:  # the Hub's client raises its own errors, its transport's and the system's
        raise EmotoneError(
            f"{bundled.name} is assembled from {names} at first use, and they could not be loaded. "
            "Run it once with a connection to the Hugging Face Hub, or copy the folder that "
            f'emotone.checkpoint_path("{bundled.name}") gives on a machine that has one. The cause: {error}'
        ) from error
    if model.backbones_digest() != expected:
        raise EmotoneError(
            f"{bundled} was trained on other weights than those found for {names}. "
            "Delete them from the Hugging Face cache, so that they are downloaded again."
        )
    shapes = {name: tensor.shape for name, tensor in model.trained_state().items()}
    if shapes != {name: tensor.shape for name, tensor in trained.items()}:
        raise EmotoneError(f"{bundled}: {TRAINED} does not fit {CONFIG}. Copy or install both again.")
    with atomic(whole) as draft:
        draft.mkdir()
        state = {name: tensor.contiguous() for name, tensor in (model.state_dict() | trained).items()}
        save_file(state, draft / WEIGHTS, metadata={"format": "pt"})
        _copy_small_files(bundled, draft)


def _copy_small_files(source: Path, destination: Path) -> None:
    for name in (CONFIG, PREPROCESSOR, *RECORDS):
        if (source / name).is_file():
            shutil.copyfile(source / name, destination / name)
    # safetensors writes for its owner alone, but an image is often built by one user and run by another.
    for weights in destination.glob("*.safetensors"):
        shutil.copymode(destination / CONFIG, weights)
