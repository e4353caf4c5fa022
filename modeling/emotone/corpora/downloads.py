"""Official downloads, fetched once and unpacked in the cache."""

import csv
import shutil
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from rich.console import Console
from rich.progress import wrap_file

from emotone.corpora.catalog import Corpus
from emotone.corpora.notices import notify
from emotone.errors import EmotoneError
from emotone.files import atomic, cache_folder

TIMEOUT_SECONDS = 60
FAILURES = (OSError, HTTPException, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


def fetch_corpus(corpus: Corpus) -> Path:
    if repository := corpus.hub_dataset:
        return _fetch_once(corpus.name, corpus.source, lambda folder: _lay_out(repository, folder))
    if not corpus.downloads:
        raise EmotoneError(
            f"{corpus.title} has no direct download. {corpus.access} at {corpus.source}, "
            "then give its folder with --data."
        )
    return fetch_archives(corpus.name, corpus.source, corpus.downloads)


def fetch_archives(name: str, source: str, urls: Sequence[str]) -> Path:
    def fill(folder: Path) -> None:
        for url in urls:
            notify(f"Downloading {url}")
            archive = folder / url.rpartition("/")[2]
            _download(url, archive)
            _unpack(archive)
        for inner in sorted(folder.rglob("[!.]*.tar.gz")):  # MELD's archive holds one for each split
            _unpack(inner)

    return _fetch_once(name, source, fill)


def _fetch_once(name: str, source: str, fill: Callable[[Path], None]) -> Path:
    folder = cache_folder("corpora") / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):  # every process of a distributed run comes here
            if not folder.is_dir():
                for abandoned in folder.parent.glob(f".*.{name}"):
                    shutil.rmtree(abandoned)
                with atomic(folder) as draft:
                    draft.mkdir()
                    fill(draft)
    except FAILURES as error:
        raise EmotoneError(
            f"{name} could not be fetched into {folder}: {error}. "
            f"Try again, or get it from {source} and give its folder."
        ) from error
    return folder


def _download(url: str, file: Path) -> None:
    console = Console(stderr=True)
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, file.open("wb") as output:
        size = response.length or 0
        hidden = not (size and console.is_terminal)
        with wrap_file(response, size, description=file.name, console=console, disable=hidden) as body:
            shutil.copyfileobj(body, output)
    if file.stat().st_size < size:
        raise OSError(f"the connection closed after {file.stat().st_size:,} of {size:,} bytes")


def _unpack(archive: Path) -> None:
    """Replace an archive with its contents, none of which may land outside its folder."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > shutil.disk_usage(archive).free:
                raise OSError(f"{archive.name} unpacks to more than the disk has free")
            zipped.extractall(archive.parent)  # drops ".." and leading slashes, and makes no links
    else:
        with tarfile.open(archive, "r:gz") as packed:
            packed.extractall(archive.parent, filter="data")
    archive.unlink()


def _lay_out(repository: str, folder: Path) -> None:
    """Write RESD's Hub tables out as the files and lists that its layout reads."""
    from emotone.corpora.hub import open_dataset, plain_rows

    for split, table in open_dataset(repository).items():
        (folder / split).mkdir()
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as listing:
            writer = csv.writer(listing)
            writer.writerow(["path", "emotion"])
            for row in plain_rows(table):
                name = Path(row["path"]).name
                (folder / split / name).write_bytes(row["speech"]["bytes"])
                writer.writerow([name, row["emotion"]])
