"""Small recordings and tables that the tests make themselves."""

import io
import json
import wave
import zlib
from pathlib import PurePosixPath

import numpy as np

from emotone.corpora import DataSource, column, label_names, load_data
from emotone.corpora.table import Clip, to_tables


def wav_bytes(seed, seconds=0.05, channels=1):
    """Noise at 16 kHz that is the same for equal seeds only."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    samples = rng.integers(-8000, 8000, (round(seconds * 16000), channels), dtype=np.int16)
    with io.BytesIO() as buffer:
        with wave.open(buffer, "wb") as file:
            file.setparams((channels, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
        return buffer.getvalue()


def write_wavs(folder, names, **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(wav_bytes(name, **options))
    return folder


def read_list(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def write_savee(folder, lists):
    listed = [row for file in (lists / "data/savee/fold_1").iterdir() for row in read_list(file)]
    write_wavs(folder / "AudioData", [PurePosixPath(row["wav"]).name.replace("_", "/") for row in listed])


def rows(table, *names):
    columns = [label_names(table) if name == "label" else column(table, name) for name in names]
    return list(zip(*columns, strict=True))


def load(path, **columns):
    return load_data(DataSource(path, **columns))


def surveyed(described, corpus="own"):
    """A table that needs no audio, from (label, speaker, recording, digest) for each clip."""
    clips = [
        Clip(f"clip-{index}", corpus, f"{recording}.wav", label, speaker)
        for index, (label, speaker, recording, _) in enumerate(described)
    ]
    table = to_tables(clips)["train"].add_column("duration", [1.0] * len(clips))
    return table.add_column("digest", [str(digest) for *_, digest in described])


def grid(speakers, labels=("angry", "sad"), takes=3, corpus="own"):
    described = [(label, speaker) for speaker in speakers for label in labels for _ in range(takes)]
    return surveyed([(*clip, index, f"{corpus}{index}") for index, clip in enumerate(described)], corpus)
