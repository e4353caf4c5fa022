import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from datasets import DatasetDict

from emotone.corpora import (
    CORPORA,
    HELD_OUT,
    DataSource,
    burst_groups,
    column,
    load_corpus,
    load_data,
    survey,
)
from emotone.errors import EmotoneError
from tests.corpora.made import rows, write_wavs

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.mark.parametrize(
    ("name", "clips", "labels", "first"),
    [
        ("emogator", 360, 30, "adoration"),
        ("emodb", 30, 7, None),
        ("ravdess", 6, 6, None),
    ],
)
def test_real_samples_load_and_decode(sample_data, name, clips, labels, first):
    corpus = load_corpus(name, sample_data / name)
    assert isinstance(corpus, DatasetDict) and list(corpus) == ["train"]
    table, problems = survey(corpus["train"])
    assert (len(table), table.features["label"].num_classes, problems) == (clips, labels, [])
    assert first in (None, rows(table, "label")[0][0])
    assert all(0.3 < seconds < 10 for seconds in column(table, "duration"))


def test_cremad_mends_its_misnamed_file_and_knows_its_actors(sample_data):
    table = load_corpus("cremad", sample_data / "cremad")["train"]
    assert len(table) == len(list((sample_data / "cremad").rglob("*.wav")))
    found = rows(table, "id", "label", "speaker", "sex")
    assert ("cremad/1040_ITH_SAD_XX", "sad", "1040", "male") in found
    assert ("cremad/1076_MTI_SAD_XX", "sad", "1076", "female") in found


@pytest.mark.parametrize(
    ("name", "path", "expected"),
    [
        ("cremad", "AudioWAV/1002_DFA_FEA_XX.wav", ("fear", "1002", "female")),
        ("emogator", "data/mp3/000017-27-3.mp3", ("surprise (negative)", "000017", None)),
        ("emodb", "wav/03a01Fa.wav", ("happy", "03", "male")),
        ("emodb", "wav/16b10Aa.wav", ("fear", "16", "female")),
        ("ravdess", "Actor_12/03-01-02-01-02-01-12.wav", ("calm", "12", "female")),
        ("emovo", "EMOVO/m2/gio-m2-l2.wav", ("happy", "m2", "male")),
        ("urdu", "Sad/SF10_F1_S01.wav", ("sad", "SF10", "female")),
        ("shemo", "female/F21W37.wav", ("surprise", "F21", "female")),
        ("shemo", "male/M05F02.wav", ("fear", "M05", "male")),
        ("semour", "Actor_14/Fearful/7.wav", ("fear", "14", None)),
        ("savee", "AudioData/JE/sa03.wav", ("sad", "JE", "male")),
        ("savee", "KL_su11.wav", ("surprise", "KL", "male")),
        ("speechocean", "WAVE/SPEAKER0096/000960052.WAV", ("neutral", "0096", None)),
        ("noise", "001 - Dog bark/1-100032-A.ogg", ("no_voice", "dog bark", None)),
    ],
)
def test_names_give_label_speaker_and_sex(tmp_path, name, path, expected):
    table = load_corpus(name, write_wavs(tmp_path, [path]))["train"]
    assert rows(table, "label", "speaker", "sex") == [expected]
    assert table[0]["audio"]["path"] == str(tmp_path / path)


def test_semour_tells_apart_the_names_that_repeat(tmp_path):
    write_wavs(tmp_path, ["Actor_1/Anger/1.wav", "Actor_1/Sadness/1.wav", "Actor_2/Anger/1.wav"])
    table = load_corpus("semour", tmp_path)["train"]
    assert rows(table, "label", "speaker") == [("angry", "1"), ("sad", "1"), ("angry", "2")]


def test_resd_pools_its_splits_and_names_a_missing_file(tmp_path, capsys):
    write_wavs(tmp_path, ["train/anger_fear_34/34_a_060.wav", "test/anger_fear_34/34_f_010.wav"])
    (tmp_path / "train.csv").write_text(
        "path,emotion\nanger_fear_34/34_a_060.wav,anger\nx/35_gone.wav,fear\n"
    )
    (tmp_path / "test.csv").write_text("path,emotion\nanger_fear_34/34_f_010.wav,happiness\n")
    assert rows(load_corpus("resd", tmp_path)["train"], "label", "speaker") == [
        ("angry", "34"),
        ("happy", "34"),
    ]
    assert "missing (1): train/x/35_gone.wav" in capsys.readouterr().err
    (tmp_path / "test.csv").write_text("name\n")
    with pytest.raises(EmotoneError, match=r"test\.csv has no column emotion, path"):
        load_corpus("resd", tmp_path)


def test_iemocap_takes_the_agreed_label_and_the_turns_own_speaker(tmp_path):
    turns = {"Ses02F_impro01_F000": "neu", "Ses02F_impro01_M000": "exc", "Ses02F_impro01_M001": "xxx"}
    write_wavs(tmp_path / "Session2/sentences/wav/Ses02F_impro01", [f"{turn}.wav" for turn in turns])
    listing = tmp_path / "Session2/dialog/EmoEvaluation/Ses02F_impro01.txt"
    listing.parent.mkdir(parents=True)
    lines = [
        f"[6.2 - 8.2]\t{turn}\t{code}\t[2.5, 2.5, 2.5]\nC-E2:\tAnger;\t()\n" for turn, code in turns.items()
    ]
    listing.write_text("% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n" + "\n".join(lines))
    table = load_corpus("iemocap", tmp_path)["train"]
    assert rows(table, "label", "speaker", "sex") == [
        ("neutral", "Ses02F", "female"),
        ("happy", "Ses02M", "male"),
    ]


def test_meld_keeps_its_official_splits(tmp_path):
    homes = {"train": "train_splits", "dev": "dev_splits_complete", "test": "output_repeated_splits_test"}
    for (part, home), emotion in zip(homes.items(), ("joy", "sadness", "anger"), strict=True):
        write_wavs(tmp_path, [f"{home}/dia0_utt1.mp4", f"{home}/._dia0_utt1.mp4"])
        header = b"Utterance,Speaker,Emotion,Dialogue_ID,Utterance_ID\n"
        (tmp_path / f"{part}_sent_emo.csv").write_bytes(
            header + b'"It\x92s, ok",Ross,%b,0,1\n' % emotion.encode()
        )
    corpus = load_corpus("meld", tmp_path)
    assert {split: rows(table, "id", "label", "speaker") for split, table in corpus.items()} == {
        "train": [("meld/dia0_utt1-train", "happy", "Ross")],
        "validation": [("meld/dia0_utt1-dev", "sad", "Ross")],
        "test": [("meld/dia0_utt1-test", "angry", "Ross")],
    }


def test_sounds_are_cut_into_spans_and_leave_voices_out(tmp_path):
    write_wavs(tmp_path / "loops", ["rain.ogg", "coffee-shop.ogg"], seconds=9)
    table = load_corpus("ambience", tmp_path / "loops")["train"]
    assert rows(table, "speaker", "start", "end") == [("rain", 0, 4), ("rain", 4, 8)]
    write_wavs(tmp_path / "esc", ["002 - Rain/1-17367-A.ogg", "004 - Baby cry/1-22694-A.ogg"])
    assert column(load_corpus("noise", tmp_path / "esc")["train"], "speaker") == ["rain"]


def test_a_faulty_copy_has_each_fault_named(tmp_path, capsys):
    names = [f"03-01-0{emotion}-01-01-01-0{actor}.wav" for actor in (1, 2) for emotion in (1, 3, 4)]
    write_wavs(
        tmp_path, [*names[:5], f"again/{names[0]}", "song.wav", f"__MACOSX/{names[5]}", f"._{names[5]}"]
    )
    (tmp_path / names[1]).write_text(POINTER)
    assert len(load_corpus("ravdess", tmp_path)["train"]) == 4
    said = capsys.readouterr().err
    assert f"git lfs pull` (1): {names[1]}" in said
    assert f"second copies of a clip, left out (1): again/{names[0]}" in said
    assert "not among its clips, left out (1): song.wav" in said
    assert "4 of its 1440 clips" in said and names[5].removesuffix(".wav") in said


def test_a_clone_without_lfs_and_a_wrong_folder_are_refused(tmp_path):
    (tmp_path / "1001_DFA_ANG_XX.wav").write_text(POINTER)
    with pytest.raises(EmotoneError, match="git lfs pull"):
        load_corpus("cremad", tmp_path)
    with pytest.raises(EmotoneError, match=r"no clips of EmoDB, which look like wav/03a01Fa\.wav"):
        load_corpus("emodb", tmp_path)
    with pytest.raises(EmotoneError, match="is not a folder"):
        load_corpus("emodb", tmp_path / "absent")
    with pytest.raises(EmotoneError, match=r"no corpus named 'crema'.*cremad"):
        load_corpus("crema", tmp_path)


def test_the_builders_cache_notices_new_files_and_ids_survive_a_move(tmp_path):
    write_wavs(tmp_path / "a", ["03a01Fa.wav"])
    assert len(load_corpus("emodb", tmp_path / "a")["train"]) == 1
    write_wavs(tmp_path / "a", ["08a01Wa.wav"])
    shutil.copytree(tmp_path / "a", tmp_path / "b" / "wav")
    here, there = (load_corpus("emodb", tmp_path / name)["train"] for name in "ab")
    assert column(here, "id") == column(there, "id") == ["emodb/03a01Fa", "emodb/08a01Wa"]


def test_an_unusable_cache_says_how_to_move_it(tmp_path, monkeypatch):
    write_wavs(tmp_path, ["03a01Fa.wav"])
    monkeypatch.setenv("EMOTONE_CACHE", str(tmp_path / "03a01Fa.wav"))
    with pytest.raises(EmotoneError, match="EMOTONE_CACHE"):
        load_corpus("emodb", tmp_path)


def test_several_corpora_share_one_numbering_of_labels(tmp_path):
    write_wavs(tmp_path, ["emodb/03a01Ta.wav", "shemo/F01A01.wav"])
    table = load_data(DataSource(tmp_path, "emodb, shemo"))["train"]
    assert rows(table, "corpus", "label") == [("emodb", "sad"), ("shemo", "angry")]
    assert column(table, "label") == [1, 0]


def test_the_burst_map_takes_all_of_emogator_to_all_of_shemo():
    assert sorted(burst_groups()) == list(CORPORA["emogator"].labels.values())
    assert set(burst_groups().values()) == set(CORPORA["shemo"].labels.values())


def test_the_held_out_speakers_never_change():
    digest = hashlib.sha256(json.dumps(HELD_OUT, sort_keys=True).encode()).hexdigest()
    assert digest[:16] == "448e61611a034b88"
    assert set(HELD_OUT) == {name for name, corpus in CORPORA.items() if corpus.in_shipped_weights}
    assert all(not set(sides["test"]) & set(sides["validation"]) for sides in HELD_OUT.values())
    assert Counter(actor in CORPORA["cremad"].female for actor in HELD_OUT["cremad"]["test"]) == {
        True: 9,
        False: 9,
    }


def test_the_manual_credits_every_corpus():
    page = (Path(__file__).parents[2] / "docs" / "corpora.md").read_text(encoding="utf-8")
    for name, corpus in CORPORA.items():
        assert all(fact in page for fact in (f"`{name}`", corpus.source, corpus.licence, corpus.credit)), name
