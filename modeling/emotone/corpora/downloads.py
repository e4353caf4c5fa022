"""Official downloads, fetched once and unpacked in the cache."""

import csv
import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import wrap_file

from emotone.corpora.catalog import Corpus
from emotone.errors import EmotoneError, notify
from emotone.files import atomic, cache_folder

TIMEOUT_SECONDS = 60
ZIP_START, GZIP_START = b"PK", b"\x1f\x8b"
DAMAGE = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, tarfile.TarError, zlib.error)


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
    """What has been downloaded is kept until the corpus is whole, so that a second try goes on from there."""
    kept = cache_folder("corpora") / f"{name}.downloads"

    def fill(folder: Path) -> None:
        kept.mkdir(exist_ok=True)
        archives = [kept / f"{n}-{PurePosixPath(urlsplit(url).path).name}" for n, url in enumerate(urls, 1)]
        for url, archive in zip(urls, archives, strict=True):
            if not archive.exists():
                _download(url, archive)
        for archive in archives:
            _unpack(archive, folder)

    folder = _fetch_once(name, source, fill)
    shutil.rmtree(kept, ignore_errors=True)
    return folder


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
    except (OSError, HTTPException) as error:
        raise EmotoneError(
            f"{name} could not be fetched into {folder}: {error}. "
            f"Try again, or get it from {source} and give its folder."
        ) from error
    return folder


def _download(url: str, archive: Path) -> None:
    part, version = (archive.with_name(f"{archive.name}.{ending}") for ending in ("part", "version"))
    have = part.stat().st_size if part.exists() and version.exists() else 0
    response = (have and _rest(url, have, version.read_text())) or urlopen(url, timeout=TIMEOUT_SECONDS)
    have = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
    notify(f"Downloading {url}" + (f", from byte {have:,}" if have else ""))
    with response, part.open("ab" if have else "wb") as output:
        version.write_text(_version(response))
        console, size = Console(stderr=True), response.length or 0
        hidden = not (size and console.is_terminal)
        with wrap_file(response, size, description=archive.name, console=console, disable=hidden) as body:
            shutil.copyfileobj(body, output)
    if part.stat().st_size < have + size:
        raise OSError(
            f"the connection closed after {part.stat().st_size:,} of {have + size:,} bytes, which are kept"
        )
    with part.open("rb") as content:
        is_archive = content.read(2) in (ZIP_START, GZIP_START)
    if not is_archive:
        part.unlink()
        raise OSError(f"{url} gave something that is not a zip or tar.gz archive")
    part.replace(archive)


def _rest(url: str, have: int, version: str) -> Any:
    """The response to asking for a file's remaining bytes, or None if they may not fit those that we have."""
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={have}-"}), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None
        raise
    if version and _version(response) == version:
        return response
    response.close()
    return None


def _version(response: Any) -> str:
    return str(response.headers["ETag"] or response.headers["Last-Modified"] or "")


def _unpack(archive: Path, folder: Path) -> None:
    """Only files are made, never links, and none outside `folder`."""
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                if sum(member.file_size for member in zipped.infolist()) > shutil.disk_usage(folder).free:
                    raise OSError(f"{archive.name} unpacks to more than the disk has free")
                zipped.extractall(folder)  # drops ".." and leading slashes
        else:
            with archive.open("rb") as packed:
                _unpack_tar(packed, folder.resolve())
    except DAMAGE as error:
        raise OSError(f"{archive} cannot be unpacked ({error}), so delete it") from error


def _unpack_tar(packed: IO[bytes], folder: Path) -> None:
    """By hand, because tarfile's own safe extraction is missing before Python 3.11.4."""
    with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r|") as members:
        for member in members:
            if not (member.isfile() and (content := members.extractfile(member))):
                continue
            if not (file := (folder / member.name).resolve()).is_relative_to(folder):
                raise tarfile.TarError(f"{member.name} would land outside the destination")
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.match("[!.]*.tar.gz"):  # MELD's archive holds one for each split
                _unpack_tar(content, file.parent)
            else:
                with file.open("wb") as output:
                    shutil.copyfileobj(content, output)
        while stream.read(1 << 20):  # gzip's checksum comes last
            pass


def _lay_out(repository: str, folder: Path) -> None:
    """Write RESD's Hub tables out as the files and lists that its layout reads."""
    from emotone.corpora.hub_datasets import open_dataset, plain_rows

    for split, table in open_dataset(repository).items():
        (folder / split).mkdir()
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as listing:
            writer = csv.writer(listing)
            writer.writerow(["path", "emotion"])
            for row in plain_rows(table):
                name = Path(row["path"]).name
                (folder / split / name).write_bytes(row["speech"]["bytes"])
                writer.writerow([name, row["emotion"]])
