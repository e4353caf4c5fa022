"""The one owner of a checkpoint's folder: finding, reading, loading, assembling and identifying it.

torch is imported only by what loads weights, so the rest runs on the base install.
"""

import hashlib
import json
import os
import re
import shutil
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from emotone.errors import EmotoneError, needs_extra
from emotone.files import atomic, cache_folder, file_sha256, read_json
from emotone.labels import NO_VOICE, VOICE
from emotone.text import printable

DEFAULT_MODEL = "compact"
BUNDLED = Path(__file__).with_name("checkpoints")
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS, GRAPH = "model.safetensors", "model.onnx"
INT8_GRAPH = "onnx/model_int8.onnx"  # of a published hybrid, which then runs without torch
TRAINED = "trained.safetensors"  # in place of WEIGHTS, where the frozen backbones are left out
AUTO_CLASSES = "installed_emotone.py"  # which config.json names, for transformers
RECIPE, RUN, CLIPS = "recipe.yaml", "run.json", "clips.csv"
METRICS, ROBUSTNESS, ADAPTATION = "metrics.json", "yardstick.json", "adaptation.json"
RECORDS = (RECIPE, RUN, METRICS, ROBUSTNESS)
# As in models/, which cannot be imported without torch.
FORMAT_VERSION, DEFAULT_SENSITIVITY = 3, 3.0
GRAPH_SETTINGS = ("model_type", "calibration_temperature", "detects_voice", "trim_silence")

ModelName = str | os.PathLike[str]
"""A bundled name, a checkpoint's folder or a Hub id."""
NetworkKind = Literal["mel", "compact", "hybrid"]


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"[!.]*/{CONFIG}"))


def locate(model: ModelName, graph_suffices: bool = False) -> Path:
    """The folder of a bundled name, a folder or a Hub id, whatever it holds.

    A bundled name wins over a folder of the same name: write `./seteab-r4` for the folder.
    A Hub id may end in `@` and a commit, a tag or a branch. With `graph_suffices`, a repository that has an
    int8 graph is fetched without its weights.
    """
    name = os.fspath(model)
    if isinstance(model, str) and name in bundled_names():
        return BUNDLED / name
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    return _download(name, maybe_hub_id=isinstance(model, str), graph_suffices=graph_suffices)


def checkpoint_path(model: ModelName = DEFAULT_MODEL) -> str:
    """The folder of a whole checkpoint, from a bundled name, a folder or a Hub id."""
    folder = locate(model)
    if _lacks_backbones(folder):
        with needs_extra("torch", f"The model {model}"):
            folder = assemble(folder)
    read_config(folder)
    for part in (PREPROCESSOR, WEIGHTS):
        if not (folder / part).is_file():
            raise EmotoneError(f"{folder}: the checkpoint lacks {part}. Copy or download it again.")
    return str(folder)


def needs_assembly(folder: Path) -> bool:
    """Whether `checkpoint_path` would first have to fetch this checkpoint's backbones."""
    return _lacks_backbones(folder) and not _is_whole(_assembled_folder(folder))


def _lacks_backbones(folder: Path) -> bool:
    return (folder / TRAINED).exists() and not (folder / WEIGHTS).exists()


def split_revision(hub_id: str) -> tuple[str, str | None]:
    """`org/name@v2` gives `org/name` and `v2`."""
    repository, pinned, revision = hub_id.partition("@")
    if pinned and not revision:  # as from a shell variable that is not set, which must not mean the latest
        raise EmotoneError(f"{hub_id} names no revision. Put a commit, a tag or a branch after the @.")
    return repository, revision or None


def hub_answer(error: BaseException) -> tuple[int | None, str]:
    """The HTTP status behind one of the client's errors, if the Hub answered, and a sentence on why."""
    from huggingface_hub.errors import HfHubHTTPError

    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, HfHubHTTPError):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        return None, _sentence(str(error) or type(error).__name__)
    status, reason = cause.response.status_code, cause.server_message or cause.response.reason_phrase
    return status, _sentence(f"the Hub answered HTTP {status}: {reason}")


def _sentence(text: str) -> str:
    return printable(textwrap.shorten(text, 400)).rstrip(".") + "."


def _download(name: str, maybe_hub_id: bool, graph_suffices: bool) -> Path:
    choices = f"Give a checkpoint's folder, a Hub id or a bundled name ({', '.join(bundled_names())})."
    repository, revision = split_revision(name) if maybe_hub_id else ("", None)
    if repository.count("/") != 1 or repository.startswith((".", "/", "~")):
        raise EmotoneError(f"{name}: there is no such model. {choices}")
    if (parent := Path(repository).parent).is_dir():  # a mistyped runs/frist must not be sent to the Hub
        download = f"hf download {repository}" + (f" --revision {revision}" if revision else "")
        raise EmotoneError(
            f"{name}: there is no such model in the folder {parent}. {choices} The Hub was not asked, since "
            f"that folder exists: for a Hub model, give the folder that `{download}` prints."
        )
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import RevisionNotFoundError

    def fetch(*files: str) -> Path:
        wanted = [CONFIG, PREPROCESSOR, RUN, *files]
        return Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))

    try:
        if graph_suffices and ((folder := fetch(INT8_GRAPH)) / INT8_GRAPH).exists():
            return folder
        return fetch(WEIGHTS, GRAPH)
    except RevisionNotFoundError as error:
        raise EmotoneError(
            f"{name}: the repository has no such revision. After the @, give a commit, a tag or a branch "
            "from its page on the Hub."
        ) from error
    except Exception as error:  # the client raises its own errors, its transport's and the system's
        status, reason = hub_answer(error)
        cure = "Try again later, or copy its folder from a machine that has it."
        if status in (401, 403, 404):
            cure = "For a private or gated repository, run `hf auth login` with a token that may read it."
        raise EmotoneError(
            f"{name} is not a folder, and could not be downloaded: {reason} {cure} {choices}"
        ) from error


def read_config(folder: Path) -> dict[str, Any]:
    """config.json, with its labels in order under `labels`."""
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
        if "format_version" not in config:
            raise EmotoneError(
                f"{folder}: this is not an emotone model, since its {CONFIG} has no format_version. It can "
                "be used only in `emotone predict`, `emotone evaluate` and `Recognizer`."
            )
        if config["format_version"] > FORMAT_VERSION:
            raise EmotoneError(
                f"{folder}: the checkpoint has format {config['format_version']}, and this emotone reads up "
                f"to {FORMAT_VERSION}. Upgrade emotone."
            )
        if config.get("problem_type") == "regression":  # whose id2label names the ratings
            return config | {"labels": [VOICE, NO_VOICE]}
        return config | {"labels": [config["id2label"][str(i)] for i in range(len(config["id2label"]))]}
    except FileNotFoundError as error:
        raise EmotoneError(
            f"{folder}: there is no {CONFIG}, so this is not a checkpoint. Give the output folder of a "
            "finished `emotone train` or `emotone adapt`."
        ) from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EmotoneError(f"{folder}: {CONFIG} cannot be read ({error!r}). Copy it again.") from error


def is_foreign(folder: Path) -> bool:
    """Whether this is another project's transformers model."""
    config = read_record(folder, CONFIG)
    return "model_type" in config and "format_version" not in config


def network_kind(config: Any) -> NetworkKind:
    """From a config or its dictionary. Only a `hybrid` has frozen backbones; SETEAB's kin are `mel`."""
    settings = config if isinstance(config, Mapping) else config.to_dict()
    if settings["model_type"] != "emotone_hybrid":
        return "mel"
    return "compact" if settings.get("trains_semantic") else "hybrid"


def read_record(folder: Path, name: str) -> dict[str, Any]:
    """One of the JSON or YAML files that describe a checkpoint. It is empty if the folder lacks it."""
    if not (file := folder / name).is_file():
        return {}
    if name != RECIPE:
        return dict(read_json(file))
    import yaml

    try:
        return dict(yaml.safe_load(file.read_bytes()))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise EmotoneError(f"{file} is damaged ({error}). Restore it from the run.") from error


def load_model(model: ModelName) -> tuple[Any, Any]:
    """A model in evaluation mode, and its feature extractor. A checkpoint that is not whole is refused."""
    folder = Path(checkpoint_path(model))
    with needs_extra("torch", f"Running {model} on torch"):
        from emotone.models import FAMILIES
    if (family := read_config(folder).get("model_type")) not in FAMILIES:
        raise EmotoneError(f"{folder}: the model type {family!r} is not known. Upgrade emotone.")
    _, extractor_class, model_class = FAMILIES[family]
    try:
        with without_progress_bars():
            network = model_class.from_pretrained(folder, use_safetensors=True)
        extractor = extractor_class.from_pretrained(folder)
        network.check_extractor(extractor)
    except Exception as error:  # safetensors, transformers and the configs each raise their own
        raise EmotoneError(
            f"{folder}: the checkpoint cannot be loaded. Copy or download it again. The cause: {error}"
        ) from error
    return network.eval(), extractor


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """transformers draws one whenever it reads or writes weights, however few."""
    from transformers.utils import logging

    showed = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if showed:
            logging.enable_progress_bar()


def strip(run: Path, destination: Path) -> Path:
    """Write a hybrid checkpoint without its frozen weights, but with their digest."""
    from safetensors.torch import save_file

    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise EmotoneError(f"{destination} already exists. Remove it, or choose another folder.")
    model, _ = load_model(run)
    if network_kind(model.config) != "hybrid":
        raise EmotoneError(f"{run} is not a hybrid, so it has no backbones to leave out. Copy it as it is.")
    with atomic(destination) as draft:
        draft.mkdir()
        save_file(model.trained_state(), draft / TRAINED, metadata={"backbones": model.backbones_digest()})
        _copy_small_files(run, draft)
    return destination


def _assembled_folder(bundled: Path) -> Path:
    read_config(bundled)
    digest = hashlib.sha256()
    for part in (CONFIG, PREPROCESSOR, TRAINED):
        if not (bundled / part).is_file():
            raise EmotoneError(f"{bundled}: the checkpoint lacks {part}. Copy or install it again.")
    for part in (CONFIG, PREPROCESSOR, TRAINED, *RECORDS):  # cards and evaluation read the copied records
        if (bundled / part).is_file():
            digest.update((bundled / part).read_bytes())
    return cache_folder("checkpoints") / digest.hexdigest()[:16] / bundled.resolve().name


def assemble(bundled: Path) -> Path:
    """The whole checkpoint, made in the cache at first use. Any number of processes may ask at once."""
    whole = _assembled_folder(bundled)
    if _is_whole(whole):
        return whole
    from filelock import FileLock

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
        # A seeded run must not depend on whether it came first.
        with torch.random.fork_rng(devices=[]), without_progress_bars():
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
            "Delete them from hub/ and assets/emotone/ in the Hugging Face cache, to download them again."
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
    for name in (CONFIG, PREPROCESSOR, AUTO_CLASSES, *RECORDS):
        if (source / name).is_file():
            shutil.copyfile(source / name, destination / name)
    # safetensors writes for its owner alone, but an image is often built by one user and run by another.
    for weights in destination.glob("*.safetensors"):
        shutil.copymode(destination / CONFIG, weights)


def graph_metadata(folder: Path) -> dict[str, str]:
    """What an ONNX file records: the weights' hash, and the settings that change an answer without them."""
    config = read_config(folder)
    settings = {name: config.get(name) for name in GRAPH_SETTINGS}
    if config.get("normalization", "plain") != "plain":  # which files of format 1 have, and do not say
        settings["normalization"] = config["normalization"]
    if read_record(folder, PREPROCESSOR).get("aligns_frames"):
        settings["aligns_frames"] = True
    return {
        "labels": json.dumps(config["labels"]),
        **({"ratings": json.dumps(config["ratings"])} if config.get("ratings") else {}),
        "weights_sha256": file_sha256(folder / WEIGHTS),
        "settings": json.dumps(settings),
    }


def describes_checkpoint(metadata: Mapping[str, str], folder: Path) -> bool:
    """Whether an ONNX file with this metadata was exported from the checkpoint as it now is."""
    return graph_metadata(folder).items() <= metadata.items()


def checkpoint_hash(folder: Path) -> str:
    """Of the weights and the config, but for where it says that the code is."""
    config = (folder / CONFIG).read_text(encoding="utf-8")  # as text, since git may change its line endings
    config = re.sub(r'  "auto_map": \{[^}]*\},\n', "", config)
    files = sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])  # others' models
    weights = (bytes.fromhex(file_sha256(file)) for file in files)
    return hashlib.sha256(b"".join([hashlib.sha256(config.encode()).digest(), *weights])).hexdigest()


def lineage(checkpoint: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A checkpoint and its run.json, then the one that it started from, and so on; `{}` ends a lost trail."""
    visited = set()
    while (checkpoint / RUN).is_file() and checkpoint.resolve() not in visited:
        visited.add(checkpoint.resolve())
        run = read_record(checkpoint, RUN)
        yield checkpoint, run
        if not (base := run.get("base")):
            return
        try:
            checkpoint = locate(base)
        except EmotoneError:
            break
    yield checkpoint, {}


def influences(checkpoint: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The `lineage` of a checkpoint and of every teacher in it: a student learns its teacher's clips."""
    waiting, visited = [checkpoint], {checkpoint.resolve()}
    while waiting:
        for folder, run in lineage(waiting.pop()):
            yield folder, run
            try:
                teacher = _teacher(folder)
            except EmotoneError:
                yield folder, {}
                continue
            if teacher and teacher.resolve() not in visited:
                visited.add(teacher.resolve())
                waiting.append(teacher)


def _teacher(checkpoint: Path) -> Path | None:
    taught = read_record(checkpoint, RECIPE).get("distillation")
    return locate(taught["teacher"]) if taught else None
