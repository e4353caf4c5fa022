"""Finding a checkpoint by name, folder or Hub id, and refusing one that is not whole."""

import json
import os
import textwrap
from pathlib import Path
from typing import Any

from emotone.errors import EmotoneError, needs_extra
from emotone.text import printable

DEFAULT_MODEL = "compact"
BUNDLED = Path(__file__).parent.parent / "checkpoints"
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS, GRAPH = "model.safetensors", "model.onnx"
FORMAT_VERSION = 3  # as in models/, which cannot be imported without torch

Model = str | os.PathLike[str]


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"[!.]*/{CONFIG}"))


def locate(model: Model) -> Path:
    """The folder of a bundled name, a folder or a Hub id, whatever it holds.

    A bundled name wins over a folder of the same name: write `./seteab-r4` for the folder.
    A Hub id may end in `@` and a commit, a tag or a branch.
    """
    name = os.fspath(model)
    if isinstance(model, str) and name in bundled_names():
        return BUNDLED / name
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    return _download(name, maybe_hub_id=isinstance(model, str))


def checkpoint_path(model: Model = DEFAULT_MODEL) -> str:
    """The folder of a whole checkpoint, from a bundled name, a folder or a Hub id."""
    folder = locate(model)
    if (folder / "trained.safetensors").exists() and not (folder / WEIGHTS).exists():
        with needs_extra("torch", f"The model {model}"):
            from emotone.inference.assembly import assemble

            folder = assemble(folder)
    read_config(folder)
    for part in (PREPROCESSOR, WEIGHTS):
        if not (folder / part).is_file():
            raise EmotoneError(f"{folder}: the checkpoint lacks {part}. Copy or download it again.")
    return str(folder)


def read_config(folder: Path) -> dict[str, Any]:
    """config.json, with its labels in order under `labels`."""
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
        if "format_version" not in config:
            raise EmotoneError(
                f"{folder}: this is not an emotone model, since its {CONFIG} has no format_version. Run it "
                "with transformers' own pipeline, or score it with `emotone evaluate`."
            )
        if config["format_version"] > FORMAT_VERSION:
            raise EmotoneError(
                f"{folder}: the checkpoint has format {config['format_version']}, and this emotone reads up "
                f"to {FORMAT_VERSION}. Upgrade emotone."
            )
        return config | {"labels": [config["id2label"][str(i)] for i in range(len(config["id2label"]))]}
    except FileNotFoundError as error:
        raise EmotoneError(
            f"{folder}: there is no {CONFIG}, so this is not a checkpoint. Give the output folder of a "
            "finished `emotone train` or `emotone adapt`."
        ) from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise EmotoneError(f"{folder}: {CONFIG} cannot be read ({error!r}). Copy it again.") from error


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


def _download(name: str, maybe_hub_id: bool) -> Path:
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

    files = [CONFIG, PREPROCESSOR, WEIGHTS, GRAPH, "run.json"]
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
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
