from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotone.corpora import (
    HELD_OUT,
    column,
    combine,
    describe,
    label_names,
    load_corpus,
    make_splits,
    restrict_labels,
    take,
    with_validation,
)
from emotone.errors import EmotoneError
from tests.corpora.made import grid, rows, surveyed, write_wavs


def shared(splits, name):
    return [set(column(a, name)) & set(column(b, name)) for a, b in combinations(splits.values(), 2)]


def ids(splits):
    return {split: sorted(column(table, "id")) for split, table in splits.items()}


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(3, 25), st.integers(1, 4), st.integers(0, 5), st.integers(0, 2**31))
def test_splits_keep_speakers_and_identical_audio_apart(voices, labels, copies, seed):
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(voices), rng.integers(1, 12, voices))
    described = [(f"l{rng.integers(labels)}", f"s{speaker}", n, n) for n, speaker in enumerate(speakers)]
    for n in range(copies if voices > 12 else 0):
        described.append(("l0", f"s{rng.integers(voices)}", f"copy{n}", rng.integers(len(speakers))))
    table = surveyed(described)
    splits = make_splits({"train": table}, seed)
    assert all(map(len, splits.values())) and list(splits) == ["train", "validation", "test"]
    assert not any(shared(splits, "speaker") + shared(splits, "digest"))
    assert set(column(combine(splits.values()), "digest")) == set(column(table, "digest"))
    assert set(rows(combine(splits.values()), "id", "label")) <= set(rows(table, "id", "label"))
    assert ids(make_splits({"train": take(table, rng.permutation(len(table)))}, seed)) == ids(splits)


def test_the_shares_are_70_10_20_and_the_seed_matters():
    table = grid([f"s{n}" for n in range(40)])
    splits = make_splits({"train": table})
    assert [len(part) for part in splits.values()] == [168, 24, 48]
    assert ids(make_splits({"train": table}, seed=1)) != ids(splits)


def test_a_label_that_one_speaker_has_stays_in_training():
    table = combine([grid("abcde"), grid("z", ["rare"], corpus="other")])
    table = table.remove_columns("corpus").add_column("corpus", ["own"] * len(table))
    assert all("rare" in label_names(make_splits({"train": table}, seed)["train"]) for seed in range(6))


def test_audio_that_every_speaker_shares_is_dropped_from_training(capsys):
    described = [
        ("sad", f"s{n}", f"{n}-{take}", f"{n}-{take}" if take else "jingle")
        for n in range(8)
        for take in range(3)
    ]
    splits = make_splits({"train": surveyed(described)})
    assert not any(shared(splits, "speaker") + shared(splits, "digest"))
    assert "has the same audio" in capsys.readouterr().err


@pytest.mark.parametrize("recordings", [12, 2500])
def test_without_speakers_recordings_stay_apart_and_the_score_is_called_optimistic(recordings, capsys):
    splits = make_splits(
        {"train": surveyed([(f"l{n % 4 // 2}", None, n // 2, n) for n in range(2 * recordings)])}
    )
    paths = [{audio["path"] for audio in column(table, "audio")} for table in splits.values()]
    assert sum(map(len, paths)) == recordings
    assert all(len(set(label_names(splits[split]))) == 2 for split in ("train", "test"))
    assert "names its speaker" in describe(splits)["test"]["optimistic"]
    assert "the test score will be optimistic" in capsys.readouterr().err


def test_one_or_two_voices_still_give_three_splits():
    assert "1 of its 1 speakers" in describe(make_splits({"train": grid("a")}))["test"]["optimistic"]
    summary = describe(make_splits({"train": grid("ab")}))
    assert "optimistic" in summary["validation"]
    assert summary["test"] == {"clips": 6, "hours": 0.0017, "speakers": 1, "labels": {"angry": 3, "sad": 3}}


def test_too_little_data_is_refused():
    with pytest.raises(EmotoneError, match="too few different clips"):
        make_splits({"train": grid("a", takes=1)})
    with pytest.raises(EmotoneError, match="no training clips"):
        make_splits({"test": grid("abc")})


def test_given_splits_are_kept_but_for_identical_audio():
    table = grid("abcd")
    splits = make_splits({"train": take(table, range(19)), "test": take(table, range(18, 24))})
    assert column(splits["test"], "id") == column(table, "id")[18:]
    assert (len(splits["train"]), len(splits["validation"])) == (12, 6)


@pytest.mark.parametrize("seed", [0, 1])
def test_known_corpora_follow_the_committed_list_whatever_the_seed(seed):
    cremad = grid([str(actor) for actor in range(1001, 1092)], takes=1, corpus="cremad")
    emodb = grid(["03", "08", "09", "11", "16"], corpus="emodb")
    splits = make_splits({"train": combine([cremad, emodb])}, seed)
    for split in ("test", "validation"):
        listed = {(name, speaker) for name in ("cremad", "emodb") for speaker in HELD_OUT[name][split]}
        assert set(rows(splits[split], "corpus", "speaker")) == listed
    assert len(splits["train"]) == 66 * 2 + 12


def test_part_of_a_corpus_never_trains_on_its_listed_speakers(sample_data):
    splits = make_splits(load_corpus("cremad", sample_data / "cremad"))
    assert all(map(len, splits.values())) and not any(shared(splits, "speaker"))
    assert not set(column(splits["train"], "speaker")) & set(HELD_OUT["cremad"]["test"])


def test_common_voice_holds_out_languages_and_their_readers(tmp_path):
    for language, readers in {"de": "a", "fa": "b", "en": "ac"}.items():
        write_wavs(tmp_path / language / "clips", [f"{language}{reader}.mp3" for reader in readers])
        lines = [f'{reader}\t{language}{reader}.mp3\t"unclosed\tmale\n' for reader in readers]
        (tmp_path / language / "validated.tsv").write_text(
            "client_id\tpath\tsentence\tgender\n" + "".join(lines)
        )
    assert ids(make_splits(load_corpus("commonvoice", tmp_path))) == {
        "train": ["commonvoice/en/enc"],
        "validation": ["commonvoice/fa/fab"],
        "test": ["commonvoice/de/dea"],
    }


def test_with_validation_sets_an_eighth_of_the_speakers_aside():
    train, validation = with_validation(grid("abcdefgh"))
    assert (len(set(column(train, "speaker"))), len(set(column(validation, "speaker")))) == (7, 1)


def test_restrict_labels_numbers_them_as_asked():
    table = restrict_labels(grid("a", ["angry", "happy", "sad"], takes=1), ["sad", "calm", "angry"])
    assert column(table, "label") == [2, 0] and label_names(table) == ["angry", "sad"]
