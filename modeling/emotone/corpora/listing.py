"""From a corpus's name to its clips: find or fetch the folder, read its layout, and inspect the copy."""

from pathlib import Path

from emotone.audio import find_audio
from emotone.corpora.catalog import CORPORA, Corpus
from emotone.corpora.clips import Clip
from emotone.corpora.downloads import fetch_corpus
from emotone.corpora.emobox_lists import Lists, listed_clips
from emotone.corpora.inspection import inspected
from emotone.corpora.layouts import LAYOUTS, by_name
from emotone.errors import EmotoneError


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
        clips = listed_clips(corpus.name, files, Lists(lists))
    return inspected(corpus, root, files, list(clips))
