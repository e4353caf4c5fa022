"""Publishing labelled clips as a Hub dataset, which `--data` and `datasets.load_dataset` both read."""

import io
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from datasets import Audio, Dataset, Features, Value
from huggingface_hub import DatasetCardData

from emotone.audio import SAMPLING_RATE, Waveform
from emotone.corpora import column, label_names, waveforms
from emotone.errors import EmotoneError
from emotone.publishing.credits import credit_blocks, known, licence_id
from emotone.publishing.hub import CARD, Published, staging, upload
from emotone.text import escaped, markdown_table

CLIPS_IN_MEMORY = 100
ABOUT = (
    "Clips of voices with emotion labels, prepared with emotone: mono FLAC at 16 kHz. Speakers are numbered, "
    "and file names are left out. **A voice identifies a person all the same**: use these recordings only as "
    "their speakers agreed."
)


def publish_dataset(
    splits: Mapping[str, Dataset],
    repo_id: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    licence: str | None = None,
) -> Published:
    """Upload clip tables with their audio. Of a long recording, only the labelled spans go."""
    splits = {split: table for split, table in splits.items() if len(table)}
    corpora = sorted({name for table in splits.values() for name in column(table, "corpus")})
    if public and (closed := [corpus for corpus in known(corpora) if not corpus.in_shipped_weights]):
        raise EmotoneError(
            f"{closed[0].title} has restrictive terms ({closed[0].licence}), so emotone does not make it "
            "public. Leave out --public."
        )
    with staging(repo_id, "dataset", public, dry_run, licence) as folder:
        (folder / "data").mkdir()
        numbers: dict[tuple[str, str], int] = {}
        for split, table in splits.items():
            _write_parquet(table, numbers, folder / "data" / f"{split}-00000-of-00001.parquet")
        (folder / CARD).write_text(_card(splits, corpora, repo_id, licence), encoding="utf-8")
        return upload(folder, repo_id, "dataset", public, dry_run, supersedes=["data/*-of-*.parquet"])


def _write_parquet(table: Dataset, numbers: dict[tuple[str, str], int], file: Path) -> None:
    # Through Arrow, because datasets needs torchcodec to encode an Audio value.
    text = Value("string")
    schema = Features(
        audio=Audio(SAMPLING_RATE), label=table.features["label"], speaker=text, sex=text
    ).arrow_schema
    rows = _rows(table, numbers)
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, CLIPS_IN_MEMORY)):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _rows(table: Dataset, numbers: dict[tuple[str, str], int]) -> Iterator[dict[str, Any]]:
    corpora, speakers, labels, sexes = (column(table, name) for name in ("corpus", "speaker", "label", "sex"))
    for row, waveform in waveforms(table):
        speaker = (
            speakers[row] and f"speaker-{numbers.setdefault((corpora[row], speakers[row]), len(numbers) + 1)}"
        )
        audio = {"bytes": _flac(waveform), "path": None}
        yield {"audio": audio, "label": labels[row], "speaker": speaker, "sex": sexes[row]}


def _flac(waveform: Waveform) -> bytes:
    """24 bits keep a quiet clip's detail. One that resampling took past full scale is turned down."""
    encoded = io.BytesIO()
    soundfile.write(
        encoded, waveform / max(1, np.abs(waveform).max()), SAMPLING_RATE, "PCM_24", format="FLAC"
    )
    return encoded.getvalue()


def _card(splits: Mapping[str, Dataset], corpora: list[str], repo_id: str, licence: str | None) -> str:
    files = [{"split": split, "path": f"data/{split}-*"} for split in splits]
    metadata = DatasetCardData(
        license=licence_id(licence),
        task_categories=["audio-classification"],
        tags=["emotone", "speech-emotion-recognition"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    names = {split: label_names(table) for split, table in splits.items()}
    labels = sorted({label for each in names.values() for label in each})
    rows = [[label, *(str(each.count(label)) for each in names.values())] for label in labels]
    blocks = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {escaped(repo_id)}",
        ABOUT,
        f"```sh\nemotone train seteab-r4 --data {repo_id} --output run\n```",
        markdown_table(["label", *splits], rows),
        "## Sources and licences",
        *credit_blocks(corpora),
    ]
    return "\n\n".join(blocks) + "\n"
