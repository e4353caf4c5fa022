import random

import pytest
from datasets import Dataset

from emotone.corpora import DataSource, column, combine, label_names, load_data, make_splits
from emotone.corpora.table import fingerprint, named_numbers
from emotone.errors import EmotoneError
from tests.corpora.made import write_wavs


@pytest.fixture
def read(tmp_path):
    write_wavs(tmp_path, ["a.wav", "b.wav", "c.wav"])

    def table(text, **options):
        (tmp_path / "clips.csv").write_text(text, encoding="utf-8")
        return load_data(DataSource(tmp_path / "clips.csv", **options))["train"]

    return table


def said(table):
    """Each clip's label, votes and ratings."""
    columns = label_names(table), named_numbers(table, "votes"), named_numbers(table, "ratings")
    return dict(zip(column(table, "id"), zip(*columns, strict=True), strict=True))


BY_RATER = [
    "a.wav,Angry,r1,4",
    "a.wav,angry,r2,5",
    "a.wav,angry,r3,",
    "a.wav,sad,r4,3",
    "b.wav,sad,r1,1",
    "b.wav,,r2,2",
]
JUDGED = {
    "a.wav": ("angry", {"angry": 0.75, "sad": 0.25}, {"arousal": 4}),
    "b.wav": ("sad", {}, {"arousal": 1.5}),
}


@pytest.mark.parametrize("seed", range(4))
def test_a_row_for_each_rater_in_any_order(read, seed):
    rows = random.Random(seed).sample([*BY_RATER, BY_RATER[3]], 7)  # one of them twice
    assert said(read("\n".join(["file,emotion,Annotator ID,Arousal", *rows]))) == JUDGED


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("path,angry,sad,arousal", {}),
        ("path,votes_angry,Sad votes,EmoAct", {}),
        ("path,Angry,Sad,mean arousal", {"label_column": "angry, sad"}),
    ],
)
def test_a_column_of_votes_for_each_label(read, header, options):
    assert said(read(f'Votes\n{header}\na.wav,3,1,4\nb.wav,,0.2,"1,5"\nc.wav,0,0,', **options)) == JUDGED


def test_a_rater_who_gives_two_labels_splits_one_vote(read):
    table = read("path,label,rater\na.wav,angry,1\na.wav,sad,1\na.wav,sad,2\nb.wav,angry,1")
    assert said(table)["a.wav"] == ("sad", {"angry": 0.25, "sad": 0.75}, {})


def test_ties_favour_no_label(read):
    rows = [f"{'a' if clip == 0 else clip}.wav,1,1" for clip in range(200)]
    assert 70 < label_names(read("\n".join(["path,angry,sad", *rows]))).count("angry") < 130


def test_ratings_need_no_label_and_may_have_any_name(read):
    table = read("path,label,Stress level\na.wav,-0.5,2\nb.wav,1e-1,", rating_columns="label,stress level")
    assert list(said(table).values()) == [
        ("voice", {}, {"label": -0.5, "stress_level": 2}),
        ("voice", {}, {"label": 0.1}),
    ]


def test_other_columns_are_left_alone(read, capsys):
    table = read(
        "path,label,valence,angry,sad,total_votes,rater\na.wav,1,high,0.2,0.8,3,x\nb.wav,2.0,low,1,0,3,x"
    )
    assert label_names(table) == ["1", "2.0"] and not {"votes", "ratings"} & set(table.column_names)
    assert "the columns angry,sad are not used" in capsys.readouterr().err
    assert label_names(read("path,label\na.wav,happy/excited\nb.wav,c++")) == ["happy/excited", "c++"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("path,label\na.wav,0.1\nb.wav,0.2", {}, r"row 2: the label '0.1' is a number.*--rating-columns"),
        ("path,arousal\na.wav,3\nb.wav,-2.5", {"label_column": "arousal"}, "row 3: the label '-2.5'"),
        (
            "path,label\na.wav,sad\nb.wav,angry;neutral",
            {},
            "row 3: 'angry;neutral' looks like several.*rater",
        ),
        ('path,label\na.wav,"anger, joy"', {}, "several labels"),
        ("path,label\na.wav,tense\nb.wav,shy\nc.wav,tense + shy", {}, "several labels"),
        ("path,label\na.wav,\"['x', 'y']\"", {}, "several labels"),
        ("path,label\na.wav,sad\na.wav,angry", {}, "row 3: row 2 has the same audio.*Add a column rater"),
        ("path,label,rater,speaker\na.wav,sad,1,x\na.wav,sad,2,y", {}, "another speaker"),
        ("path,arousal\na.wav,3\nb.wav,high", {}, "row 3: 'high', as the rating arousal, is not a number"),
        ("path,arousal\na.wav,3\nb.wav,1e99", {}, "not a number under"),
        ("path,angry,sad\na.wav,-1,2", {}, "negative"),
        ("path,arousal,EmoAct\na.wav,1,2", {}, "both hold arousal"),
        ("path,label\na.wav,sad", {"rating_columns": "stress"}, "no column 'stress'"),
        ("path,mood\na.wav,sad", {}, "no column for the label"),
    ],
)
def test_what_would_be_misread_is_refused(read, text, options, message):
    with pytest.raises(EmotoneError, match=message):
        read(text, **options)


def test_folders_named_by_ratings_are_refused(tmp_path):
    write_wavs(tmp_path, ["0.1/a.wav", "0.2/b.wav"])
    with pytest.raises(EmotoneError, match="is a number"):
        load_data(DataSource(tmp_path))


def test_ratings_follow_their_clips_and_change_the_fingerprint(read):
    def train_and_all(last):
        splits = make_splits({"train": read(f"path,arousal\na.wav,1\nb.wav,2\nc.wav,{last}")})
        return combine(splits.values())

    assert {clip: row[2]["arousal"] for clip, row in said(train_and_all(3)).items()} == {
        "a.wav": 1,
        "b.wav": 2,
        "c.wav": 3,
    }
    assert fingerprint(train_and_all(3)) != fingerprint(train_and_all(4))


def test_a_datasets_rows_for_one_embedded_clip_are_joined(tmp_path):
    write_wavs(tmp_path, ["a.wav", "b.wav"])
    audio = [{"bytes": (tmp_path / f"{name}.wav").read_bytes(), "path": None} for name in "aab"]
    rows = {"audio": audio, "rater": [1, 2, 1], "valence": [1.0, 2.0, 5.0]}
    Dataset.from_dict(rows).save_to_disk(tmp_path / "saved")
    table = load_data(DataSource(tmp_path / "saved"))["train"]
    assert named_numbers(table, "ratings") == [{"valence": 1.5}, {"valence": 5}]
