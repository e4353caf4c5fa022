import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

from emotone import EmotoneError
from emotone.cli import build_app
from emotone.corpora import column, label_names, load_corpus
from emotone.corpora.table import stratified_sample
from emotone.labels import burst_groups
from emotone.models import SeteabForAudioClassification
from emotone.publishing.card_results import robustness_markdown
from research.robustness import bench
from research.robustness.__main__ import robustness
from research.robustness.measuring import measure_robustness
from tests.evaluation.pitches import PITCHES, PitchReader, write_tone
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx

NOT_A_VOICE = 5000
FOUR = {label: PITCHES[label] for label in ("angry", "happy", "neutral", "sad")}
SIX = FOUR | {"disgust": 2400, "fear": 2800}
BRETON = "breton-talk/audio_text/An_Drouizig/9563f070241cd156f80c12db8fef4fa7"
LITHUANIAN = {"angry": "Pyktis", "happy": "Dziaugsmas", "neutral": "Neutrali", "sad": "Liudesys"}
CODES = {
    "angry": ("05", "rab", "A", "ANG"),
    "happy": ("03", "gio", "H", "HAP"),
    "neutral": ("01", "neu", "N", "NEU"),
    "sad": ("04", "tri", "S", "SAD"),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Clips have their label's pitch, but for a few. Validation speakers and kinds sound angry."""
    root = tmp_path_factory.mktemp("corpora")
    sounds = {}
    for label, (ravdess, emovo, urdu, cremad) in CODES.items():
        for number, sex in ((1, "m"), (2, "f")):
            sounds[f"ravdess/Actor_0{number}/03-01-{ravdess}-01-01-01-0{number}.wav"] = PITCHES[label]
            sounds[f"emovo/{sex}1/{emovo}-{sex}1-b1.wav"] = PITCHES[label]
        sounds[f"urdu/{label}/SM1_F1_{urdu}01.wav"] = PITCHES["neutral" if label == "sad" else label]
        sounds[f"cremad/AudioWAV/1003_IWW_{cremad}_XX.wav"] = PITCHES[label]
        sounds[f"cremad/AudioWAV/1001_IWW_{cremad}_XX.wav"] = NOT_A_VOICE
        sounds[f"cremad/AudioWAV/1007_IWW_{cremad}_XX.wav"] = PITCHES["angry"]
        sounds[f"emotale/wav/DK_001_{urdu}_1.wav"] = PITCHES["happy" if label == "sad" else label]
        sounds[f"lithuanian/EMOdb/1 Zmogus/1 {LITHUANIAN[label]}_01.wav"] = PITCHES[label]
        sounds[f"{BRETON}_{ravdess}_0.mp3"] = PITCHES[label]
    sounds["emotale/wav/DK_001_B_1.wav"] = PITCHES["bored"]
    for name, label in (("0003/1", "neutral"), ("0003/2", "angry"), ("0001/1", "sad"), ("0135/1", "angry")):
        sounds[f"speechocean/WAVE/SPEAKER{name}.WAV"] = PITCHES[label]
    languages = {"de": "neutral", "en": "sad", "br": "angry"}
    for language, label in languages.items():
        sounds[f"commonvoice/{language}/clips/1.mp3"] = PITCHES[label]
    sounds["pansori/data/a/b/a-b-0001.flac"] = sounds["ami/dev00.wav"] = PITCHES["neutral"]
    sounds["siminchik/all_files/quechua0.wav"] = sounds["ami/dev01.wav"] = PITCHES["sad"]
    sounds["ami/tst00.wav"], sounds["ami/tst01.wav"] = SIX["fear"], NOT_A_VOICE
    sounds["noise/001 - Dog bark/1-1-A.ogg"] = sounds["ambience/city.ogg"] = NOT_A_VOICE
    sounds["sounds/sounds_cow_moo_01.ogg"] = NOT_A_VOICE
    for name in ("noise/008 - Helicopter/1-3-A.ogg", "ambience/birds.ogg", "sounds/sounds_bear_01.ogg"):
        sounds[name] = PITCHES["angry"]
    sounds["noise/002 - Rain/1-2-A.ogg"] = PITCHES["sad"]
    sounds["music/Kevin_MacLeod_-_P_I_Tchaikovsky_Dance_Of_The_Sugar_Plum_Fairy.ogg"] = PITCHES["sad"]
    sounds["emogator/data/mp3/000003-03-1.mp3"] = sounds["emogator/data/mp3/000003-30-1.mp3"] = 400
    for seed, (name, hertz) in enumerate(sounds.items()):
        write_tone(root / name, hertz, seed=seed)
    (root / "siminchik/que_spa_clean/test/txt").mkdir(parents=True)
    (root / "siminchik/que_spa_clean/test/txt/segments").write_text("wav/quechua0.wav ANA 0.0 0.5\n")
    for language in languages:
        listing = f"client_id\tpath\tgender\n{language}\t1.mp3\t\n"
        (root / "commonvoice" / language / "validated.tsv").write_text(listing)
    return root


def reader(folder, pitches=FOUR):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "seteab"}))
    return PitchReader(folder, pitches | {"no_voice": NOT_A_VOICE})


def test_every_row_has_the_figure_that_the_clips_dictate(root, tmp_path):
    model = reader(tmp_path / "model", SIX)
    result = measure_robustness(model, root, tmp_path / "out", limit=8)
    rows = result["rows"]
    values = {key: row["value"] for key, row in rows.items()}
    assert rows["strangers_ua"]["parts"] == {"ravdess": 1, "emovo": 1, "urdu": 0.75}  # it has no women
    assert rows["test_ua"]["parts"] == {"emotale": 0.75, "lithuanian": 1}
    assert rows["worst_recall_all"]["parts"] == {"angry": 1, "happy": 1, "neutral": 1, "sad": 0.6}
    assert (values["worst_recall_all"], values["conversation_neutral"], values["talks_neutral"]) == (
        0.6,
        0.25,
        0.5,
    )
    assert list(rows["meetings_alarming"]["parts"].values()) == pytest.approx([1 / 3, 0, 1 / 3, 3 / 4])
    assert values["meetings_alarming"] == pytest.approx(2 / 3)
    assert values["changed_shifted"] == values["changed_padded"] == 0
    assert values["strangers_ua"] == values["ua_0.5s"] == pytest.approx(2.75 / 3)
    assert values["worst_recall"] == pytest.approx(2 / 3)
    assert rows["everyday_neutral"]["parts"] == {"speechocean": 0.5, "commonvoice": 1}
    assert (values["cremad_ua"], values["lost_phone"], values["lost_noise"]) == (1, 0, 0)
    assert values["calibration_error"] == pytest.approx(19 / 20 - 0.7)
    silence, hum, tones, *recorded = rows["sounds_no_voice"]["parts"].values()
    assert recorded == [1, 1, 0, 1] and silence + hum + tones < 2
    assert values["sounds_no_voice"] == pytest.approx((silence + hum + tones) / 3)
    assert (values["voices_no_voice"], result["clips"]["cremad"], result["limit"]) == (0, 4, 8)

    model.clips_heard = 0
    next((tmp_path / "out/answers").glob("urdu-phone-*")).unlink()
    assert measure_robustness(model, root, tmp_path / "out", limit=8) == result
    assert model.clips_heard == 4
    with pytest.raises(EmotoneError, match="other weights or options"):
        measure_robustness(model, root, tmp_path / "out", limit=4)


@pytest.mark.slow
def test_a_model_that_needs_the_highs_loses_them_on_the_phone(root, tmp_path):
    shutil.copytree(root, tmp_path / "root")
    for file in (tmp_path / "root").glob("ravdess/*/03-01-04*"):
        write_tone(file, 4500)
    model = reader(tmp_path / "model", FOUR | {"sad": 4500})
    rows = measure_robustness(model, tmp_path / "root", tmp_path / "out", limit=4)["rows"]
    assert rows["lost_phone"]["parts"]["ravdess"] == 0.25


@pytest.mark.slow
def test_conditions_rescore_one_sample_and_are_paired_with_its_clean_answers(root, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "PAIRED_CLIPS", 4)
    monkeypatch.setattr(bench, "READ_CLIPS", 1)
    shutil.copytree(root, tmp_path / "root")
    for file in (tmp_path / "root").glob("ravdess/Actor_01/*"):
        write_tone(file, PITCHES["angry"])
    result = measure_robustness(reader(tmp_path / "model"), tmp_path / "root", tmp_path / "out", limit=8)
    rows = result["rows"]
    assert (result["clips"]["ravdess"], result["clips"]["speechocean"]) == (8, 1)
    assert len(pd.read_parquet(next((tmp_path / "out/answers").glob("ravdess-phone-*")))) == 4
    # Four clips cannot score what the eight do, so an unpaired comparison would find a loss.
    assert rows["strangers_ua"]["parts"]["ravdess"] == 0.625
    assert rows["lost_phone"]["value"] == rows["changed_shifted"]["value"] == 0


@pytest.mark.slow
def test_a_model_that_goes_by_the_length_changes_its_labels_with_padding(root, tmp_path):
    model = reader(tmp_path / "model")
    by_pitch, lengths = model.predict, set()

    def by_length(clips, timeline=False):
        clips = list(clips)
        lengths.update(map(len, clips))
        return by_pitch([clip if len(clip) < 16000 else clip[:16000] for clip in clips], timeline)

    model.predict = by_length
    model.pitches = model.pitches | {"no_voice": 0, "angry": 500}
    rows = measure_robustness(model, root, tmp_path / "out", limit=4)["rows"]
    assert rows["changed_padded"]["value"] >= 0.75 and rows["changed_shifted"]["value"] == 0
    assert 8000 + 2 * 16000 in lengths and len(lengths & set(range(8000 - 319, 8000))) > 5


@pytest.mark.slow
def test_sexes_are_given_when_every_corpus_has_both(root, tmp_path):
    shutil.copytree(root, tmp_path / "root")
    for label, (_, _, code, _) in CODES.items():
        write_tone(tmp_path / f"root/urdu/{label}/SF1_F1_{code}01.wav", PITCHES[label])
    rows = measure_robustness(reader(tmp_path / "model"), tmp_path / "root", tmp_path / "out", limit=8)[
        "rows"
    ]
    parts = rows["strangers_ua"]["parts"]
    assert (parts["female"], parts["male"]) == pytest.approx((1, 2.75 / 3))


def test_validation_opens_no_test_clip(root, tmp_path):
    shutil.copytree(root, tmp_path / "root")
    tests = [
        "emotale/*/*",
        "lithuanian/*/*/*",
        "breton-talk/*/*/*",
        "cremad/*/1003*",
        "speechocean/*/*0003/*",
    ]
    for pattern in [*tests, "commonvoice/de/clips/*", "noise/*Dog*/*", "sounds/*cow*", "music/*"]:
        assert [file.write_text("not audio") for file in (tmp_path / "root").glob(pattern)]
    write_tone(tmp_path / "root/sarawak/wav/SM_FF_CENGKEK_002.wav", PITCHES["neutral"], seconds=2)
    (tmp_path / "root/sarawak/rttm").mkdir()
    (tmp_path / "root/sarawak/rttm/SM_FF_CENGKEK_002.rttm").write_text("SPEAKER it 1 0 2 <NA> <NA> A <NA>")
    model = reader(tmp_path / "model")
    (tmp_path / "model/run.json").write_text(json.dumps({"corpora": ["cremad", "sarawak"]}))
    result = measure_robustness(model, tmp_path / "root", tmp_path / "out", limit=4, split="validation")
    values = {key: row["value"] for key, row in result["rows"].items()}
    assert None not in values.values() and not {"test_ua", "conversation_neutral"} & set(values)
    assert (values["cremad_ua"], values["everyday_neutral"], values["sounds_no_voice"]) == (0.25, 0, 0)
    assert values["sarawak_neutral"] == 1 and result["validation"]
    assert len(result["caveats"]) == 1 and "They are no test" in robustness_markdown(result)
    with pytest.raises(EmotoneError, match="other weights or options"):
        measure_robustness(model, root, tmp_path / "out", limit=4)


def test_a_result_that_was_stored_with_targets_is_shown_without_them():
    row = {"title": "UA", "unit": "%", "bound": "at least", "target": 0.58, "met": False}
    stored = {"model": "old", "limit": None, "seed": 0, "clips": {"urdu": 400}, "caveats": []}
    table = robustness_markdown(stored | {"rows": {"strangers_ua": row | {"value": 0.501, "parts": {}}}})
    assert "50.1%" in table and "58" not in table and "sample" not in table


def test_a_missing_corpus_leaves_its_rows_unmeasured_and_never_averages_fewer(root, tmp_path):
    shutil.copytree(root, tmp_path / "root", ignore=shutil.ignore_patterns("urdu", "ambience"))
    rows = measure_robustness(reader(tmp_path / "model"), tmp_path / "root", tmp_path / "out", limit=4)[
        "rows"
    ]
    assert {key for key, row in rows.items() if row["value"] is not None} == {
        "test_ua",
        "everyday_neutral",
        "conversation_neutral",
        "talks_neutral",
        "meetings_alarming",
        "cremad_ua",
        "false_angry",
    }
    assert rows["worst_recall_all"]["missing"] == "no urdu folder"


def test_a_model_that_trained_on_a_corpus_gets_no_figure_from_it(root, tmp_path):
    model = reader(tmp_path / "model")
    (tmp_path / "model/run.json").write_text(json.dumps({"corpora": ["ravdess", "cremad"]}))
    rows = measure_robustness(model, root, tmp_path / "out", limit=4)["rows"]
    assert (rows["strangers_ua"]["missing"], rows["cremad_ua"]["value"]) == (
        "the model trained on ravdess",
        1,
    )


def test_a_burst_model_gets_the_burst_rows(root, tmp_path):
    model = reader(tmp_path / "model", dict.fromkeys(burst_groups(), 3000) | {"anger": 400})
    rows = measure_robustness(model, root, tmp_path / "out", limit=4)["rows"]
    assert list(rows) == ["top1", "top3", "calibration_error", "sounds_no_voice", "voices_no_voice"]
    assert (rows["top1"]["value"], rows["calibration_error"]["value"]) == pytest.approx((0.5, 0.2))


def test_a_model_without_the_four_labels_is_refused(root, tmp_path):
    with pytest.raises(EmotoneError, match="cannot say happy, neutral"):
        measure_robustness(reader(tmp_path / "model", {"angry": 1, "sad": 2}), root, tmp_path / "out")


@pytest.mark.slow
def test_the_command_counts_angry_segments_for_each_hour_of_speech(root, tmp_path, monkeypatch):
    # Long enough to give each clip a segment of its own.
    monkeypatch.setattr("research.robustness.bench.PAUSE_SECONDS", 2)
    checkpoint = mel_checkpoint(tmp_path / "model", **SMALL_SETEAB)
    model = SeteabForAudioClassification.from_pretrained(checkpoint)
    model.head.emotion.bias.data[0] = 1000
    model.save_pretrained(checkpoint)
    arguments = [
        with_onnx(checkpoint),
        "--data",
        root,
        "--output",
        tmp_path / "out",
        "--limit",
        4,
        "--int8",
    ]
    result = CliRunner().invoke(build_app([robustness]), list(map(str, arguments)), catch_exceptions=False)
    rows = json.loads((tmp_path / "out/yardstick.json").read_text())["rows"]
    assert result.stdout == (tmp_path / "out/robustness.md").read_text()
    assert rows["strangers_ua"]["value"] == 0.25 and "--int8" not in result.stdout
    assert "--int8 changes nothing" in result.stderr
    assert rows["false_angry"]["value"] == pytest.approx(3600 / 0.5)


def test_samples_are_nested_balanced_and_seeded(sample_data):
    table = load_corpus("cremad", sample_data / "cremad")["train"]
    small, large = stratified_sample(table, 6), stratified_sample(table, 40)
    assert len(set(label_names(small))) == 6 and len(large) == 40
    assert set(column(small, "id")) < set(column(large, "id"))
    assert set(column(small, "id")) == set(column(stratified_sample(table.shuffle(1), 6), "id"))
    assert column(small, "id") != column(stratified_sample(table, 6, seed=1), "id")
