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
    column,
    listener_votes,
    load_corpus,
    load_data,
    survey,
)
from emotone.errors import EmotoneError
from emotone.labels import burst_groups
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
        ("ysed", "angry/a5-03-1-02-49.wav", ("angry", "02-49", None)),
        ("ysed", "fearful/f2-01-01-01-20.wav", ("fear", "01-20", None)),
        ("banglaser", "Actor 02/03-01-01-01-03-01-02.wav", ("happy", "02", "female")),
        ("banglaser", "01-01-04-02-03-01-15.wav", ("surprise", "15", "male")),
        ("javanese", "dataset/07-03-06_02.wav", ("angry", "07", None)),
        ("indowave", "Actor_04/04-05-02-01.wav", ("disappointed", "04", None)),
        ("emotale", "wav/EN_004_B_5.wav", ("boredom", "004", "male")),
        ("lithuanian", "EMOdb/10 Zmogus/10 Pyktis/10 Pyktis_01.wav", ("angry", "10", None)),
        ("lithuanian", "EMOdb/5 Zmogus/5 Neutrali/5 Neutrali _07.wav", ("neutral", "5", None)),
        ("pansori", "data/7J20/6-dSw/7J20-6-dSw-0012.flac", ("neutral", "7J20", None)),
        ("ami", "tests/data/trñ00.wav", ("neutral", "trñ00", None)),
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
    write_wavs(tmp_path / homes["test"], ["final_videos_testdia0_utt1.mp4"])
    ((name, audio),) = rows(load_corpus("meld", tmp_path)["test"], "id", "audio")
    assert name == "meld/dia0_utt1-test" and audio["path"].endswith("final_videos_testdia0_utt1.mp4")


def test_sounds_are_cut_into_spans_and_leave_voices_out(tmp_path):
    write_wavs(tmp_path / "loops", ["rain.ogg", "coffee-shop.ogg"], seconds=9)
    table = load_corpus("ambience", tmp_path / "loops")["train"]
    assert rows(table, "speaker", "start", "end") == [("rain", 0, 4), ("rain", 4, 8)]
    write_wavs(tmp_path / "esc", ["002 - Rain/1-17367-A.ogg", "004 - Baby cry/1-22694-A.ogg"])
    assert column(load_corpus("noise", tmp_path / "esc")["train"], "speaker") == ["rain"]


def test_sounds_have_one_kind_for_an_animal_and_no_voices_or_other_licences(tmp_path):
    kinds = {"bees": "bee", "duck_quack_02": "duck", "node_dug_ice": "dig", "puppy_bark": "dog"}
    unwanted = ["duck_quack_01", "laugh_evil_01", "node_dug.1", "node_step_wood.1", "whistle", "yak"]
    write_wavs(tmp_path, [f"sounds/sounds_{name}.ogg" for name in (*kinds, *unwanted)])
    assert column(load_corpus("sounds", tmp_path)["train"], "speaker") == list(kinds.values())


def test_the_two_breton_corpora_share_a_download_and_no_clip(tmp_path):
    talk = "Becedia_Komzoù-brezhoneg/30df215903f8131cbd9a714fb5d3c799_0000490_0014771.mp3"
    chess = "Brendan-Budok_Durand-Le-Ludec/ccf0497c74f6f47ea79caea9a105e694_0335810_0343979.mp3"
    write_wavs(tmp_path / "audio_text", [talk, chess, "Kelaouenn_Brezhoneg/0a1b_0000000_0001000.mp3"])
    for name, path in (("breton-talk", talk), ("breton-chess", chess)):
        files = [audio["path"] for audio in column(load_corpus(name, tmp_path)["train"], "audio")]
        assert files == [str(tmp_path / "audio_text" / path)]


def test_sarawak_cuts_its_turns_into_short_spans_and_ignores_its_experiments(tmp_path):
    name = "SM_FF_INTRO_001"
    for home, turns in ((tmp_path, [(0, 1), (1, 6), (8, 5)]), (tmp_path / "Model/test_set", [(0, 2)])):
        write_wavs(home / "wav", [f"{name}.wav"], seconds=10)
        (home / "rttm").mkdir()
        lines = [f"SPEAKER {name} 1 {onset} {length} <NA> <NA> S1 <NA>\n" for onset, length in turns]
        (home / f"rttm/{name}.rttm").write_text("".join(lines) + "\n")
    table = load_corpus("sarawak", tmp_path)["train"]
    assert rows(table, "speaker", "start", "end") == [(name, 1, 4), (name, 4, 7), (name, 8, 10)]
    (tmp_path / f"rttm/{name}.rttm").write_text("SPEAKER\n")
    with pytest.raises(EmotoneError, match=rf"{name}\.rttm cannot be read.*Restore it"):
        load_corpus("sarawak", tmp_path)


def test_siminchik_pools_its_splits_and_names_their_speakers(tmp_path):
    for number, (split, speaker) in enumerate((("train", "ANA"), ("valid", "LUZ"))):
        write_wavs(
            tmp_path, [f"{home}/quechua{number}.wav" for home in ("all_files", f"que_spa_clean/{split}/wav")]
        )
        (tmp_path / f"que_spa_clean/{split}/txt").mkdir()
        (tmp_path / f"que_spa_clean/{split}/txt/segments").write_text(
            f"wav/quechua{number}.wav {speaker} 0.0 1.9\n"
        )
    table = load_corpus("siminchik", tmp_path)["train"]
    assert rows(table, "id", "speaker") == [("siminchik/quechua0", "ANA"), ("siminchik/quechua1", "LUZ")]


def test_votes_come_from_the_listeners_who_had_the_sound_alone(tmp_path):
    with pytest.raises(EmotoneError, match=r"tabulatedVotes\.csv cannot be read"):
        listener_votes(tmp_path)
    (tmp_path / "processedResults").mkdir()
    (tmp_path / "processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName"\n'
        '"103234",0,0,2,0,5,3,"1040_ITH_SAD_XX"\n'
        '"203234",0,0,0,0,8,2,"1040_ITH_SAD_XX"\n'
    )
    [clip] = column(
        load_corpus("cremad", write_wavs(tmp_path, ["AudioWAV/1040_ITH_SAD_X.wav"]))["train"], "id"
    )
    shares = {"angry": 0, "disgust": 0, "fear": 0.2, "happy": 0, "neutral": 0.5, "sad": 0.3}
    assert listener_votes(tmp_path) == {clip: shares}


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
    assert digest[:16] == "a7f72fc947b20011"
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
