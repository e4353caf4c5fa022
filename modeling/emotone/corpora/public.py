"""Public corpora: find or fetch the folder, read its layout, and say what is wrong with the copy."""

from collections.abc import Callable
from pathlib import Path

from datasets import DatasetDict
from datasets.exceptions import DatasetGenerationError

from emotone.audio import find_audio
from emotone.corpora.builder import CorpusBuilder
from emotone.corpora.catalog import CORPORA, Corpus, corpus_named
from emotone.corpora.downloads import fetch_corpus
from emotone.corpora.emobox import EmoboxLists, listed_clips
from emotone.corpora.layouts import LAYOUTS, by_name
from emotone.corpora.table import Clip
from emotone.errors import EmotoneError, notify, notify_unreadable, some
from emotone.files import cache_folder

LFS_POINTER = b"version https://git-lfs"
LFS_POINTER_BYTES = 1024  # the most that its specification allows


def load_corpus(name: str, folder: str | Path | None = None, lists: str | Path | None = None) -> DatasetDict:
    """A corpus, from the folder that its official download unpacks to, or else fetched.

    Without official splits, every clip is in `train`. `lists` is a clone of EmoBox, for the corpora
    that only it describes.
    """
    try:
        builder = CorpusBuilder(corpus := corpus_named(name.lower()), list_clips(corpus, folder, lists))
        builder.download_and_prepare()
        return builder.as_dataset(in_memory=True)
    except (OSError, DatasetGenerationError) as error:
        raise EmotoneError(
            f"The table of {name} cannot be kept in {cache_folder('tables')} ({error.__cause__ or error}). "
            "Delete that folder, or set EMOTONE_CACHE to a writable one."
        ) from error


def list_clips(corpus: Corpus, folder: str | Path | None, lists: str | Path | None) -> list[Clip]:
    root = Path(folder or fetch_corpus(corpus)).expanduser().resolve()
    if not root.is_dir():
        raise EmotoneError(
            f"{root} is not a folder. Unpack {corpus.title}, and give the folder that it makes."
        )
    files = [file for file in find_audio(root) if file.name.lower().endswith(corpus.suffix)]
    if corpus.name in CORPORA:
        clips = LAYOUTS.get(corpus.name, by_name)(corpus, root, files)
    else:
        clips = listed_clips(corpus.name, files, EmoboxLists(lists))
    return inspected(corpus, root, files, list(clips))


def inspected(corpus: Corpus, folder: Path, files: list[Path], clips: list[Clip]) -> list[Clip]:
    """The clips that can be used, each once and in order. Everything else is named."""

    def report(paths: list[str], what: str, tell: Callable[[str], None] = notify) -> None:
        if paths:
            names = [path.removeprefix(f"{folder}/") for path in paths]
            tell(f"{corpus.title} in {folder}: {what} ({len(names)}): {some(names)}")

    present = {str(file) for file in files}
    pointers = {clip.path for clip in clips if clip.path in present and _is_pointer(Path(clip.path))}
    usable: dict[str, Clip] = {}
    doubles = []
    for clip in clips:
        whole = clip.path in present and clip.path not in pointers
        if whole and usable.setdefault(clip.id, clip) is not clip:
            doubles.append(clip.path)
    if pointers and not usable:
        raise EmotoneError(
            f"{folder} holds Git LFS pointers in place of audio: {some(sorted(pointers), 2)}. "
            "Install Git LFS, and run `git lfs pull` there."
        )
    if not usable:
        raise EmotoneError(
            f"{folder} has no clips of {corpus.title}, which look like {corpus.example}. "
            f"Give the folder that the download from {corpus.source} unpacks to."
        )
    report(sorted(pointers), "Git LFS pointers, until you run `git lfs pull`", notify_unreadable)
    report(doubles, "second copies of a clip, left out")
    report(sorted(present - {clip.path for clip in clips}), "files that are not among its clips, left out")
    report([clip.path for clip in clips if clip.path not in present], "listed files that are missing")
    if corpus.clips and len(usable) < corpus.clips:
        gaps = _gaps(corpus, list(usable.values())) if corpus.scripted else []
        named = f" Among the missing: {some(gaps)}" if gaps else ""
        notify(f"{corpus.title} in {folder}: {len(usable)} of its {corpus.clips} clips are here.{named}")
    return [usable[name] for name in sorted(usable)]


def _is_pointer(file: Path) -> bool:
    try:
        return file.stat().st_size < LFS_POINTER_BYTES and file.read_bytes().startswith(LFS_POINTER)
    except OSError:
        return False  # the survey names it, with the cause


def _gaps(corpus: Corpus, clips: list[Clip]) -> list[str]:
    """The items that one speaker has and another lacks."""
    names = {clip.id.partition("/")[2]: str(clip.speaker) for clip in clips}
    items = {name.rpartition(speaker)[::2] for name, speaker in names.items()}
    expected = {before + speaker + after for speaker in set(names.values()) for before, after in items}
    return sorted(expected - set(names) - set(corpus.never_released))
