import json
import os
import subprocess
import sys

import pyarrow as pa
import pytest
from datasets import Audio, ClassLabel, Dataset, DatasetDict

from emotone.corpora import DataSource, load_data, survey
from emotone.errors import EmotoneError
from tests.corpora.made import load, rows, wav_bytes, write_wavs


def test_a_folder_for_each_label(tmp_path, capsys):
    hidden = ["sad/._2.wav", ".trash/3.wav", "__MACOSX/sad/4.wav", "sad/notes.txt"]
    write_wavs(tmp_path, ["Angry /1.WAV", "angry/2.wav", "sad/1.mp3", "loose.wav", *hidden])
    assert rows(load(tmp_path)["train"], "id", "label", "speaker") == [
        ("Angry /1.WAV", "angry", None),
        ("angry/2.wav", "angry", None),
        ("sad/1.mp3", "sad", None),
    ]
    assert "left out: loose.wav" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_costs_that_file_alone(tmp_path, capsys):
    (write_wavs(tmp_path, ["sad/1.wav"]) / os.fsdecode(b"sad/m\xfcde.wav")).write_bytes(wav_bytes(0))
    assert rows(load(tmp_path)["train"], "id") == [("sad/1.wav",)]
    assert "the name is not UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["{label}/{speaker}", "{speaker}/{label}", "unzipped/{label}/{speaker}"])
def test_a_second_level_of_folders_names_the_speakers(tmp_path, layout):
    pairs = [(label, speaker) for label in ("happiness", "sad") for speaker in ("a", "b")]
    write_wavs(tmp_path, [layout.format(label=label, speaker=speaker) + "/1.wav" for label, speaker in pairs])
    assert sorted(rows(load(tmp_path)["train"], "label", "speaker")) == pairs


def test_folders_of_splits_may_hold_labels_or_metadata(tmp_path):
    write_wavs(tmp_path, ["train/calm/1.wav", "train/tense/1.wav", "Test/1.wav"])
    (tmp_path / "Test" / "metadata.csv").write_text("file_name,label\n1.wav,tense\n")
    tables = load(tmp_path)
    assert rows(tables["train"], "id", "label") == [
        ("train/calm/1.wav", "calm"),
        ("train/tense/1.wav", "tense"),
    ]
    assert rows(tables["test"], "id") == [("Test/1.wav",)] and tables["test"][0]["label"] == 1


def test_what_is_not_labelled_audio_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(write_wavs(tmp_path, ["flat/1.wav", "flat/labels.csv", "clips.zip"]))
    for source, message in {
        DataSource(): "Say which clips",
        DataSource("flat"): r"no folders of audio.*labels\.csv",
        DataSource("flat/typo"): "flat/typo does not exist",
        DataSource("gone.csv"): r"gone\.csv: No such file",
        DataSource("clips.zip"): "Unpack it",
        DataSource(".", label_column="mood"): "no columns to name",
        DataSource(".", "emodb", label_column="mood"): "no columns to name",
    }.items():
        with pytest.raises(EmotoneError, match=message):
            load_data(source)


def embedded(*seconds):
    audio = [{"bytes": wav_bytes(length, length), "path": "same.wav"} for length in seconds]
    columns = {"sound": audio, "file": ["x"] * len(audio), "emotion": [1, 0, -1][: len(audio)]}
    table = Dataset(pa.table(columns | {"actor": [4, 5, 6][: len(audio)]}))
    return table.cast_column("sound", Audio()).cast_column("emotion", ClassLabel(names=["Sad", "Angry"]))


@pytest.mark.parametrize("form", ["parquet", "saved"])
def test_a_dataset_with_embedded_audio(tmp_path, form):
    dataset = DatasetDict(train=embedded(0.1, 0.2, 0.3), dev=embedded(0.4))
    if form == "saved":
        dataset.save_to_disk(tmp_path)
    else:
        for split, table in dataset.items():
            table.to_parquet(tmp_path / "data" / f"{split}-00000-of-00001.parquet")
    found = {
        split: rows(survey(table)[0], "label", "speaker", "duration")
        for split, table in load(tmp_path).items()
    }
    assert found == {"train": [("angry", "4", 0.1), ("sad", "5", 0.2)], "validation": [("angry", "4", 0.4)]}


CONFIGS = b"""---
configs:
- {config_name: en, data_dir: en, default: true}
- {config_name: de, data_files: de/*}
- {config_name: shared, data_files: [metadata.csv, 6.wav]}
---
"""
LOAD_FROM_HUB = """
import json, sys, datasets
from emotone.corpora import *
from emotone.errors import EmotoneError
datasets.config.USE_PARQUET_EXPORT = False
for name in sys.argv[1:]:
    try:
        table, _ = survey(load_data(DataSource(name))["train"])
        print(json.dumps([label_names(table), column(table, "duration")]))
    except EmotoneError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.slow
def test_datasets_on_a_stand_in_hub(tmp_path):
    from tests.publishing.stand_in import TOKEN, Hub, Repository

    embedded(0.1, 0.2).to_parquet(tmp_path / "train.parquet")
    with Hub() as hub:
        hub.repositories["team/tables"] = Repository(
            True, {"train.parquet": (tmp_path / "train.parquet").read_bytes()}
        )
        files = {"1.wav": wav_bytes(1, 0.1), "2.wav": wav_bytes(2, 0.2)}
        files["metadata.csv"] = b"file_name,label\n1.wav,angry\n2.wav,sad\n"
        hub.repositories["team/files"] = Repository(True, files)
        names = ["en/train/angry/1.wav", "en/train/sad/2.wav", "en/test/sad/3.wav", "de/4.wav", "de/5.wav"]
        files = {name: wav_bytes(name, number / 10) for number, name in enumerate([*names, "6.wav"], 1)}
        files["de/metadata.csv"] = b"file_name,label\n4.wav,wut\n5.wav,angst\n"
        files["metadata.csv"] = b"file_name,label\nde/4.wav,a\n6.wav,b\n"
        files["README.md"] = CONFIGS
        hub.repositories["team/many"] = Repository(True, files)
        settings = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path / "home")}
        settings |= {"HF_HUB_DISABLE_XET": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "no_proxy": "127.0.0.1"}
        settings |= {"HF_HUB_ETAG_TIMEOUT": "10"}
        command = [sys.executable, "-c", LOAD_FROM_HUB, "team/tables", "team/files", "team/absent"]
        command += ["team/many:de", "team/many:en", "team/many:shared", "team/many"]
        done = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, cwd=tmp_path
        )
        hub.shutdown()
    assert done.returncode == 0, done.stderr
    tables, folders, absent, german, english, shared, default = map(json.loads, done.stdout.splitlines())
    assert (german, shared) == ([["wut", "angst"], [0.4, 0.5]], [["b"], [0.6]])
    assert tables == folders == english == default == [["angry", "sad"], [0.1, 0.2]]
    assert absent.startswith("team/absent is not a file or folder")
