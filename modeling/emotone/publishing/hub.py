"""Uploading a prepared folder to the Hub, as one commit."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, NamedTuple

from huggingface_hub import CardData, CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard, get_token
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils._validators import validate_repo_id

from emotone.checkpoint import hub_answer
from emotone.errors import EmotoneError
from emotone.publishing.credits import licence_id

Kind = Literal["model", "dataset"]
CARD = "README.md"


class Published(NamedTuple):
    """`files` maps each name to its size in bytes. `url` and `commit` are None after a dry run."""

    files: dict[str, int]
    url: str | None = None
    private: bool = True
    commit: str | None = None


def check_name(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise EmotoneError(f"{repo_id!r} cannot name a repository. {error}") from error
    if "/" not in repo_id:
        raise EmotoneError(f"{repo_id!r} names no owner. Write it as your-name/{repo_id}.")


def check_access(
    repo_id: str, kind: Kind = "model", *, public: bool = False, licence: str | None = None
) -> None:
    """Refuse what can be known before any long work. It changes nothing on the Hub."""
    check_name(repo_id)
    if get_token() is None:
        raise EmotoneError(f"Publishing {repo_id} needs a Hub token. Run `hf auth login`, or set HF_TOKEN.")
    with _explaining(repo_id):
        _look_up(repo_id, kind, public)
        if named := licence_id(licence):
            _validate(
                f"---\n{CardData(license=named).to_yaml()}\n---\n",
                kind,
                f"the licence {licence!r}",
                "Give --license one of the Hub's ids, such as apache-2.0, mit or other, or leave it out.",
            )


@contextmanager
def staging(repo_id: str, kind: Kind, public: bool, dry_run: bool, licence: str | None) -> Iterator[Path]:
    """An empty folder to fill. Only what is put there by name can ever be uploaded."""
    if dry_run:
        check_name(repo_id)
    else:
        check_access(repo_id, kind, public=public, licence=licence)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def list_files(folder: Path) -> dict[str, int]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def upload(
    folder: Path,
    repo_id: str,
    kind: Kind,
    public: bool,
    dry_run: bool,
    supersedes: Sequence[str],
    clashes_with: str | None = None,
) -> Published:
    """Files that match `supersedes` and are not in `folder` go, so two versions are never mixed.

    A repository that exists keeps its visibility, its history and its other files.
    """
    api, files = HfApi(), list_files(folder)
    if dry_run:
        return Published(files)
    with _explaining(repo_id):
        card = (folder / CARD).read_text(encoding="utf-8")
        _validate(card, kind, f"the card of {repo_id}", "Nothing was uploaded. Correct what it names.")
        found = _look_up(repo_id, kind, public)
        private, present = found or (not public, [])
        if clashes_with in present:
            raise EmotoneError(
                f"{repo_id} holds {clashes_with}, and neither a model nor an adapter loads with the other "
                "beside it. Choose another repository."
            )
        # One that has appeared since the look-up may be public.
        url = api.create_repo(repo_id, repo_type=kind, private=private, exist_ok=found is not None)
        stale = [name for name in present if name not in files and any(fnmatch(name, p) for p in supersedes)]
        operations = [CommitOperationAdd(name, folder / name) for name in files]
        commit = api.create_commit(
            repo_id,
            [*operations, *map(CommitOperationDelete, stale)],
            commit_message=f"Publish the {kind} with emotone",
            repo_type=kind,
        )
    return Published(files, str(url), private, commit.oid)


def _look_up(repo_id: str, kind: Kind, public: bool) -> tuple[bool, list[str]] | None:
    """Whether the repository is private, and its files, if it exists. A public one must be asked for."""
    try:
        info = (HfApi().model_info if kind == "model" else HfApi().dataset_info)(repo_id)
    except RepositoryNotFoundError:
        return None
    if not (info.private or public):
        exposed = "download this model" if kind == "model" else "hear these voices"
        in_a_recipe = " (in a recipe, public=true)" * (kind == "model")
        raise EmotoneError(
            f"{repo_id} exists and is public, so anyone could {exposed}. Choose another repository, make it "
            f"private on the Hub, or pass --public{in_a_recipe}."
        )
    return bool(info.private), [file.rfilename for file in info.siblings or []]


def _validate(card: str, kind: Kind, subject: str, cure: str) -> None:
    """The client would ask only when it commits, by which time the repository exists."""
    try:
        RepoCard(card).validate(kind)
    except ValueError as error:
        raise EmotoneError(f"Publishing stopped at {subject}: {hub_answer(error)[1]} {cure}") from error


@contextmanager
def _explaining(repo_id: str) -> Iterator[None]:
    try:
        yield
    except EmotoneError:
        raise
    except Exception as error:  # the client raises its own errors, its transport's and the system's
        status, reason = hub_answer(error)
        raise EmotoneError(f"{repo_id} could not be published: {reason} {_cure(status, repo_id)}") from error


def _cure(status: int | None, repo_id: str) -> str:
    owner = repo_id.split("/")[0]
    match status:
        case 401:
            return f"Run `hf auth login` with a token that may write to {owner}."
        case 403:  # which is also how a full quota is answered
            return f"Put that right in the settings of {owner}, or of your token, and repeat the command."
        case 429:
            return "Wait, and then run the same command again."
        case 400 | 402 | 404 | 413 | 422:
            return "Nothing was committed. Put that right, and repeat the command."
    return "The repository holds the whole of the old version or of the new. Run the same command again."
