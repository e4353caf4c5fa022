import json
import shutil

import pytest
from typer.testing import CliRunner

from emotone import EmotoneError
from emotone.cli import app
from emotone.corpora import burst_groups, column, label_names, load_corpus
from emotone.evaluation.sampling import stratified_sample
from emotone.evaluation.yardstick import measure_yardstick
from emotone.models import SeteabForAudioClassification
from tests.evaluation.pitches import PITCHES, PitchReader, write_tone
from tests.export.tiny import SMALL_SETEAB, mel_checkpoint, with_onnx

NOT_A_VOICE = 5000
FOUR = {label: PITCHES[label] for label in ("angry", "happy", "neutral", "sad")}
CODES = {
    "angry": ("05", "rab", "A", "ANG"),
    "happy": ("03", "gio", "H", "HAP"),
    "neutral": ("01", "neu", "N", "NEU"),
    "sad": ("04", "tri", "S", "SAD"),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Every clip has its label's pitch, except URDU's sad ones and whatever is not held out."""
    root = tmp_path_factory.mktemp("corpora")
    sounds = {}
    for label, (ravdess, emovo, urdu, cremad) in CODES.items():
        for number, sex in ((1, "m"), (2, "f")):
            sounds[f"ravdess/Actor_0{number}/03-01-{ravdess}-01-01-01-0{number}.wav"] = PITCHES[label]
            sounds[f"emovo/{sex}1/{emovo}-{sex}1-b1.wav"] = PITCHES[label]
        sounds[f"urdu/{label}/SM1_F1_{urdu}01.wav"] = PITCHES["neutral" if label == "sad" else label]
        sounds[f"cremad/AudioWAV/1003_IWW_{cremad}_XX.wav"] = PITCHES[label]
        sounds[f"cremad/AudioWAV/1001_IWW_{cremad}_XX.wav"] = NOT_A_VOICE
    sounds["speechocean/WAVE/SPEAKER0001/000010011.WAV"] = PITCHES["neutral"]
    sounds["speechocean/WAVE/SPEAKER0001/000010012.WAV"] = PITCHES["angry"]
    for language, label in (("de", "neutral"), ("en", "angry")):
        sounds[f"commonvoice/{language}/clips/1.mp3"] = PITCHES[label]
    sounds["noise/001 - Dog bark/1-1-A.ogg"] = sounds["ambience/city.ogg"] = NOT_A_VOICE
    sounds["noise/002 - Rain/1-2-A.ogg"] = PITCHES["sad"]
    sounds["music/Kevin_MacLeod_-_P_I_Tchaikovsky_Dance_Of_The_Sugar_Plum_Fairy.ogg"] = PITCHES["sad"]
    sounds["emogator/data/mp3/000003-03-1.mp3"] = sounds["emogator/data/mp3/000003-30-1.mp3"] = 400
    for seed, (name, hertz) in enumerate(sounds.items()):
        write_tone(root / name, hertz, seed=seed)
    for language in ("de", "en"):
        listing = f"client_id\tpath\tgender\n{language}\t1.mp3\t\n"
        (root / "commonvoice" / language / "validated.tsv").write_text(listing)
    return root


def reader(folder, pitches=FOUR, model_type="seteab"):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return PitchReader(folder, pitches | {"no_voice": NOT_A_VOICE})


def test_every_row_has_the_figure_that_the_clips_dictate(root, tmp_path):
    model = reader(tmp_path / "model")
    result = measure_yardstick(model, root, tmp_path / "out", limit=8)
    rows = result["rows"]
    values = {key: row["value"] for key, row in rows.items()}
    assert rows["strangers_ua"]["parts"] == {"ravdess": 1, "emovo": 1, "urdu": 0.75, "female": 1, "male": 1}
    assert values["strangers_ua"] == values["ua_0.5s"] == pytest.approx(2.75 / 3)
    assert values["worst_recall"] == pytest.approx(2 / 3)
    assert rows["everyday_neutral"]["parts"] == {"speechocean": 0.5, "commonvoice": 1}
    assert (values["cremad_ua"], values["lost_phone"], values["lost_noise"]) == (1, 0, 0)
    assert values["calibration_error"] == pytest.approx(19 / 20 - 0.7)
    silence, hum, tones, *recorded = rows["sounds_no_voice"]["parts"].values()
    assert recorded == [1, 1, 0] and silence + hum + tones < 2
    assert values["sounds_no_voice"] == pytest.approx((silence + hum + tones) / 3)
    assert [rows[key]["met"] for key in ("strangers_ua", "everyday_neutral", "calibration_error")] == [
        True,
        False,
        False,
    ]
    assert (values["voices_no_voice"], result["clips"]["cremad"], result["limit"]) == (0, 4, 8)

    model.clips_heard = 0
    (tmp_path / "out/answers/urdu-phone.npz").unlink()
    assert measure_yardstick(model, root, tmp_path / "out", limit=8) == result
    assert model.clips_heard == 4
    with pytest.raises(EmotoneError, match="--limit"):
        measure_yardstick(model, root, tmp_path / "out", limit=4)


def test_a_model_that_needs_the_highs_loses_them_on_the_phone(root, tmp_path):
    shutil.copytree(root, tmp_path / "root")
    for file in (tmp_path / "root").glob("ravdess/*/03-01-04*"):
        write_tone(file, 4500)
    model = reader(tmp_path / "model", FOUR | {"sad": 4500}, "emotone_hybrid")
    rows = measure_yardstick(model, tmp_path / "root", tmp_path / "out", limit=4)["rows"]
    assert (rows["lost_phone"]["parts"]["ravdess"], rows["lost_phone"]["met"]) == (0.25, False)
    assert rows["strangers_ua"]["target"] == 0.68


def test_a_missing_corpus_leaves_its_rows_unmeasured_and_never_averages_fewer(root, tmp_path):
    shutil.copytree(root, tmp_path / "root", ignore=shutil.ignore_patterns("urdu", "ambience"))
    rows = measure_yardstick(reader(tmp_path / "model"), tmp_path / "root", tmp_path / "out", limit=4)["rows"]
    assert {key for key, row in rows.items() if row["value"] is not None} == {
        "everyday_neutral",
        "cremad_ua",
        "false_angry",
    }
    assert (rows["strangers_ua"]["missing"], rows["strangers_ua"]["met"]) == ("no urdu folder", None)


def test_a_model_that_trained_on_a_strangers_corpus_gets_no_figure_from_it(root, tmp_path):
    model = reader(tmp_path / "model")
    (tmp_path / "model/run.json").write_text(json.dumps({"corpora": ["ravdess", "cremad"]}))
    rows = measure_yardstick(model, root, tmp_path / "out", limit=4)["rows"]
    assert (rows["strangers_ua"]["missing"], rows["cremad_ua"]["value"]) == (
        "the model trained on ravdess",
        1,
    )


def test_a_burst_model_gets_the_burst_rows(root, tmp_path):
    model = reader(tmp_path / "model", dict.fromkeys(burst_groups(), 3000) | {"anger": 400})
    rows = measure_yardstick(model, root, tmp_path / "out", limit=4)["rows"]
    assert list(rows) == ["top1", "top3", "calibration_error", "sounds_no_voice", "voices_no_voice"]
    assert (rows["top1"]["value"], rows["calibration_error"]["value"]) == pytest.approx((0.5, 0.2))


def test_a_model_without_the_four_labels_is_refused(root, tmp_path):
    with pytest.raises(EmotoneError, match="cannot say happy, neutral"):
        measure_yardstick(reader(tmp_path / "model", {"angry": 1, "sad": 2}), root, tmp_path / "out")


def test_the_command_counts_angry_segments_for_each_hour_of_speech(root, tmp_path):
    checkpoint = mel_checkpoint(tmp_path / "model", **SMALL_SETEAB)
    model = SeteabForAudioClassification.from_pretrained(checkpoint)
    model.head.emotion.bias.data[0] = 1000
    model.save_pretrained(checkpoint)
    arguments = [
        "yardstick",
        with_onnx(checkpoint),
        "--data",
        root,
        "--output",
        tmp_path / "out",
        "--limit",
        4,
    ]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    rows = json.loads((tmp_path / "out/yardstick.json").read_text())["rows"]
    assert result.stdout == (tmp_path / "out/yardstick.md").read_text()
    assert rows["strangers_ua"]["value"] == 0.25
    assert rows["false_angry"]["value"] == pytest.approx(3600 / 0.5)


def test_samples_are_nested_balanced_and_seeded(sample_data):
    table = load_corpus("cremad", sample_data / "cremad")["train"]
    small, large = stratified_sample(table, 6), stratified_sample(table, 40)
    assert len(set(label_names(small))) == 6 and len(large) == 40
    assert set(column(small, "id")) < set(column(large, "id"))
    assert set(column(small, "id")) == set(column(stratified_sample(table.shuffle(1), 6), "id"))
    assert column(small, "id") != column(stratified_sample(table, 6, seed=1), "id")
